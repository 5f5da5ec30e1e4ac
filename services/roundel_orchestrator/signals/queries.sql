-- A signal with a `run` matches a wait of that run, unless both have keys and those differ. Any other matches by its key.

-- name: keep
-- Nothing if the workspace has $11 signals already, or has this one.
INSERT INTO roundel.signals (claim, digest, id, workspace, name, key, run, data, sent_by, sent_at, holds)
SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $12
WHERE (SELECT count(*) FROM roundel.signals WHERE workspace = $4) < $11
ON CONFLICT DO NOTHING;

-- name: put_back
-- Only if the run $10 took it itself, under a claim that begins with $11. A fork inherits the event and not the claim.
INSERT INTO roundel.signals (claim, digest, id, workspace, name, key, run, data, sent_by, sent_at, holds)
SELECT $1, '', $2, $3, $4, $5, $6, $7, $8, $9, $12
WHERE EXISTS (SELECT FROM roundel.stream_keys WHERE stream = $10 AND substring(key FOR length($11::bytea)) = $11)
ON CONFLICT DO NOTHING;

-- name: by_claim
-- One statement, so that a signal which is being taken is seen in one place or the other.
SELECT coalesce(taken.digest, kept.digest) AS digest, taken.stream AS taken_by, kept.sent_by, kept.sent_at
FROM (SELECT $1::bytea AS claim) it
LEFT JOIN roundel.stream_keys taken ON taken.key = it.claim LEFT JOIN roundel.signals kept USING (claim);

-- name: next_for
-- The oldest signal since $6 for any of a run's waits, with the oldest wait that it matches.
-- Those that were put back have no digest, and are older than their position says.
WITH waits AS (SELECT * FROM unnest($3::integer[], $4::text[], $5::text[]) it (seq, name, key)),
matches AS (
    SELECT seq, claim, position FROM waits JOIN roundel.signals it
    ON it.workspace = $1 AND it.run IS NULL AND it.name = waits.name AND it.key = waits.key
    UNION ALL
    SELECT seq, claim, position FROM waits JOIN roundel.signals it
    ON it.workspace = $1 AND it.run = $2 AND it.name = waits.name AND (it.key = waits.key) IS NOT FALSE
)
SELECT seq, it.* FROM matches JOIN roundel.signals it USING (claim)
WHERE sent_at > $6 AND NOT EXISTS (SELECT FROM roundel.stream_keys taken WHERE taken.key = claim)
ORDER BY CASE WHEN digest = '' THEN sent_at END, matches.position, seq LIMIT 1;

-- name: runs_that_wait
SELECT run FROM roundel.signal_waits WHERE workspace = $1 AND name = $2 AND key = $3 ORDER BY position LIMIT 10;

-- name: runs_with_pending_signal
-- Those on the shards $1 for which a signal is kept.
SELECT run FROM (
    SELECT waits.run, waits.position FROM roundel.signals it JOIN roundel.signal_waits waits USING (workspace, name, key)
    WHERE it.run IS NULL AND shard = ANY ($1)
    UNION ALL
    SELECT run, waits.position FROM roundel.signals it JOIN roundel.signal_waits waits USING (workspace, name, run)
    WHERE (it.key = waits.key) IS NOT FALSE AND shard = ANY ($1)
) found GROUP BY run ORDER BY min(position) LIMIT 1000;

-- name: list
SELECT position, id, name, key, run, sent_by, sent_at FROM roundel.signals
WHERE workspace = $1 AND position > $2 AND sent_at > $3 AND NOT EXISTS (SELECT FROM roundel.stream_keys taken WHERE taken.key = claim)
ORDER BY position LIMIT $4;

-- name: delete
DELETE FROM roundel.signals
WHERE workspace = $1 AND id = $2 AND NOT EXISTS (SELECT FROM roundel.stream_keys taken WHERE taken.key = claim) RETURNING id;

-- name: delete_taken
DELETE FROM roundel.signals WHERE claim = $1;

-- name: purge
-- Those that were taken, that were sent by $1, or that are for the run $2.
DELETE FROM roundel.signals it
WHERE sent_at <= $1 OR run = $2 OR EXISTS (SELECT FROM roundel.stream_keys taken WHERE taken.key = it.claim);

-- name: add_waits
INSERT INTO roundel.signal_waits
SELECT * FROM unnest($1::text[], $2::integer[], $3::bigint[], $4::smallint[], $5::text[], $6::text[], $7::text[]);

-- name: remove_waits
DELETE FROM roundel.signal_waits WHERE (run, seq) IN (SELECT * FROM unnest($1::text[], $2::integer[]));

-- name: remove_waits_of
DELETE FROM roundel.signal_waits WHERE run = $1;
