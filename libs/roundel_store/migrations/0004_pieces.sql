-- A blob or a parcel is a list of pieces, so that a value which many of them repeat is stored once.

CREATE TABLE roundel.pieces (
    name    bytea PRIMARY KEY,  -- A hash of the workspace and the content: no two workspaces share a piece.
    content bytea NOT NULL
);

-- A piece lasts as long as a holder has a list with it. A blob's holder is its stream.
CREATE TABLE roundel.piece_holds (
    piece  bytea NOT NULL REFERENCES roundel.pieces,
    holder text COLLATE "C" NOT NULL,
    PRIMARY KEY (piece, holder)
);

-- What was stored whole stays so.
ALTER TABLE roundel.blobs ALTER content DROP NOT NULL, ADD holder text COLLATE "C", ADD pieces bytea[];
ALTER TABLE roundel.parcels ALTER content DROP NOT NULL, ADD holder text COLLATE "C", ADD pieces bytea[];
CREATE INDEX blobs_by_holder ON roundel.blobs (holder);
CREATE INDEX parcels_by_holder ON roundel.parcels (holder);

CREATE FUNCTION roundel.joined(names bytea[]) RETURNS bytea LANGUAGE plpgsql STABLE STRICT
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN (SELECT string_agg((SELECT content FROM roundel.pieces p WHERE p.name = listed.name), '' ORDER BY nth)
            FROM unnest(names) WITH ORDINALITY listed (name, nth));
END $$;

-- Call it in the statement that inserts the lists, after them. Writers share the lock, and a release has it alone.
CREATE FUNCTION roundel.hold_pieces(taker text, names bytea[], contents bytea[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(8245937404618237186);
    INSERT INTO roundel.pieces SELECT * FROM unnest(names, contents) ORDER BY 1 ON CONFLICT DO NOTHING;
    INSERT INTO roundel.piece_holds SELECT unnest(names), taker ORDER BY 1 ON CONFLICT DO NOTHING;
END $$;

-- However lists are deleted, the pieces that no other list has go with them.
CREATE FUNCTION roundel.release_pieces() RETURNS trigger LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    holders  text[] := ARRAY(SELECT DISTINCT holder FROM deleted WHERE holder IS NOT NULL);
    released bytea[];
BEGIN
    IF holders = '{}' THEN
        RETURN NULL;
    END IF;
    PERFORM pg_advisory_xact_lock(8245937404618237186);
    WITH unused AS (
        SELECT holder, unnest(pieces) AS piece FROM deleted
        EXCEPT SELECT holder, unnest(pieces) FROM roundel.blobs WHERE holder = ANY (holders)
        EXCEPT SELECT holder, unnest(pieces) FROM roundel.parcels WHERE holder = ANY (holders)
    ), dropped AS (
        DELETE FROM roundel.piece_holds h USING unused WHERE (h.piece, h.holder) = (unused.piece, unused.holder)
        RETURNING h.piece
    )
    SELECT array_agg(piece) INTO released FROM dropped;
    DELETE FROM roundel.pieces p
    WHERE name = ANY (released) AND NOT EXISTS (SELECT FROM roundel.piece_holds h WHERE h.piece = p.name);
    RETURN NULL;
END $$;

CREATE TRIGGER release_pieces AFTER DELETE ON roundel.blobs
REFERENCING OLD TABLE AS deleted FOR EACH STATEMENT EXECUTE FUNCTION roundel.release_pieces();
CREATE TRIGGER release_pieces AFTER DELETE ON roundel.parcels
REFERENCING OLD TABLE AS deleted FOR EACH STATEMENT EXECUTE FUNCTION roundel.release_pieces();

CREATE FUNCTION roundel.blob(wanted bytea) RETURNS bytea LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (SELECT coalesce(content, roundel.joined(pieces)) FROM roundel.blobs WHERE digest = wanted);
END $$;

-- A query that cuts its page by `size` takes `inline` in place of `payload`, and joins only the blobs that are left.
CREATE OR REPLACE VIEW roundel.records AS
SELECT position, workspace, stream, seq, type, version, time, step, actor,
       coalesce('00-' || encode(substr(trace, 1, 16), 'hex') || '-' || encode(substr(trace, 17, 8), 'hex')
                || '-' || encode(substr(trace, 25), 'hex'), '') AS traceparent,
       salt, coalesce(sha256(salt || payload), digest) AS digest, hash,
       coalesce(payload, roundel.blob(digest)) AS payload, size, payload AS inline
FROM roundel.events e;
