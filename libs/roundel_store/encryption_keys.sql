-- name: has_keys
SELECT to_regclass('roundel.encryption_keys') IS NOT NULL;

-- name: keys
SELECT id FROM roundel.encryption_keys ORDER BY used_at DESC;

-- name: add_key
INSERT INTO roundel.encryption_keys VALUES ($1, now()) ON CONFLICT (id) DO UPDATE SET used_at = now();

-- name: retire
-- The other keys, unless a process has written with one since $2.
DELETE FROM roundel.encryption_keys WHERE id <> $1 AND used_at < $2;

-- name: add_hash_key
INSERT INTO roundel.hash_key (content) VALUES ($1) ON CONFLICT DO NOTHING;

-- name: hash_key
SELECT content FROM roundel.hash_key;

-- name: now
SELECT now();

-- name: pages
SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::integer;

-- name: find
-- The places from $1 to $2 whose value does not begin with $3, in groups of about $4 bytes.
SELECT array_agg(ctid) FROM (
    SELECT ctid, sum(length({column})) OVER (ORDER BY ctid) / $4::bigint AS part FROM roundel.{table}
    WHERE ctid >= $1::tid AND ctid < $2::tid AND substr({column}, 1, length($3::bytea)) <> $3
) found GROUP BY part;

-- name: read
SELECT ctid, {column} AS content, sha256({column}) AS hash FROM roundel.{table}
WHERE ctid = ANY ($1::tid[]) AND {column} IS NOT NULL;

-- name: write
-- Unless the value has changed, or was erased, since it was read.
UPDATE roundel.{table} old SET {column} = new.content {digest}
FROM unnest($1::tid[], $2::bytea[], $3::bytea[]) new (place, hash, content)
WHERE old.ctid = ANY ($1) AND old.ctid = new.place AND sha256(old.{column}) = new.hash;

-- name: keep_digest
, digest = CASE WHEN digest = '' THEN sha256(salt || payload) ELSE digest END
