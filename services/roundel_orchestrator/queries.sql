-- name: add_definition
INSERT INTO roundel.definitions VALUES ($1, $2, $3, $4, $5, $6, $7);

-- name: latest_definitions
-- Those that are not deleted, by name. With $2, only those names.
SELECT * FROM (
    SELECT DISTINCT ON (name) * FROM roundel.definitions
    WHERE workspace = $1 AND ($2::text[] IS NULL OR name = ANY ($2)) AND name > $3
    ORDER BY name, seq DESC
) latest WHERE definition IS NOT NULL ORDER BY name LIMIT $4;

-- name: definition_versions
SELECT * FROM roundel.definitions WHERE workspace = $1 AND name = $2 AND version > $3 ORDER BY seq LIMIT $4;

-- name: last_versions
-- Deleted ones count, so that a version number is never used twice.
SELECT name, max(version) FROM roundel.definitions WHERE workspace = $1 AND name = ANY ($2) GROUP BY name;

-- name: progress_of
SELECT id, progress FROM roundel.runs WHERE id = ANY ($1);

-- name: put_runs
INSERT INTO roundel.runs
SELECT * FROM unnest(
    $1::text[], $2::text[], $3::bigint[], $4::smallint[], $5::text[], $6::text[], $7::timestamptz[], $8::bytea[],
    $9::text[])
ON CONFLICT (id) DO UPDATE SET status = excluded.status, wake_at = excluded.wake_at, progress = excluded.progress;

-- name: list_runs
SELECT id, position, progress FROM roundel.runs
WHERE workspace = $1 AND position < $2 AND ($3::text IS NULL OR status = $3) AND ($4::text IS NULL OR target = $4)
  AND ($5::text IS NULL OR thread = $5)
ORDER BY position DESC LIMIT $6;

-- name: runs_needing_an_owner
-- Those with work open, and those that wait for a person but have a timer coming up.
SELECT id FROM roundel.runs WHERE status = 'running' AND shard = ANY ($1)
UNION
SELECT id FROM roundel.runs WHERE wake_at < now() + interval '5 seconds' AND shard = ANY ($1);

-- name: stalled_threads
SELECT DISTINCT workspace, thread FROM roundel.runs queued
WHERE status = 'queued' AND thread IS NOT NULL AND shard = ANY ($1) AND NOT EXISTS (
    SELECT FROM roundel.runs other
    WHERE other.workspace = queued.workspace AND other.thread = queued.thread
      AND other.status IN ('running', 'waiting', 'paused'));
