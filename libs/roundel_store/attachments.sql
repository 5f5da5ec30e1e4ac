-- name: put
SELECT roundel.put_attachments($1, $2, $3, $4);

-- name: hold
-- Gives those that the workspace has.
WITH found AS (
    SELECT sha256 FROM roundel.attachments WHERE workspace = $2 AND sha256 = ANY ($3) ORDER BY sha256 FOR KEY SHARE
), held AS (
    INSERT INTO roundel.attachment_holds SELECT $1, $2, sha256 FROM found ON CONFLICT DO NOTHING
)
SELECT sha256 FROM found;

-- name: keep
UPDATE roundel.attachment_holds SET taken_at = NULL WHERE stream = $1;

-- name: release
SELECT roundel.release_attachments($1);

-- name: sizes
-- One that begins with $3 is encrypted, which adds $4 bytes.
SELECT sha256, length(content) - CASE WHEN substr(content, 1, length($3::bytea)) = $3 THEN $4::integer ELSE 0 END
FROM roundel.attachments WHERE workspace = $1 AND sha256 = ANY ($2);

-- name: get
SELECT sha256, content FROM roundel.attachments
WHERE workspace = $1 AND sha256 = ANY ($2) AND lookup IS NULL;

-- name: held_by
-- Not the redacted values.
SELECT sha256 FROM roundel.attachment_holds WHERE stream = $1 AND workspace = $2 AND length(sha256) = 64;

-- name: put_values
SELECT * FROM roundel.put_values($1, $2, $3, $4, $5);

-- name: get_values
SELECT sha256, content FROM roundel.attachments WHERE workspace = $1 AND sha256 = ANY ($2) AND lookup IS NOT NULL;

-- name: unchecked
SELECT DISTINCT stream FROM (
    SELECT stream FROM roundel.attachment_holds WHERE taken_at < now() - interval '1 hour' LIMIT 500) old;

-- name: checked
UPDATE roundel.attachment_holds SET taken_at = NULL WHERE stream = ANY ($1) AND taken_at < now() - interval '1 hour';
