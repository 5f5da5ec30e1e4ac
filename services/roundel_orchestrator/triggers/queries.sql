-- name: standings_of
SELECT stream, standing FROM roundel.schedules WHERE stream = ANY ($1);

-- name: put_schedule
INSERT INTO roundel.schedules VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
ON CONFLICT (stream) DO UPDATE SET name = $3, seq = $5, hash = $6, due_at = $7, behind = $8, last_run = $9, standing = $10;

-- name: drop_schedules
DELETE FROM roundel.schedules WHERE stream = ANY ($1);

-- name: names
SELECT name FROM roundel.schedules WHERE workspace = $1 AND name IS NOT NULL;

-- name: list_schedules
-- With $2, only the one of that name.
SELECT s.standing, r.status FROM roundel.schedules s LEFT JOIN roundel.runs r ON r.id = s.last_run
WHERE s.workspace = $1 AND ($2::text IS NULL OR s.name = $2) AND s.name > $3 ORDER BY s.name LIMIT $4;

-- name: due_schedules
-- Those whose time has come, and those with a queued tick whose run ahead has ended.
SELECT stream FROM roundel.schedules WHERE due_at <= $2 AND shard = ANY ($1)
UNION
SELECT stream FROM roundel.schedules s
WHERE behind IS NOT NULL AND shard = ANY ($1) AND (SELECT status FROM roundel.runs WHERE id = s.behind) = ANY ($3);

-- name: get_entry
SELECT workspace, seq, hash, standing FROM roundel.schedules WHERE stream = $1;
