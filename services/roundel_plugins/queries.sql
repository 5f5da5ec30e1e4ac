-- name: installation
SELECT installation FROM roundel.installations WHERE workspace = $1 AND plugin = $2;

-- name: installations
SELECT installation FROM roundel.installations WHERE workspace = $1 AND digest IS NOT NULL;

-- name: put_installation
INSERT INTO roundel.installations VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (workspace, plugin) DO UPDATE
SET seq = excluded.seq, digest = excluded.digest, installation = excluded.installation;

-- name: unprovided
SELECT workspace, plugin FROM roundel.installations WHERE provided < seq LIMIT 100;

-- name: mark_provided
UPDATE roundel.installations SET provided = greatest(provided, $3) WHERE workspace = $1 AND plugin = $2;

-- name: keep_code
INSERT INTO roundel.plugin_code VALUES ($1, $2, now(), $3)
ON CONFLICT (workspace, digest) DO UPDATE SET kept_at = now();

-- name: code
SELECT archive FROM roundel.plugin_code WHERE workspace = $1 AND digest = $2;

-- name: drop_unused_code
-- Not what an installation may be about to name, and nothing while the projection is short of the position $1.
DELETE FROM roundel.plugin_code code
WHERE kept_at < now() - interval '5 minutes'
  AND (SELECT position FROM roundel.cursors WHERE name = 'installations') >= $1
  AND NOT EXISTS (SELECT FROM roundel.installations WHERE workspace = code.workspace AND digest = code.digest);

-- name: get_value
SELECT value FROM roundel.plugin_values WHERE (workspace, plugin, since, key) = ($1, $2, $3, $4);

-- name: value_keys
SELECT key FROM roundel.plugin_values
WHERE (workspace, plugin, since) = ($1, $2, $3) AND starts_with(key, $4) ORDER BY key;

-- name: put_value
-- Unless it has $7 others.
INSERT INTO roundel.plugin_values
SELECT $1, $2, $3, $4, $5, $6
WHERE (SELECT count(*) FROM roundel.plugin_values WHERE (workspace, plugin, since) = ($1, $2, $3) AND key <> $4) < $7
ON CONFLICT (workspace, plugin, since, key) DO UPDATE SET value = excluded.value, run = excluded.run
RETURNING true;

-- name: delete_value
DELETE FROM roundel.plugin_values WHERE (workspace, plugin, since, key) = ($1, $2, $3, $4);

-- name: drop_values
DELETE FROM roundel.plugin_values WHERE workspace = $1 AND plugin = $2 AND since < $3;

-- name: forget_values
DELETE FROM roundel.plugin_values WHERE workspace = $1 AND run = $2;

-- name: bundles
SELECT bundle FROM roundel.bundles WHERE workspace = $1;

-- name: bundle_archive
SELECT archive FROM roundel.bundles WHERE workspace = $1 AND id = $2;

-- name: put_bundle
-- Unless the workspace has $5 others.
INSERT INTO roundel.bundles
SELECT $1, $2, $3, $4 WHERE (SELECT count(*) FROM roundel.bundles WHERE workspace = $1 AND id <> $2) < $5
ON CONFLICT (workspace, id) DO UPDATE SET bundle = excluded.bundle, archive = excluded.archive
RETURNING true;

-- name: delete_bundle
DELETE FROM roundel.bundles WHERE workspace = $1 AND id = $2 RETURNING true;

-- name: note_document
INSERT INTO roundel.plugin_documents VALUES ($1, $2, $3, $4)
ON CONFLICT (workspace, collection, id) DO UPDATE SET run = excluded.run;

-- name: documents_of_run
SELECT collection, id FROM roundel.plugin_documents WHERE workspace = $1 AND run = $2;

-- name: drop_document
DELETE FROM roundel.plugin_documents WHERE (workspace, collection, id) = ($1, $2, $3);
