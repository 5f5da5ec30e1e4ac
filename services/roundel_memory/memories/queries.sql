-- name: lock
-- Until the transaction ends. Revisions are thus in the order in which a workspace's changes commit.
SELECT nextval('roundel.memory_revisions') FROM pg_advisory_xact_lock(1835363695, hashtext($1));

-- name: insert
INSERT INTO roundel.memories
    (added, removed, workspace, id, kind, owner, run, tags, expires_at, language, terms, memory)
VALUES ($1, coalesce($2, 9223372036854775807), $3, $4, $5, $6, $7, $8, coalesce($9::timestamptz, 'infinity'), $10, $11, $12);

-- name: retire
-- Ends the current version of each of these memories.
UPDATE roundel.memories SET removed = $3 WHERE workspace = $1 AND id = ANY ($2) AND removed = 9223372036854775807;

-- name: drop_unheld
-- The earlier versions that no snapshot holds: of these memories, or of all.
-- Runs take snapshots unasked, so theirs do not hold on to a memory that is no longer there.
DELETE FROM roundel.memories m
WHERE workspace = $1 AND ($2::text[] IS NULL OR id = ANY ($2)) AND removed < 9223372036854775807 AND NOT EXISTS (
    SELECT FROM roundel.snapshots s
    WHERE s.workspace = $1 AND revision >= m.added AND revision < m.removed
      AND (s.run IS NULL OR EXISTS (SELECT FROM roundel.current_memories c WHERE c.workspace = $1 AND c.id = m.id)));

-- name: purge
DELETE FROM roundel.memories WHERE workspace = $1 AND id = $2 RETURNING number;

-- name: forget
-- Every version of what a run remembered, with its snapshots' ids.
WITH gone AS (DELETE FROM roundel.memories WHERE workspace = $1 AND run = $2)
SELECT id FROM roundel.snapshots WHERE workspace = $1 AND run = $2 ORDER BY revision;

-- name: drop_expired
DELETE FROM roundel.memories WHERE number = ANY (ARRAY(
    SELECT number FROM roundel.memories WHERE expires_at < 'infinity' AND expires_at <= now()
    LIMIT 5000 FOR UPDATE SKIP LOCKED));

-- name: get
SELECT memory FROM roundel.current_memories WHERE workspace = $1 AND id = $2;

-- name: list
SELECT number, memory FROM roundel.current_memories
WHERE workspace = $1 AND number < $2 AND ($3::text IS NULL OR kind = $3) AND tags @> $4
  AND ($5::text IS NULL OR owner = $5) AND ($6::text IS NULL OR run = $6)
ORDER BY number DESC LIMIT $7;

-- name: by_number
SELECT number, memory FROM roundel.current_memories WHERE number = ANY ($1);

-- name: newest
SELECT number FROM roundel.recallable($1, $2, $3, $4, $5, $6) ORDER BY workspace = '', number DESC LIMIT $7;

-- name: languages
SELECT DISTINCT language FROM roundel.recallable($1, $2, $3, $4, $5, $6);

-- name: by_keyword
-- BM25 of the terms $7, with k1 = $8 and b = $9.
WITH scope AS (SELECT number, terms, cardinality(terms) AS length FROM roundel.recallable($1, $2, $3, $4, $5, $6)),
whole AS (SELECT count(*)::float8 AS total, avg(length)::float8 AS mean FROM scope),
hits AS (
    SELECT number, length, count(*) AS times, count(*) OVER (PARTITION BY term) AS having_it
    FROM scope, unnest(terms) term WHERE terms && $7 AND term = ANY ($7) GROUP BY number, length, term)
SELECT number FROM hits, whole GROUP BY number
ORDER BY sum(ln(1 + (total - having_it + 0.5) / (having_it + 0.5))
             * times / (times + $8::float8 * (1 - $9::float8 + $9 * length / mean))) DESC, number DESC
LIMIT $10;

-- name: vectors
-- Null where there is none yet of the embedder $7.
SELECT number, CASE WHEN embedder = $7 THEN vector END AS vector
FROM roundel.recallable($1, $2, $3, $4, $5, $6) ORDER BY workspace = '' DESC, number DESC LIMIT $8;

-- name: last
SELECT max(number) FROM roundel.memories;

-- name: unembedded
SELECT number FROM roundel.current_memories WHERE number > $1 AND embedder IS DISTINCT FROM $2 ORDER BY number LIMIT $3;

-- name: set_vectors
-- A row that is being changed is passed over, and is embedded again if it is still wanted.
UPDATE roundel.memories m SET embedder = $1, vector = new.vector
FROM unnest($2::bigint[], $3::bytea[]) new (number, vector)
WHERE m.number = new.number
  AND m.number IN (SELECT number FROM roundel.memories WHERE number = ANY ($2) FOR UPDATE SKIP LOCKED);

-- name: keep_notes
-- Deletes the parts of the notes that are not among these, and gives those that are there.
WITH gone AS (DELETE FROM roundel.memories WHERE workspace = '' AND id <> ALL ($1))
SELECT id FROM roundel.memories WHERE workspace = '' AND id = ANY ($1);

-- name: take
-- One statement, and a shared lock, since many runs may take theirs at once.
INSERT INTO roundel.snapshots (workspace, id, revision, label, run, taken_by)
SELECT $1, $2, nextval('roundel.memory_revisions'), $3, $4, $5 FROM pg_advisory_xact_lock_shared(1835363695, hashtext($1))
ON CONFLICT DO NOTHING;

-- name: take_at
INSERT INTO roundel.snapshots (workspace, id, revision, label, taken_by) VALUES ($1, $2, $3, $4, $5);

-- name: revision
SELECT revision FROM roundel.snapshots WHERE workspace = $1 AND id = $2;

-- name: snapshots
-- The one of the id $2, or else a page.
SELECT *, (SELECT count(*) FROM roundel.memories_at($1, revision)) AS memories FROM (
    SELECT id, revision, label, run, taken_by, taken_at FROM roundel.snapshots
    WHERE workspace = $1 AND ($2::text IS NULL OR id = $2) AND abs(revision) < $3 ORDER BY abs(revision) DESC LIMIT $4
) page ORDER BY abs(revision) DESC;

-- name: read
SELECT id, memory FROM roundel.memories_at($1, $2) WHERE id > $3 ORDER BY id LIMIT $4;

-- name: compare
SELECT id, a.memory AS before, b.memory AS after
FROM (SELECT * FROM roundel.memories_at($1, $2) WHERE id > $4) a
FULL JOIN (SELECT * FROM roundel.memories_at($1, $3) WHERE id > $4) b USING (id)
WHERE a.memory IS DISTINCT FROM b.memory ORDER BY id LIMIT $5;

-- name: bring_back
-- These memories as they were at the revision $3, from the revision $4 on.
INSERT INTO roundel.memories
    (added, workspace, id, kind, owner, run, tags, expires_at, language, terms, memory, embedder, vector)
SELECT $4, workspace, id, kind, owner, run, tags, expires_at, language, terms, memory, embedder, vector
FROM roundel.memories_at($1, $3) WHERE id IN (SELECT unnest($2::text[])) ORDER BY number;

-- name: differing
SELECT id, a.id IS NOT NULL AS is_there, b.id IS NOT NULL AS will_be
FROM roundel.memories_at($1, $2) a FULL JOIN roundel.memories_at($1, $3) b USING (id)
WHERE a.memory IS DISTINCT FROM b.memory;

-- name: delete_snapshot
DELETE FROM roundel.snapshots WHERE workspace = $1 AND id = $2 RETURNING id;

-- name: over_snapshot_limit
SELECT workspace FROM roundel.snapshots WHERE run IS NOT NULL GROUP BY workspace HAVING count(*) > $1 LIMIT 100;

-- name: prune
-- All but the newest of the snapshots that runs took.
DELETE FROM roundel.snapshots WHERE workspace = $1 AND run IS NOT NULL AND revision <= (
    SELECT revision FROM roundel.snapshots WHERE workspace = $1 AND run IS NOT NULL
    ORDER BY revision DESC OFFSET $2 LIMIT 1);
