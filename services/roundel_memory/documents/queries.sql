-- name: collections
-- The named collections, or all if none is named.
SELECT * FROM roundel.collections
WHERE workspace = $1 AND NOT dropped AND (cardinality($2::text[]) = 0 OR name = ANY ($2)) AND name > $3
ORDER BY name LIMIT $4;

-- name: create_collection
INSERT INTO roundel.collections (workspace, name, stream, language) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING;

-- name: adopt_embedder
-- The first vectors fix a collection's embedder and store.
UPDATE roundel.collections
SET embedder = coalesce(embedder, $2), dimensions = coalesce(dimensions, $3), store = coalesce(store, $4)
WHERE id = $1 AND NOT dropped RETURNING *;

-- name: lock_collection
-- A collection has one writer at a time.
SELECT * FROM roundel.collections WHERE id = $1 AND NOT dropped FOR NO KEY UPDATE;

-- name: count_change
UPDATE roundel.collections
SET documents = documents + $2, unembedded = unembedded + $3, chunks = chunks + $4, terms = terms + $5 WHERE id = $1;

-- name: mark_dropped
UPDATE roundel.collections SET dropped = true WHERE id = $1;

-- name: take_numbers
-- Reserves $2 chunk numbers, and gives the first.
UPDATE roundel.collections SET numbered = numbered + $2 WHERE id = $1 RETURNING numbered - $2 + 1;

-- name: digests
SELECT id, digest, embedded FROM roundel.documents WHERE collection = $1 AND id = ANY ($2);

-- name: list_documents
SELECT * FROM roundel.documents WHERE collection = $1 AND id > $2 ORDER BY id LIMIT $3;

-- name: get_document
SELECT d.*, ARRAY(SELECT ARRAY[place, text] FROM roundel.chunks WHERE document = d.serial ORDER BY number) AS passages
FROM roundel.documents d WHERE collection = $1 AND id = $2;

-- name: add_documents
INSERT INTO roundel.documents (collection, embedded, id, number, chunks, terms, digest, title, metadata, facets)
SELECT $1, $2, id, number, chunks, terms, digest, title, metadata, facets::jsonb
FROM unnest($3::text[], $4::bigint[], $5::integer[], $6::bigint[], $7::text[], $8::bytea[], $9::bytea[], $10::text[])
    AS given (id, number, chunks, terms, digest, title, metadata, facets)
RETURNING id, serial;

-- name: add_chunks
INSERT INTO roundel.chunks SELECT $1, * FROM unnest($2::bigint[], $3::bigint[], $4::bytea[], $5::bytea[], $6::text[]);

-- name: post
INSERT INTO roundel.postings AS old SELECT $1, $2, * FROM unnest($3::text[], $4::bytea[])
ON CONFLICT (collection, term, block) DO UPDATE SET entries = old.entries || excluded.entries;

-- name: blocks_of
-- The blocks in which these documents are posted.
SELECT DISTINCT generate_series(number / 512, (number + chunks - 1) / 512)::integer
FROM roundel.documents WHERE collection = $1 AND id = ANY ($2);

-- name: unpost
-- Takes these documents' chunks out of one block of postings.
WITH leaving AS MATERIALIZED (
    SELECT int4send(c.number::integer) AS number, c.terms
    FROM roundel.chunks c
    WHERE c.collection = $1 AND c.number BETWEEN $2::integer * 512::bigint AND $2 * 512::bigint + 511
      AND c.document IN (SELECT serial FROM roundel.documents WHERE collection = $1 AND id = ANY ($3))
), remaining AS (
    SELECT named.term, (
        SELECT string_agg(substring(p.entries FROM start FOR 8), '')
        FROM roundel.postings p, generate_series(1, length(p.entries), 8) start
        WHERE p.collection = $1 AND p.term = named.term AND p.block = $2
          AND substring(p.entries FROM start FOR 4) NOT IN (SELECT number FROM leaving)
    ) AS entries
    FROM (SELECT DISTINCT unnest(string_to_array(terms, ' ')) AS term FROM leaving) named
), emptied AS (
    DELETE FROM roundel.postings
    WHERE collection = $1 AND block = $2 AND term = ANY (ARRAY(SELECT term FROM remaining WHERE entries IS NULL))
)
INSERT INTO roundel.postings SELECT $1, $2, term, entries FROM remaining WHERE entries IS NOT NULL
ON CONFLICT (collection, term, block) DO UPDATE SET entries = excluded.entries;

-- name: remove_documents
WITH removed AS (
    DELETE FROM roundel.documents WHERE collection = $1 AND id = ANY ($2)
    RETURNING id, number, chunks, terms, embedded, digest
), strays AS (
    INSERT INTO roundel.stray_vectors SELECT $1, number, now() FROM removed WHERE embedded
)
SELECT * FROM removed;

-- name: expect_vectors
-- Records vectors that are being written. If their writer is silent for ten minutes, they are swept.
INSERT INTO roundel.stray_vectors SELECT $1, unnest($2::bigint[]), now() + interval '10 minutes' ON CONFLICT DO NOTHING;

-- name: renew_vectors
UPDATE roundel.stray_vectors SET due = now() + interval '10 minutes'
WHERE collection = $1 AND number = ANY ($2) AND due > now() + interval '1 minute';

-- name: keep_vectors
DELETE FROM roundel.stray_vectors
WHERE collection = $1 AND number = ANY ($2) AND due > clock_timestamp() + interval '1 minute' RETURNING number;

-- name: strays
SELECT number FROM roundel.stray_vectors WHERE collection = $1 AND due <= now() LIMIT 500;

-- name: forget_strays
DELETE FROM roundel.stray_vectors WHERE collection = $1 AND number = ANY ($2);

-- name: record_changes
WITH counted AS (
    UPDATE roundel.collections SET changes = changes + cardinality($5::bytea[]) WHERE id = $1
    RETURNING changes - cardinality($5::bytea[]) AS before
)
INSERT INTO roundel.untold_changes
SELECT $1, before + nth, $2, $3, $4, payload FROM counted, unnest($5::bytea[]) WITH ORDINALITY AS given (payload, nth);

-- name: pending_events
-- Deletes the pending events that the stream already has, and gives the next ones.
WITH told AS (DELETE FROM roundel.untold_changes WHERE collection = $1 AND seq <= $2)
SELECT * FROM roundel.untold_changes WHERE collection = $1 AND seq > $2 ORDER BY seq LIMIT 500;

-- name: needing_cleanup
-- In random order, so that a collection whose store is down does not hold up the others.
SELECT * FROM roundel.collections WHERE id IN (
    SELECT collection FROM roundel.stray_vectors WHERE due <= now()
    UNION SELECT collection FROM roundel.untold_changes
    UNION SELECT id FROM roundel.collections WHERE dropped
) ORDER BY random() LIMIT 20;

-- name: purge_documents
-- Gives a row if there were any, even if another replica deleted them first.
WITH chosen AS (SELECT serial FROM roundel.documents WHERE collection = $1 ORDER BY id LIMIT 200),
     purged AS (DELETE FROM roundel.documents WHERE serial = ANY (ARRAY(TABLE chosen)))
SELECT FROM chosen LIMIT 1;

-- name: purge_postings
WITH chosen AS (SELECT ctid FROM roundel.postings WHERE collection = $1 LIMIT 50000),
     purged AS (DELETE FROM roundel.postings WHERE ctid = ANY (ARRAY(TABLE chosen)))
SELECT FROM chosen LIMIT 1;

-- name: purge_collection
DELETE FROM roundel.collections WHERE id = $1;
