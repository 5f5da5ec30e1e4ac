-- Images and files. Each is stored once in a workspace, for as long as a stream holds it.

CREATE TABLE roundel.attachments (
    workspace text COLLATE "C" NOT NULL,
    sha256    text COLLATE "C" NOT NULL,
    content   bytea NOT NULL,
    PRIMARY KEY (workspace, sha256)
);

-- A hold is taken before the event that names the attachment is committed, and that commit may never come.
CREATE TABLE roundel.attachment_holds (
    stream    text COLLATE "C" NOT NULL,
    workspace text COLLATE "C" NOT NULL,
    sha256    text COLLATE "C" NOT NULL,
    taken_at  timestamptz DEFAULT now(),  -- Null once its stream has been seen to exist.
    PRIMARY KEY (stream, workspace, sha256),
    FOREIGN KEY (workspace, sha256) REFERENCES roundel.attachments
);
CREATE INDEX attachment_holds_by_attachment ON roundel.attachment_holds (workspace, sha256);
CREATE INDEX attachment_holds_unchecked ON roundel.attachment_holds (taken_at) WHERE taken_at IS NOT NULL;

-- Store attachments for a stream, unless it is erased. They come in the order of their digests, as all locks are taken.
CREATE FUNCTION roundel.put_attachments(holder text, space text, digests text[], contents bytea[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM roundel.events WHERE stream = holder AND seq = 1 AND salt IS NULL) THEN
        RETURN;
    END IF;
    -- The update never happens. It locks a row that is there, so that no release takes it before the hold is in.
    INSERT INTO roundel.attachments SELECT space, * FROM unnest(digests, contents)
    ON CONFLICT (workspace, sha256) DO UPDATE SET sha256 = excluded.sha256 WHERE false;
    INSERT INTO roundel.attachment_holds SELECT holder, space, unnest(digests) ON CONFLICT DO NOTHING;
END $$;

-- Drop the holds of those of these streams that are erased or were never begun, and what nothing else then holds.
CREATE FUNCTION roundel.release_attachments(holders text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    held roundel.attachment_holds;
BEGIN
    FOR held IN
        SELECT * FROM roundel.attachment_holds h WHERE stream = ANY (holders) AND NOT EXISTS (
            SELECT FROM roundel.events e
            WHERE e.stream = h.stream AND e.seq = 1 AND e.workspace = h.workspace AND e.salt IS NOT NULL)
        ORDER BY workspace, sha256
    LOOP
        -- What follows sees all that was committed before this lock, so the last of two releases finds no hold.
        PERFORM FROM roundel.attachments WHERE workspace = held.workspace AND sha256 = held.sha256 FOR UPDATE;
        DELETE FROM roundel.attachment_holds
        WHERE stream = held.stream AND workspace = held.workspace AND sha256 = held.sha256;
        DELETE FROM roundel.attachments a WHERE workspace = held.workspace AND sha256 = held.sha256 AND NOT EXISTS (
            SELECT FROM roundel.attachment_holds h WHERE h.workspace = a.workspace AND h.sha256 = a.sha256);
    END LOOP;
END $$;
