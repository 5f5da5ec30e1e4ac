-- name: put_provision
INSERT INTO roundel.provisions VALUES ($1, $2, $3)
ON CONFLICT (workspace, plugin) DO UPDATE SET provision = excluded.provision;

-- name: stock
-- A workspace's latest definitions and its plugins' provisions, in one round trip.
SELECT name, version, definition, stored_at, stored_by, NULL::bytea AS provision FROM (
    SELECT DISTINCT ON (name) * FROM roundel.definitions WHERE workspace = $1 ORDER BY name, seq DESC
) latest WHERE definition IS NOT NULL
UNION ALL
SELECT plugin, NULL, NULL, NULL, NULL, provision FROM roundel.provisions WHERE workspace = $1
ORDER BY name;
