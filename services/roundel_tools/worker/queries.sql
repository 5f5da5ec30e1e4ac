-- name: claim
-- Take or refresh claims. With an answer, a new row is settled at once. No row comes back for one that another holds
-- or that has its answer, or whose request is from an earlier epoch. Only with $8 is an expired claim taken over.
-- Each statement on several claims locks them in the order of their keys, so that none deadlocks with another.
INSERT INTO roundel.claims AS held (run, request_seq, token, alive_until, answer, unknown)
SELECT run, request_seq, token, clock_timestamp() + make_interval(secs => $7), answer, unknown
FROM unnest($1::text[], $2::integer[], $3::bigint[], $4::text[], $5::bytea[], $6::boolean[])
    wanted (run, request_seq, epoch, token, answer, unknown)
WHERE epoch = (SELECT epoch FROM roundel.epoch)
ORDER BY run COLLATE "C", request_seq
ON CONFLICT (run, request_seq) DO UPDATE
SET token = excluded.token, alive_until = excluded.alive_until,
    inherited = held.inherited OR held.token <> excluded.token
WHERE held.answer IS NULL AND (held.token = excluded.token OR ($8 AND held.alive_until < clock_timestamp()))
RETURNING run, request_seq, inherited, answer IS NOT NULL AS answered;

-- name: answer
SELECT answer FROM roundel.claims WHERE run = $1 AND request_seq = $2;

-- name: settle
-- The first answer stands, whoever holds the claim by now, except that a real one replaces "unknown".
-- It is an upsert for the order of its locks. Only a claim that was taken is settled, and claims are never deleted.
INSERT INTO roundel.claims AS held (run, request_seq, token, alive_until, answer, unknown)
SELECT run, request_seq, '', clock_timestamp(), answer, unknown
FROM unnest($1::text[], $2::integer[], $3::bigint[], $4::bytea[], $5::boolean[])
    given (run, request_seq, epoch, answer, unknown)
WHERE epoch = (SELECT epoch FROM roundel.epoch)
ORDER BY run COLLATE "C", request_seq
ON CONFLICT (run, request_seq) DO UPDATE SET answer = excluded.answer, unknown = excluded.unknown
WHERE held.answer IS NULL OR (held.unknown AND NOT excluded.unknown)
RETURNING run, request_seq;

-- name: forget_claims
UPDATE roundel.claims SET answer = $2, unknown = false WHERE run = $1;

-- name: keep_alive
UPDATE roundel.claims held SET alive_until = clock_timestamp() + make_interval(secs => $4)
FROM (
    SELECT run, request_seq FROM roundel.claims
    JOIN unnest($1::text[], $2::integer[], $3::text[]) given (run, request_seq, token) USING (run, request_seq, token)
    WHERE answer IS NULL ORDER BY run, request_seq FOR UPDATE OF claims
) mine
WHERE (held.run, held.request_seq) = (mine.run, mine.request_seq);

-- name: take_resource
-- Take or refresh a hold. No row comes back if another has it. Only with $4 is an expired one taken over.
INSERT INTO roundel.resources AS held (key, token, alive_until)
VALUES ($1, $2, clock_timestamp() + make_interval(secs => $3))
ON CONFLICT (key) DO UPDATE SET token = excluded.token, alive_until = excluded.alive_until
WHERE held.token = $2 OR ($4 AND held.alive_until < clock_timestamp())
RETURNING true;

-- name: want_resource
UPDATE roundel.resources SET wanted = true WHERE key = $1 AND NOT wanted;

-- name: free_resource
DELETE FROM roundel.resources WHERE key = $1 AND token = $2 RETURNING wanted;

-- name: keep_resources
UPDATE roundel.resources held SET alive_until = clock_timestamp() + make_interval(secs => $3)
FROM unnest($1::bytea[], $2::text[]) mine (key, token)
WHERE (held.key, held.token) = (mine.key, mine.token);

-- name: pool_listings
SELECT pool, listing FROM roundel.pool_listings WHERE pool = ANY($1::text[]);

-- name: keep_pool_listing
INSERT INTO roundel.pool_listings VALUES ($1, $2) ON CONFLICT (pool) DO UPDATE SET listing = excluded.listing;

-- name: add_grant
INSERT INTO roundel.grants VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12);

-- name: confirm_grant
UPDATE roundel.grants SET confirmed = true WHERE id = ANY ($1) AND run = $2;

-- name: revoke_grant
UPDATE roundel.grants SET revoked_at = $2 WHERE id = $1;

-- name: get_grant
SELECT * FROM roundel.current_grants WHERE workspace = $1 AND id = $2;

-- name: list_grants
-- With $3, only those that are in force then.
SELECT * FROM roundel.current_grants
WHERE workspace = $1 AND position > $2 AND confirmed
  AND ($3::timestamptz IS NULL OR (revoked_at IS NULL AND expires_at > $3))
ORDER BY position LIMIT $4;

-- name: covering_grant
-- One that was given under rules does not cover a call that asks by default, since those rules do not describe it.
SELECT id FROM roundel.current_grants
WHERE workspace = $1 AND tool = $2 AND (scope = 'workspace' OR run = $3)
  AND rules @> $4::text[] AND (cardinality(rules) = 0) = (cardinality($4::text[]) = 0)
  AND confirmed AND person <> ALL ($5::text[]) AND revoked_at IS NULL AND expires_at > $6
LIMIT 1;
