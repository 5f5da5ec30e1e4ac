-- name: add
INSERT INTO roundel.webhooks (id, workspace, endpoint, types, created_by, key_principal, reached)
VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT (id) DO UPDATE SET types = excluded.types
RETURNING *;

-- name: count
SELECT count(*) FROM roundel.webhooks WHERE workspace = $1;

-- name: get
SELECT * FROM roundel.webhooks WHERE workspace = $1 AND id = $2;

-- name: list
SELECT * FROM roundel.webhooks WHERE workspace = $1 AND nth > $2 ORDER BY nth LIMIT $3;

-- name: drop
DELETE FROM roundel.webhooks WHERE id = $1;

-- name: list_deliveries
SELECT event, type, position::text, attempt, at, duration_ms, status, error, error IS NULL AS delivered, nth
FROM roundel.webhook_deliveries WHERE webhook = $1 AND nth < $2 ORDER BY nth DESC LIMIT $3;

-- name: take_leases
-- Leases up to $2 free webhooks whose workspace has new events, the longest idle first.
UPDATE roundel.webhooks SET turn = gen_random_uuid(), free_at = now() + make_interval(secs => $1)
WHERE id = ANY (ARRAY(
    SELECT id FROM roundel.webhooks w
    WHERE free_at <= now() AND (
        SELECT true FROM roundel.events e  -- In the terms of its index.
        WHERE e.workspace = w.workspace AND e.position >> 7 >= w.reached >> 7 AND e.position + 0 > w.reached
        ORDER BY e.position >> 7 LIMIT 1)
    ORDER BY free_at LIMIT $2 FOR UPDATE SKIP LOCKED))
RETURNING *;

-- name: renew_leases
UPDATE roundel.webhooks SET free_at = now() + make_interval(secs => $2)
WHERE id = ANY (ARRAY(SELECT id FROM roundel.webhooks WHERE turn = ANY ($1) FOR UPDATE SKIP LOCKED));

-- name: note_attempt
-- Records an attempt if the lease $2 is still held, and keeps the last $3.
WITH moved AS (
    UPDATE roundel.webhooks SET attempts = attempts + 1,
        reached = CASE WHEN $11::text IS NULL THEN $6 ELSE reached END,
        failures = CASE WHEN $11::text IS NULL THEN 0 ELSE $7 END
    WHERE id = $1 AND turn = $2 RETURNING attempts
), forgotten AS (
    DELETE FROM roundel.webhook_deliveries WHERE webhook = $1 AND nth <= (SELECT attempts FROM moved) - $3::integer
)
INSERT INTO roundel.webhook_deliveries SELECT $1, attempts, $4, $5, $6, $7, $8, $9, $10, $11 FROM moved
RETURNING true;

-- name: end_lease
UPDATE roundel.webhooks SET turn = NULL, reached = greatest(reached, $3), free_at = now() + make_interval(secs => $4)
WHERE id = $1 AND turn = $2;

-- name: release_leases
UPDATE roundel.webhooks SET turn = NULL, free_at = now() WHERE turn = ANY ($1);
