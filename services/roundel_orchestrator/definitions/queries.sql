-- name: add_definition
INSERT INTO roundel.definitions VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: latest_definitions
-- Those that are not deleted, by name. With $2, only those names.
SELECT *, (
    SELECT origin FROM roundel.definitions
    WHERE workspace = $1 AND name = latest.name AND seq <= latest.seq AND (origin IS NOT NULL OR definition IS NULL)
    ORDER BY seq DESC LIMIT 1
) AS last_origin FROM (
    SELECT DISTINCT ON (name) * FROM roundel.definitions
    WHERE workspace = $1 AND ($2::text[] IS NULL OR name = ANY ($2)) AND name > $3
    ORDER BY name, seq DESC
) latest WHERE definition IS NOT NULL ORDER BY name LIMIT $4;

-- name: definition_versions
SELECT *, (
    SELECT origin FROM roundel.definitions
    WHERE workspace = $1 AND name = $2 AND seq <= it.seq AND (origin IS NOT NULL OR definition IS NULL)
    ORDER BY seq DESC LIMIT 1
) AS last_origin FROM roundel.definitions it WHERE workspace = $1 AND name = $2 AND version > $3 ORDER BY seq LIMIT $4;

-- name: last_versions
-- Deleted ones count, so that a version number is never used twice.
SELECT name, max(version) FROM roundel.definitions WHERE workspace = $1 AND name = ANY ($2) GROUP BY name;

-- name: last_from_files
SELECT DISTINCT ON (name) * FROM roundel.definitions
WHERE workspace = $1 AND name = ANY ($2) AND (origin IS NOT NULL OR stored_by = $3) ORDER BY name, seq DESC;

-- name: provisions
SELECT provision FROM roundel.provisions WHERE workspace = $1;

-- name: put_provision
INSERT INTO roundel.provisions VALUES ($1, $2, $3)
ON CONFLICT (workspace, plugin) DO UPDATE SET provision = excluded.provision;

-- name: amend_definition
-- Gives the latest version an origin, or retires its trigger.
UPDATE roundel.definitions SET origin = coalesce($3, origin), retired = $4
WHERE workspace = $1 AND name = $2
  AND seq = (SELECT max(seq) FROM roundel.definitions WHERE workspace = $1 AND name = $2);

-- name: latest_with_provisions
-- A workspace's latest definitions and its plugins' provisions, in one round trip.
SELECT name, version, definition, stored_at, stored_by, origin, retired, NULL::bytea AS provision FROM (
    SELECT DISTINCT ON (name) * FROM roundel.definitions WHERE workspace = $1 ORDER BY name, seq DESC
) latest WHERE definition IS NOT NULL
UNION ALL
SELECT plugin, NULL, NULL, NULL, NULL, NULL, NULL, provision FROM roundel.provisions WHERE workspace = $1
ORDER BY name;
