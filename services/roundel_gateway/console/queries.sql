-- name: add_pass
INSERT INTO roundel.passes VALUES ($1, $2, $3, $4, $5, now() + $6::interval) RETURNING expires_at;

-- name: drop_old_passes
-- Deletes expired sessions and links, and all but a key's newest $3 of one kind.
DELETE FROM roundel.passes WHERE expires_at < now() OR sha256 = ANY (ARRAY(
    SELECT sha256 FROM roundel.passes WHERE key = $1 AND kind = $2 ORDER BY expires_at DESC OFFSET $3
));

-- name: find_pass
SELECT * FROM roundel.passes WHERE sha256 = $1 AND kind = $2 AND expires_at > now();

-- name: spend_pass
DELETE FROM roundel.passes WHERE sha256 = $1 AND kind = $2 AND expires_at > now() RETURNING *;
