-- name: progress_of
SELECT id, progress FROM roundel.runs WHERE id = ANY ($1);

-- name: put_runs
-- A run that has ended leaves the queue of its `concurrency_limit`. Gives those queues.
WITH put AS (
INSERT INTO roundel.runs
SELECT * FROM unnest(
    $1::text[], $2::text[], $3::bigint[], $4::smallint[], $5::text[], $6::text[], $7::timestamptz[], $8::bytea[],
    $9::text[], $10::text[], $11::timestamptz[], $12::boolean[])
ON CONFLICT (id) DO UPDATE
SET status = excluded.status, wake_at = excluded.wake_at, progress = excluded.progress, kept_from = excluded.kept_from
RETURNING id, kept_from)
DELETE FROM roundel.run_queues WHERE run = ANY (ARRAY(SELECT id FROM put WHERE kept_from IS NOT NULL)) RETURNING queue;

-- name: list_runs
SELECT id, position, progress, target FROM roundel.runs
WHERE workspace = $1 AND position < $2 AND ($3::text IS NULL OR status = $3) AND ($4::text IS NULL OR target = $4)
  AND ($5::text IS NULL OR thread = $5)
ORDER BY position DESC LIMIT $6;

-- name: runs_among
SELECT id FROM roundel.runs WHERE id = ANY ($1) AND workspace || '' = $2;

-- name: runs_needing_a_host
-- Those with work open, and then those with a timer before $2, the earliest first.
SELECT id, NULL AS wake_at FROM roundel.runs WHERE status = 'running' AND shard = ANY ($1)
UNION ALL
SELECT id, wake_at FROM roundel.runs WHERE wake_at < $2 AND status <> 'running' AND shard = ANY ($1)
ORDER BY wake_at NULLS FIRST;

-- name: open_runs
SELECT id, progress FROM roundel.runs WHERE status IN ('running', 'waiting', 'sleeping', 'paused');

-- name: runs_stuck_on_code
-- The versions of workflows' code whose mistakes have paused runs on the shards $1.
SELECT DISTINCT convert_from(progress, 'UTF8')::json ->> 'stuck_on' FROM roundel.runs
WHERE status = 'paused' AND shard = ANY ($1) AND position('"stuck_on"' IN progress) > 0;

-- name: runs_stuck_on
SELECT id FROM roundel.runs
WHERE status = 'paused' AND shard = ANY ($1) AND convert_from(progress, 'UTF8')::json ->> 'stuck_on' = $2 LIMIT 1000;

-- name: stalled_threads
SELECT workspace, thread FROM roundel.runs queued
WHERE status = 'queued' AND thread IS NOT NULL AND shard = ANY ($1) AND NOT EXISTS (
    SELECT FROM roundel.runs other
    WHERE other.workspace = queued.workspace AND other.thread = queued.thread
      AND other.status IN ('running', 'waiting', 'sleeping', 'paused'))
GROUP BY workspace, thread HAVING NOT bool_or(EXISTS (SELECT FROM roundel.run_queues WHERE run = queued.id));

-- name: put_usage
-- What an imported run used was paid for elsewhere.
INSERT INTO roundel.usage
SELECT cost, input, output, cached, calls, unpriced, day::date, run, model, workspace FROM unnest(
    $1::float8[], $2::bigint[], $3::bigint[], $4::bigint[], $5::integer[], $6::integer[], $7::text[], $8::text[],
    $9::text[], $10::text[]) new (cost, input, output, cached, calls, unpriced, day, run, model, workspace)
WHERE NOT EXISTS (SELECT FROM roundel.imports WHERE stream = run)
ON CONFLICT (run, model, day) DO UPDATE
SET (cost_usd, input_tokens, output_tokens, cached_tokens, calls, unpriced) = (
    excluded.cost_usd, excluded.input_tokens, excluded.output_tokens, excluded.cached_tokens, excluded.calls,
    excluded.unpriced);

-- name: add_usage
-- One more call.
INSERT INTO roundel.usage AS it VALUES ($1, $2, $3, $4, 1, $5, $6, $7, $8, $9)
ON CONFLICT (run, model, day) DO UPDATE
SET (cost_usd, input_tokens, output_tokens, cached_tokens, calls, unpriced) = (
    it.cost_usd + $1, it.input_tokens + $2, it.output_tokens + $3, it.cached_tokens + $4, it.calls + 1, it.unpriced + $5);

-- name: sum_usage
-- Grouped by those of run, target, model and day that are in $2. What no run used is the graph's, whose target is $10.
SELECT CASE WHEN 'day' = ANY ($2) THEN day::text END AS day, CASE WHEN 'target' = ANY ($2) THEN coalesce(target, $10) END AS target,
       CASE WHEN 'model' = ANY ($2) THEN model END AS model, CASE WHEN 'run' = ANY ($2) THEN r.id END AS run,
       sum(calls) AS calls, sum(input_tokens)::bigint AS input_tokens, sum(output_tokens)::bigint AS output_tokens,
       sum(cached_tokens)::bigint AS cached_tokens, round(sum(cost_usd)::numeric, 10)::float8 AS cost_usd,
       sum(unpriced) AS unpriced
FROM roundel.usage u LEFT JOIN roundel.runs r ON r.id = u.run
WHERE u.workspace = $1 AND ($3::text IS NULL OR run = $3) AND ($4::text IS NULL OR coalesce(target, $10) = $4)
  AND ($5::text IS NULL OR model = $5)
  AND day BETWEEN coalesce($6::text, '-infinity')::date AND coalesce($7::text, 'infinity')::date
GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4 LIMIT $8 OFFSET $9;

-- name: mark_erased
UPDATE roundel.runs SET target = $2, progress = $3, kept_from = NULL, parent = coalesce(parent, $4) WHERE id = $1;

-- name: forget_thread
UPDATE roundel.runs SET thread = NULL WHERE id = $1;

-- name: derived_runs
-- The later runs of its thread; its forks and theirs, and the runs that their events triggered, and so on.
WITH RECURSIVE derived (id) AS (
    SELECT later.id FROM roundel.runs it JOIN roundel.runs later
    ON later.workspace = it.workspace AND later.thread = it.thread AND later.position > it.position
    WHERE it.id = $1
    UNION SELECT $1::text COLLATE "C"
    UNION SELECT child.id FROM derived JOIN roundel.runs child ON child.parent = derived.id AND child.workspace = $2
)
SELECT id FROM derived WHERE id <> $1 ORDER BY 1 LIMIT 1000;

-- name: runs_past_retention
SELECT workspace, id FROM roundel.runs WHERE kept_from < $1 AND shard = ANY ($2) ORDER BY kept_from LIMIT 200;

-- name: original_of
-- The run that is no fork, from which $1 descends; with its target, and the run whose event triggered it.
WITH RECURSIVE ancestors (id, depth) AS (
    SELECT $1::text COLLATE "C", 0
    UNION ALL
    SELECT fork.parent, depth + 1 FROM ancestors JOIN roundel.runs fork ON fork.id = ancestors.id AND fork.workspace = $2
    WHERE fork.parent IS NOT NULL AND depth < 10000
      AND EXISTS (SELECT FROM roundel.events WHERE stream = fork.id AND seq = 2 AND type = 'run.forked')
)
SELECT ancestors.id, target, parent FROM ancestors LEFT JOIN roundel.runs it ON it.id = ancestors.id AND workspace = $2
ORDER BY depth DESC LIMIT 1;

-- name: triggered_by
-- The runs of the workflow $3 that events of the runs $1 started.
SELECT id FROM roundel.runs it WHERE parent = ANY ($1) AND workspace = $2 AND target = $3
  AND NOT EXISTS (SELECT FROM roundel.events WHERE stream = it.id AND seq = 2 AND type = 'run.forked');

-- name: may_have_forks
-- Those of the runs $1 from which another was made, other than by a trigger.
SELECT DISTINCT parent FROM roundel.runs WHERE parent = ANY ($1) AND NOT triggered;

-- name: with_their_forks
-- Those of the runs $1 that the workspace has, and all their forks and forks of forks, each with its original.
WITH RECURSIVE lineage (id, original) AS (
    SELECT id COLLATE "C", id FROM unnest($1::text[]) id
    UNION
    SELECT fork.id, original FROM lineage JOIN roundel.runs fork ON fork.parent = lineage.id AND fork.workspace = $2
    WHERE NOT fork.triggered
      AND EXISTS (SELECT FROM roundel.events WHERE stream = fork.id AND seq = 2 AND type = 'run.forked')
)
SELECT id, original FROM lineage
WHERE EXISTS (SELECT FROM roundel.events WHERE stream = lineage.id AND seq = 1 AND workspace = $2) ORDER BY id;

-- name: runs_after_a_failed_one
-- If $1 failed or was cancelled: the later runs of its thread, up to the first that succeeded.
WITH later AS (
    SELECT later.id, later.position, later.status FROM roundel.runs it JOIN roundel.runs later
    ON later.workspace = it.workspace AND later.thread = it.thread AND later.position > it.position
    WHERE it.id = $1 AND it.status IN ('failed', 'cancelled') ORDER BY later.position LIMIT 10000
)
SELECT id FROM later WHERE position <= ALL (SELECT position FROM later WHERE status = 'succeeded');

-- name: failed_runs_before
-- The runs of the thread $2 before the run $3, back to the last that succeeded.
WITH earlier AS (
    SELECT id, position, status FROM roundel.runs
    WHERE workspace = $1 AND thread = $2 AND position < (SELECT position FROM roundel.runs WHERE id = $3)
    ORDER BY position DESC LIMIT 10000
)
SELECT id FROM earlier WHERE position > ALL (SELECT position FROM earlier WHERE status = 'succeeded');

-- name: last_seqs
SELECT id, (SELECT max(seq) FROM roundel.events WHERE stream = id) FROM unnest($1::text[]) id;

-- name: runs_held_up
-- How many runs their workflow's code has paused, and for how many seconds the earliest timer has been due at $1.
SELECT (SELECT count(*) FROM roundel.runs WHERE status = 'paused' AND position('"stuck_on"' IN progress) > 0),
       (SELECT coalesce(extract(epoch FROM $1 - min(wake_at)), 0)::float8 FROM roundel.runs WHERE wake_at < $1);
