-- name: record_use
INSERT INTO roundel.graph_sources (workspace, run, state)
SELECT workspace, run, 'open' FROM unnest($1::text[], $2::text[]) used (workspace, run)
WHERE NOT EXISTS (SELECT FROM roundel.imports WHERE stream = run) ORDER BY run
ON CONFLICT DO NOTHING;

-- name: ended
UPDATE roundel.graph_sources SET state = 'rules' WHERE run = ANY ($1) AND state = 'open';

-- name: abandoned
DELETE FROM roundel.graph_sources WHERE run = ANY ($1) AND state = 'open';

-- name: drop_run
DELETE FROM roundel.graph_sources WHERE workspace = $1 AND run = $2;

-- name: drop_runs_that_were_read
DELETE FROM roundel.graph_sources WHERE run IS NOT NULL AND state IN ('model', 'done', 'failed');

-- name: forget_run
INSERT INTO roundel.graph_sources (workspace, run, state) VALUES ($1, $2, 'forgotten')
ON CONFLICT (run) DO UPDATE SET state = 'forgotten' WHERE graph_sources.workspace = $1;

-- name: pending_for_rules
-- The pending sources of one workspace, or of any: documents if $2, and runs if $3.
-- The two are asked apart, since all documents wait for ever where they are not wanted.
(SELECT number, workspace, collection, document, run FROM roundel.graph_sources
 WHERE $2::bool AND state = 'rules' AND run IS NULL AND ($1::text IS NULL OR workspace = $1) ORDER BY number LIMIT $4)
UNION ALL
(SELECT number, workspace, collection, document, run FROM roundel.graph_sources
 WHERE $3::bool AND state = 'rules' AND run IS NOT NULL AND ($1 IS NULL OR workspace = $1) ORDER BY number LIMIT $4)
ORDER BY number LIMIT $4;

-- name: claim_for_model
-- Claims a source for $1 seconds, after which it is tried again if its replica has died.
-- The sources of a workspace that has had $2 calls today wait.
UPDATE roundel.graph_sources SET due = now() + make_interval(secs => $1), tries = tries + 1
WHERE number = (
    SELECT number FROM roundel.graph_sources WHERE state = 'model' AND due <= now() AND workspace <> ALL (ARRAY(
        SELECT workspace FROM roundel.graph_calls WHERE day = (now() AT TIME ZONE 'UTC')::date AND calls >= $2))
    ORDER BY number LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING number, workspace, collection, document, run, tries;

-- name: count_call
-- Gives a row unless the workspace has had $2 calls today.
INSERT INTO roundel.graph_calls AS it VALUES ($1, (now() AT TIME ZONE 'UTC')::date, 1)
ON CONFLICT (workspace) DO UPDATE SET day = excluded.day, calls = CASE WHEN it.day = excluded.day THEN it.calls + 1 ELSE 1 END
WHERE it.day <> excluded.day OR it.calls < $2
RETURNING calls;

-- name: unclaim
UPDATE roundel.graph_sources SET due = now(), tries = tries - 1 WHERE number = $1 AND state = 'model';

-- name: advance
-- Advances the sources that are still in the state $2, skipping any that another transaction has locked.
UPDATE roundel.graph_sources SET state = $3, error = NULL WHERE number IN (
    SELECT number FROM roundel.graph_sources WHERE number = ANY ($1) AND state = $2 FOR UPDATE SKIP LOCKED)
RETURNING number;

-- name: record_failure
UPDATE roundel.graph_sources SET state = $2, error = $3, due = now() + make_interval(secs => $4)
WHERE number = $1 AND state = 'model';

-- name: document
SELECT c.name AS collection, d.id, d.title,
       ARRAY(SELECT text FROM roundel.chunks WHERE document = d.serial ORDER BY number LIMIT $2) AS texts
FROM roundel.documents d JOIN roundel.collections c ON c.id = d.collection WHERE d.serial = $1;

-- name: add_mentions
INSERT INTO roundel.graph_mentions
SELECT origin, collection, workspace, node, type, name, weight, string_to_array(terms, ' ')
FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::text[], $5::text[], $6::text[], $7::integer[], $8::text[])
    new (origin, collection, workspace, node, type, name, weight, terms);

-- name: add_links
INSERT INTO roundel.graph_links
SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::text[], $5::text[], $6::integer[]);

-- name: summary
SELECT count(document) FILTER (WHERE state <> 'rules') AS documents,
       count(run) FILTER (WHERE state <> 'rules') AS runs,
       count(*) FILTER (WHERE state = 'model' AND $4 OR state = 'rules' AND CASE WHEN run IS NULL THEN $2::bool ELSE $3::bool END) AS pending,
       count(*) FILTER (WHERE state = 'failed') AS failed,
       $4 AND EXISTS (SELECT FROM roundel.graph_calls
                      WHERE workspace = $1 AND day = (now() AT TIME ZONE 'UTC')::date AND calls >= $5) AS capped,
       (array_agg(error ORDER BY due DESC) FILTER (WHERE error IS NOT NULL))[1] AS last_error
FROM roundel.graph_sources
WHERE workspace = $1 AND state NOT IN ('open', 'forgotten')
  AND collection <> ALL (ARRAY(SELECT id FROM roundel.collections WHERE dropped));

-- name: stands_for
-- The node that each of these is another name for. A name that is given to several stays a node of its own.
SELECT source, min(target) FROM roundel.graph_edges WHERE source = ANY ($1) AND relation = '='
GROUP BY source HAVING count(DISTINCT target) = 1;

-- name: other_names
SELECT source, min(target) FROM roundel.graph_edges
WHERE relation = '=' AND source = ANY (ARRAY(SELECT source FROM roundel.graph_edges WHERE target = ANY ($1) AND relation = '='))
GROUP BY source HAVING count(DISTINCT target) = 1;

-- name: nodes
-- $2 are nodes, and $3 what each is merged into. Any type says more than `concept` does.
SELECT merged AS id, coalesce(mode() WITHIN GROUP (ORDER BY type) FILTER (WHERE type <> 'concept'), 'concept') AS type,
       mode() WITHIN GROUP (ORDER BY name) FILTER (WHERE node = merged) AS name,
       (array_agg(DISTINCT name))[:21] AS names, sum(weight) AS weight, count(DISTINCT origin) AS sources
FROM roundel.graph_nodes JOIN unnest($2::text[], $3::text[]) wanted (node, merged) USING (node)
WHERE workspace = $1 AND node = ANY ($2) GROUP BY merged HAVING bool_or(node = merged);

-- name: edges
-- The $2 heaviest edges of each of these nodes, and at most $3 in all.
SELECT source, target, relation, weight FROM (
    SELECT DISTINCT edge.* FROM unnest($1::text[]) node, LATERAL (
        SELECT source, target, relation, sum(weight) AS weight FROM roundel.graph_edges
        WHERE (source = node OR target = node) AND relation <> '='
        GROUP BY source, target, relation ORDER BY weight DESC, source, target, relation LIMIT $2) edge
    LIMIT $3) found;

-- name: named
-- Nodes with any of the terms $2, by how much of a name these are ($4 at least), and then how many are in it.
SELECT node FROM (
    SELECT node, weight, cardinality(terms) AS length,
           (SELECT count(*) FROM unnest(terms) term WHERE term = ANY ($2))::float8 AS matched
    FROM roundel.graph_nodes WHERE workspace = $1 AND terms && $2 AND ($3::text IS NULL OR type = $3)) found
WHERE matched >= $4 * length
GROUP BY node ORDER BY max(matched * matched / length) DESC, sum(weight) DESC, node LIMIT $5;

-- name: heaviest
SELECT node FROM roundel.graph_nodes WHERE workspace = $1 AND ($2::text IS NULL OR type = $2)
GROUP BY node ORDER BY sum(weight) DESC, node LIMIT $3;

-- name: called
SELECT node FROM roundel.graph_nodes WHERE workspace = $1 AND terms @> $2 AND lower(name) = lower($3) LIMIT 1;
