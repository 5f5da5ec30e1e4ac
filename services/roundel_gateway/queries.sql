-- name: add_workspace
INSERT INTO roundel.workspaces VALUES ($1);

-- name: workspace_exists
SELECT true FROM roundel.workspaces WHERE id = $1;

-- name: list_workspaces
SELECT id FROM (SELECT id FROM roundel.workspaces UNION SELECT 'default') every WHERE id > $1 ORDER BY id LIMIT $2;

-- name: add_key
INSERT INTO roundel.keys VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9);

-- name: revoke_key
UPDATE roundel.keys SET revoked_at = $2 WHERE id = $1;

-- name: key_by_hash
SELECT * FROM roundel.keys WHERE sha256 = $1;

-- name: key_by_id
SELECT * FROM roundel.keys WHERE workspace = $1 AND id = $2;

-- name: list_keys
SELECT * FROM roundel.keys WHERE workspace = $1 AND position > $2 ORDER BY position LIMIT $3;
