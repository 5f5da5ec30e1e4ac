-- A redacted value is a row of roundel.attachments whose `sha256` is a short random id, and which is found by `lookup`.
ALTER TABLE roundel.attachments ADD lookup bytea;
CREATE UNIQUE INDEX attachments_by_lookup ON roundel.attachments (workspace, lookup) WHERE lookup IS NOT NULL;

-- Store values for a stream, unless it is erased, and give each one's id.
CREATE FUNCTION roundel.put_values(holder text, space text, ids text[], lookups bytea[], contents bytea[])
RETURNS TABLE (found_by bytea, id text) LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM roundel.events WHERE stream = holder AND seq = 1 AND salt IS NULL) THEN
        RETURN QUERY SELECT * FROM unnest(lookups, ids);
        RETURN;
    END IF;
    -- The update never happens. It locks a row that is there, so that no release takes it before the hold is in.
    INSERT INTO roundel.attachments SELECT space, * FROM unnest(ids, contents, lookups) ORDER BY 4
    ON CONFLICT (workspace, lookup) WHERE lookup IS NOT NULL DO UPDATE SET lookup = excluded.lookup WHERE false;
    INSERT INTO roundel.attachment_holds
    SELECT holder, space, sha256 FROM roundel.attachments WHERE workspace = space AND lookup = ANY (lookups)
    ON CONFLICT DO NOTHING;
    RETURN QUERY SELECT lookup, sha256::text FROM roundel.attachments WHERE workspace = space AND lookup = ANY (lookups);
END $$;
