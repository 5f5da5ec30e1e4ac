-- name: read_shares
SELECT extract(epoch FROM clock_timestamp())::float8, (SELECT shares FROM roundel.model_shares WHERE model = $1);

-- name: write_shares
-- Unless the record is no longer $2. If it is $3 already, this is a repeat of a statement that went through.
INSERT INTO roundel.model_shares AS it VALUES ($1, $3)
ON CONFLICT (model) DO UPDATE SET shares = $3 WHERE it.shares IN ($2, $3)
RETURNING true;
