-- name: add_workspace
INSERT INTO roundel.workspaces VALUES ($1, $2);

-- name: set_limits
-- The workspace `default` has no row until then.
INSERT INTO roundel.workspaces (id, limits) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET limits = excluded.limits;

-- name: workspace_by_id
SELECT * FROM roundel.workspaces WHERE id = $1;

-- name: list_workspaces
SELECT id, coalesce(kind, 'organization') AS kind, limits
FROM roundel.workspaces FULL JOIN (VALUES ('default' COLLATE "C")) always (id) USING (id)
WHERE id > $1 AND ($3::text[] IS NULL OR id = ANY ($3)) ORDER BY id LIMIT $2;

-- name: all_limits
SELECT id, limits FROM roundel.workspaces WHERE limits IS NOT NULL;

-- name: put_member
INSERT INTO roundel.members VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (workspace, person) DO UPDATE SET role = excluded.role;

-- name: drop_member
WITH dropped AS (DELETE FROM roundel.members WHERE workspace = $1 AND person = $2)
UPDATE roundel.keys SET revoked_at = $3 WHERE workspace = $1 AND person = $2 AND revoked_at IS NULL;

-- name: member
SELECT * FROM roundel.members WHERE workspace = $1 AND person = $2;

-- name: count_owners
SELECT count(*) FROM roundel.members WHERE workspace = $1 AND role = 'owner';

-- name: list_members
SELECT * FROM roundel.members WHERE workspace = $1 AND position > $2 ORDER BY position LIMIT $3;

-- name: add_key
INSERT INTO roundel.keys VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, NULL, $12);

-- name: give_keys_a_role
-- $4 are the roles below $3.
UPDATE roundel.keys SET role = CASE WHEN ceiling = ANY ($4) THEN ceiling ELSE $3 END
WHERE workspace = $1 AND person = $2 AND revoked_at IS NULL;

-- name: hold_keys_at_their_role
UPDATE roundel.keys SET ceiling = role WHERE workspace = $1 AND person = $2 AND ceiling IS NULL;

-- name: revoke_key
UPDATE roundel.keys SET revoked_at = $2 WHERE id = $1;

-- name: key_by_hash
SELECT * FROM roundel.keys WHERE sha256 = $1;

-- name: key_by_id
SELECT * FROM roundel.keys WHERE workspace = $1 AND id = $2;

-- name: unrevoked_keys
SELECT id FROM roundel.keys WHERE id = ANY ($1) AND revoked_at IS NULL;

-- name: list_keys
SELECT * FROM roundel.keys WHERE workspace = $1 AND position > $2 ORDER BY position LIMIT $3;

-- name: add_token
-- Inserts nothing if the key has $8 unexpired tokens.
INSERT INTO roundel.run_tokens SELECT $1, $2, $3, $4, $5, $6, $7
WHERE (SELECT count(*) FROM roundel.run_tokens WHERE workspace = $2 AND key = $3 AND expires_at > $6) < $8
ON CONFLICT (digest) DO UPDATE SET run = excluded.run
RETURNING true;

-- name: token_by_digest
-- The admin key, and a person of the identity provider, have no row among the keys.
SELECT key AS id, * FROM roundel.run_tokens t
WHERE digest = $1 AND (key = '' OR key LIKE 'oidc:%'
    OR EXISTS (SELECT FROM roundel.keys WHERE id = t.key AND revoked_at IS NULL));

-- name: drop_old_tokens
DELETE FROM roundel.run_tokens WHERE expires_at < now();

-- name: put_presence
-- Also evicts all but $6 of the principal's other entries.
WITH crowded_out AS (
    DELETE FROM roundel.presence WHERE workspace = $1 AND principal = $2 AND nth IN (
        SELECT nth FROM roundel.presence
        WHERE workspace = $1 AND principal = $2 AND (run, review) IS DISTINCT FROM ($3::text, $4::text)
        ORDER BY expires_at DESC OFFSET $6))
INSERT INTO roundel.presence AS p (workspace, principal, run, review, since, expires_at)
VALUES ($1, $2, $3, $4, now(), now() + make_interval(secs => $5))
ON CONFLICT (workspace, principal, run, review)
DO UPDATE SET expires_at = excluded.expires_at, since = CASE WHEN p.expires_at > now() THEN p.since ELSE now() END
RETURNING *;

-- name: list_presence
SELECT * FROM roundel.presence
WHERE workspace = $1 AND expires_at > now() AND ($2::text IS NULL OR run = $2) AND ($3::text IS NULL OR review = $3)
  AND nth > $4
ORDER BY nth LIMIT $5;

-- name: drop_presence
DELETE FROM roundel.presence
WHERE workspace = $1 AND principal = $2 AND ($3::text IS NULL OR run = $3) AND ($4::text IS NULL OR review = $4);

-- name: drop_old_presence
DELETE FROM roundel.presence WHERE expires_at < now();

-- name: note_model_key
INSERT INTO roundel.model_keys (key) VALUES ($1) ON CONFLICT DO NOTHING;

-- name: model_key
SELECT key FROM roundel.model_keys WHERE key = $1;

-- name: take_seed
-- Returns the existing seed if the key has one.
INSERT INTO roundel.request_seeds (key, digest, seed) VALUES ($1, $2, $3)
ON CONFLICT (key) DO UPDATE SET key = excluded.key
RETURNING digest, seed;

-- name: drop_old_seeds
DELETE FROM roundel.request_seeds WHERE at < now() - interval '24 hours';
