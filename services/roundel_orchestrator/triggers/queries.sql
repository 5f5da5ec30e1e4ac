-- name: standings_of
SELECT stream, standing FROM roundel.schedules WHERE stream = ANY ($1);

-- name: put_schedule
INSERT INTO roundel.schedules VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
ON CONFLICT (stream) DO UPDATE
SET name = $3, seq = $5, hash = $6, due_at = $7, behind = $8, last_run = $9, standing = $10, version = $11;

-- name: drop_schedules
DELETE FROM roundel.schedules WHERE stream = ANY ($1);

-- name: names
SELECT name FROM roundel.schedules WHERE workspace = $1 AND name IS NOT NULL;

-- name: list_schedules
-- With $2, only the one of that name.
SELECT s.standing, r.status FROM roundel.schedules s LEFT JOIN roundel.runs r ON r.id = s.last_run
WHERE s.workspace = $1 AND ($2::text IS NULL OR s.name = $2) AND s.name > $3 ORDER BY s.name LIMIT $4;

-- name: due_schedules
-- Those whose time has come, those with a queued tick whose run ahead has ended, and those behind their workflow.
SELECT stream FROM roundel.schedules WHERE due_at <= $2 AND shard = ANY ($1)
UNION
SELECT stream FROM roundel.schedules s
WHERE behind IS NOT NULL AND shard = ANY ($1) AND (SELECT status FROM roundel.runs WHERE id = s.behind) = ANY ($3)
UNION
SELECT stream FROM roundel.cron_triggers t FULL JOIN roundel.schedules s USING (stream)
WHERE t.version IS DISTINCT FROM s.version AND coalesce(t.shard, s.shard) = ANY ($1);

-- name: get_entry
SELECT workspace, seq, hash, standing, trigger
FROM (SELECT * FROM roundel.schedules WHERE stream = $1) s
FULL JOIN (SELECT * FROM roundel.cron_triggers WHERE stream = $1) t USING (workspace);

-- name: drop_cron_trigger
DELETE FROM roundel.cron_triggers WHERE stream = $1;

-- name: add_cron_trigger
INSERT INTO roundel.cron_triggers VALUES ($1, $2, $3, $4, $5);

-- name: drop_event_triggers
DELETE FROM roundel.event_triggers WHERE stream = $1;

-- name: add_event_trigger
-- It takes over from the version before it, at the position $4.
WITH closed AS (UPDATE roundel.event_triggers SET until = $4 WHERE stream = $1 AND until IS NULL)
INSERT INTO roundel.event_triggers VALUES ($1, $2, $3, $4, NULL, $4, $5);

-- name: any_event_trigger
SELECT EXISTS (SELECT FROM roundel.event_triggers WHERE shard = ANY ($1));

-- name: event_triggers_behind
-- Of each workflow with events up to $2 left to read, the oldest version that has some; and its latest version.
SELECT DISTINCT ON (stream) stream, workspace, since, least(until, $2) AS until, reached, trigger,
       (SELECT trigger FROM roundel.event_triggers WHERE stream = t.stream AND until IS NULL) AS latest
FROM roundel.event_triggers t WHERE shard = ANY ($1) AND reached < least(until, $2) ORDER BY stream, since;

-- name: advance_event_trigger
-- A version that has read all its events is forgotten.
WITH spent AS (DELETE FROM roundel.event_triggers WHERE stream = $1 AND since = $2 AND until <= $3)
UPDATE roundel.event_triggers SET reached = $3
WHERE stream = $1 AND since = $2 AND reached < $3 AND (until IS NULL OR until > $3);
