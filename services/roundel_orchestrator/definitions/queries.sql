-- name: put_provision
INSERT INTO roundel.provisions VALUES ($1, $2, $3)
ON CONFLICT (workspace, plugin) DO UPDATE SET provision = excluded.provision;

-- name: amend_definition
-- Gives the latest version an origin, or retires its trigger.
UPDATE roundel.definitions SET origin = coalesce($3, origin), retired = $4
WHERE workspace = $1 AND name = $2
  AND seq = (SELECT max(seq) FROM roundel.definitions WHERE workspace = $1 AND name = $2);

-- name: stock
-- A workspace's latest definitions and its plugins' provisions, in one round trip.
SELECT name, version, definition, stored_at, stored_by, origin, retired, NULL::bytea AS provision FROM (
    SELECT DISTINCT ON (name) * FROM roundel.definitions WHERE workspace = $1 ORDER BY name, seq DESC
) latest WHERE definition IS NOT NULL
UNION ALL
SELECT plugin, NULL, NULL, NULL, NULL, NULL, NULL, provision FROM roundel.provisions WHERE workspace = $1
ORDER BY name;
