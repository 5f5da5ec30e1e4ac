-- In braces: a space's table, which is a digest; its dimensions; and the quoted schema of the extension.

-- name: extension
SELECT coalesce(installed_version, default_version) AS version,
       (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector') AS schema
FROM pg_available_extensions WHERE name = 'vector';

-- name: create_extension
SELECT pg_advisory_xact_lock(hashtextextended('roundel.vectors', 0));
CREATE EXTENSION IF NOT EXISTS vector SCHEMA roundel;

-- name: exists
SELECT to_regclass($1) IS NOT NULL;

-- name: size
SELECT coalesce(pg_relation_size(to_regclass($1)), 0);

-- name: create
SELECT pg_advisory_xact_lock(hashtextextended('roundel.vectors', 0));
CREATE TABLE IF NOT EXISTS roundel.{table} (
    id       bigint PRIMARY KEY,
    document bigint NOT NULL,
    vector   {pgvector}.halfvec({dimensions}) NOT NULL
);
ALTER TABLE roundel.{table} ALTER vector SET STORAGE PLAIN;
CREATE INDEX IF NOT EXISTS {table}_documents ON roundel.{table} (document);
CREATE INDEX IF NOT EXISTS {table}_nearest ON roundel.{table} USING hnsw (vector {pgvector}.halfvec_ip_ops);

-- name: drop
DROP TABLE IF EXISTS roundel.{table};

-- name: upsert
-- The vectors come end to end in one array.
INSERT INTO roundel.{table}
SELECT id, document, ($3::real[])[(nth - 1) * {dimensions} + 1 : nth * {dimensions}]::{pgvector}.halfvec
FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY AS given (id, document, nth)
ON CONFLICT (id) DO UPDATE SET document = excluded.document, vector = excluded.vector;

-- name: delete
DELETE FROM roundel.{table} WHERE document = ANY ($1::bigint[]);

-- name: tune
-- A plan for these very arguments looks a long list of documents up by hash.
SELECT set_config('hnsw.ef_search', $1, true), set_config('hnsw.iterative_scan', 'relaxed_order', true),
       set_config('plan_cache_mode', 'force_custom_plan', true);

-- name: nearest
-- Vectors have length 1, so their inner product is their cosine.
SELECT id, -(vector OPERATOR({pgvector}.<#>) $1::real[]::{pgvector}.halfvec) FROM roundel.{table}
WHERE $3::bigint[] IS NULL OR document = ANY ($3)
ORDER BY vector OPERATOR({pgvector}.<#>) $1::real[]::{pgvector}.halfvec LIMIT $2;

-- name: exact
SELECT id, -(vector OPERATOR({pgvector}.<#>) (SELECT $1::real[]::{pgvector}.halfvec)) AS score
FROM roundel.{table} WHERE document IN (SELECT unnest($3::bigint[])) ORDER BY score DESC LIMIT $2;

-- name: all
SELECT id, -(vector OPERATOR({pgvector}.<#>) (SELECT $1::real[]::{pgvector}.halfvec)) AS score
FROM roundel.{table} ORDER BY score DESC LIMIT $2;
