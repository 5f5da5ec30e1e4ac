-- name: add_batch
-- With all its runs, or not at all. It adds nothing if the batch exists, or $10 of the workspace are running.
-- A run that others may be queued behind is cancelled after them, or they would begin before their own turn to be cancelled.
WITH batch AS (
    INSERT INTO roundel.batches (id, workspace, digest, action, caller, retry, per_second, epoch, status, ended_at)
    SELECT $1, $2, $3, $4, $5, $6, $7, $8, CASE WHEN is_empty THEN 'done' ELSE 'running' END, CASE WHEN is_empty THEN now() END
    FROM (SELECT cardinality($9::text[]) = 0) runs (is_empty)
    WHERE (SELECT count(*) FROM roundel.batches WHERE workspace = $2 AND status = 'running') < $10
    ON CONFLICT DO NOTHING RETURNING id
)
INSERT INTO roundel.batch_runs
SELECT id, nth, run, CASE WHEN $4 <> 'cancel' THEN 0 ELSE coalesce((
    SELECT CASE WHEN it.state = 'waiting' THEN (r.thread IS NOT NULL)::integer
                WHEN it.state IS NOT NULL OR (r.thread IS NOT NULL AND r.status <> 'queued') THEN 2 END
    FROM roundel.runs r LEFT JOIN roundel.run_queues it ON it.run = r.id WHERE r.id = runs.run), 0) END
FROM batch, unnest($9::text[]) WITH ORDINALITY runs (run, nth);

-- name: batches
-- The one with the id $2; or else those before the position $3.
SELECT *, ARRAY(SELECT run FROM roundel.batch_runs WHERE batch = id ORDER BY nth LIMIT 100) AS runs,
       ARRAY(SELECT failure FROM roundel.batch_runs WHERE batch = id AND failed > 0 AND outcome = 'failed'
             ORDER BY nth LIMIT 100) AS failures
FROM (
    SELECT * FROM roundel.batches WHERE workspace = $1 AND ($2::text IS NULL OR id = $2) AND position < $3
    ORDER BY position DESC LIMIT $4
) found, LATERAL (
    SELECT count(*) AS total, count(*) FILTER (WHERE outcome = 'done') AS done,
           count(*) FILTER (WHERE outcome = 'skipped') AS skipped, count(*) FILTER (WHERE outcome = 'failed') AS failed
    FROM roundel.batch_runs WHERE batch = id
) counts ORDER BY position DESC;

-- name: cancel_batch
UPDATE roundel.batches SET status = 'cancelled', ended_at = now() WHERE workspace = $1 AND id = $2 AND status = 'running';

-- name: running_batches
-- One from before a restore is cancelled: what it did in the time that was lost would be done again.
WITH restored AS (
    UPDATE roundel.batches SET status = 'cancelled', ended_at = now()
    WHERE status = 'running' AND epoch <> (SELECT epoch FROM roundel.epoch)
)
SELECT id, action, caller, retry, per_second FROM roundel.batches
WHERE status = 'running' AND epoch = (SELECT epoch FROM roundel.epoch);

-- name: take_runs
-- The next $2 runs of a batch, for $3 seconds, if its rate allows. Of the replicas that ask at once, one gets them.
WITH turn AS (
    UPDATE roundel.batches SET next_at = now() + make_interval(secs => $2::integer / per_second)
    WHERE id = $1 AND status = 'running' AND next_at <= now() AND epoch = (SELECT epoch FROM roundel.epoch) RETURNING id
)
UPDATE roundel.batch_runs SET due_at = now() + make_interval(secs => $3)
WHERE batch = $1 AND EXISTS (SELECT FROM turn) AND nth = ANY (ARRAY(
    SELECT nth FROM roundel.batch_runs WHERE batch = $1 AND outcome IS NULL AND due_at <= now()
      AND phase = (SELECT min(phase) FROM roundel.batch_runs WHERE batch = $1 AND outcome IS NULL)
    ORDER BY nth LIMIT $2))
RETURNING nth, run;

-- name: put_outcomes
UPDATE roundel.batch_runs r SET outcome = new.outcome, failure = new.failure
FROM unnest($2::integer[], $3::text[], $4::bytea[]) new (nth, outcome, failure)
WHERE batch = $1 AND r.nth = new.nth AND r.outcome IS NULL;

-- name: end_batch
-- If no run is left. Gives the seconds until its next turn, as long as it was running.
WITH ended AS (
    UPDATE roundel.batches SET status = 'done', ended_at = now()
    WHERE id = $1 AND status = 'running' AND NOT EXISTS (SELECT FROM roundel.batch_runs WHERE batch = $1 AND outcome IS NULL)
)
SELECT extract(epoch FROM next_at - now())::float8 FROM roundel.batches WHERE id = $1 AND status = 'running';

-- name: drop_old_batches
DELETE FROM roundel.batches WHERE ended_at < now() - interval '30 days';
