-- name: principal
SELECT principal FROM roundel.people WHERE issuer = $1 AND subject = $2;

-- name: add_person
-- Does nothing if the subject or the principal is taken.
INSERT INTO roundel.people VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING;

-- name: add_session
INSERT INTO roundel.person_sessions VALUES ($1, $2, $3, $4, $5, $6);

-- name: drop_expired
-- Also deletes the `model_keys` rows of sessions and tokens that have expired.
WITH sessions AS (DELETE FROM roundel.person_sessions WHERE expires_at < now())
DELETE FROM roundel.model_keys WHERE key LIKE 'oidc:%' AND since < now() - 2 * $1::interval;

-- name: keep_newest_sessions
DELETE FROM roundel.person_sessions WHERE sha256 = ANY (ARRAY(
    SELECT sha256 FROM roundel.person_sessions WHERE principal = $1 ORDER BY expires_at DESC OFFSET $2
));

-- name: session
SELECT * FROM roundel.person_sessions WHERE sha256 = $1 AND expires_at > now();

-- name: drop_session
DELETE FROM roundel.person_sessions WHERE sha256 = $1;

-- name: take_lease
UPDATE roundel.person_sessions SET turn_until = now() + $3::interval
WHERE sha256 = $1 AND checked_at = $2 AND (turn_until IS NULL OR turn_until < now()) RETURNING *;

-- name: end_lease
UPDATE roundel.person_sessions SET identity = $2, tokens = $3, checked_at = $4, turn_until = NULL WHERE sha256 = $1;
