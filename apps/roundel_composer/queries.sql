-- name: runs_of_teams
-- Only a team's start pins strategies, so the start of a lone agent never leaves the database, unless it is encrypted.
SELECT stream FROM roundel.records
WHERE stream = ANY ($1) AND seq = 1 AND (length(salt) > 16 OR position('"strategies":'::bytea IN payload) > 0)
  AND NOT EXISTS (SELECT FROM roundel.imports i WHERE i.stream = records.stream);

-- name: events_of_run
-- Its start, its gates, and the times at which it began, waited for a person and went on.
SELECT type, version, time, step, actor, CASE WHEN type IN ('run.started', 'gate.evaluated') THEN payload END AS payload
FROM roundel.records
WHERE stream = $1 AND (
    type IN ('run.started', 'run.forked', 'run.paused', 'run.resumed', 'gate.evaluated',
             'review.requested', 'review.decided', 'review.withdrawn')
    OR (type = 'step.started' AND strpos(step, '/') = 0))
ORDER BY seq LIMIT 20000;

-- name: add_outcome
INSERT INTO roundel.strategy_outcomes AS o VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 1, $9, $10, $11)
ON CONFLICT (workspace, strategy, task_type, team_size, conditions, nesting, priority, agents) DO UPDATE
SET runs = o.runs + 1, successes = o.successes + $9, milliseconds = o.milliseconds + $10, micro_usd = o.micro_usd + $11;

-- name: outcomes
-- The task type $2 first, should there be too many to read.
SELECT * FROM roundel.strategy_outcomes WHERE workspace = $1 ORDER BY task_type <> $2, runs DESC LIMIT 2000;

-- name: count_use
INSERT INTO roundel.saved_teams AS t VALUES ($1, $2, 1, $3, $4, $5, $6)
ON CONFLICT (workspace, id) DO UPDATE
SET uses = t.uses + 1, successes = t.successes + $3, rated = t.rated + $4, quality = t.quality + $5, last_used_at = $6
RETURNING uses, run;

-- name: save_team
UPDATE roundel.saved_teams SET run = $3, outline = $4, words = to_tsvector('english', $5), definitions = $6, task_type = $7
WHERE workspace = $1 AND id = $2;

-- name: make_room
-- Keeps $3 teams, among them the newcomer $2. Those that never worked go first, and then those that worked once.
DELETE FROM roundel.saved_teams WHERE workspace = $1 AND id = ANY (ARRAY(
    SELECT id FROM roundel.saved_teams WHERE workspace = $1
    ORDER BY id = $2 DESC, least(successes, 2) DESC, last_used_at DESC, id OFFSET $3));

-- name: search_teams
-- $2 is words with | between them, or empty for all.
SELECT id, uses, successes, rated, quality, last_used_at, run, outline, task_type
FROM roundel.saved_teams, to_tsquery('english', $2) query
WHERE workspace = $1 AND run IS NOT NULL AND ($2 = '' OR words @@ query) AND ($3::text IS NULL OR task_type = $3)
  AND successes::float8 / uses >= $4
ORDER BY ts_rank(words, query) DESC, (successes + 1.0) / (uses + 2) DESC, quality / nullif(rated, 0) DESC NULLS LAST, id
LIMIT $5 OFFSET $6;

-- name: saved_team
SELECT id, uses, successes, rated, quality, last_used_at, run, outline, task_type, definitions
FROM roundel.saved_teams WHERE workspace = $1 AND id = $2 AND run IS NOT NULL;

-- name: forget_teams
UPDATE roundel.saved_teams SET run = NULL, outline = NULL, words = NULL, definitions = NULL, task_type = NULL
WHERE workspace = $1 AND run = $2;

-- name: add_plan
INSERT INTO roundel.plans VALUES ($1, $2, $3, 'proposed', $4);

-- name: decide_plan
UPDATE roundel.plans SET status = $2, run = $3 WHERE id = $1;

-- name: list_plans
SELECT id, position FROM roundel.plans WHERE workspace = $1 AND position < $2 AND ($3::text IS NULL OR status = $3)
ORDER BY position DESC LIMIT $4;

-- name: plans_of_run
SELECT id, run, composer_run FROM roundel.plans WHERE workspace = $1 AND $2 IN (run, composer_run);

-- name: forget_plans
DELETE FROM roundel.plans WHERE id = ANY ($1);
