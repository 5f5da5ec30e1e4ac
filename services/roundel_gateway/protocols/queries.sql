-- name: latest
-- The row of a request, which is made with the key $2 if there is none.
INSERT INTO roundel.protocol_requests (digest, key) VALUES ($1, $2)
ON CONFLICT (digest) DO UPDATE SET used_at = now() RETURNING *;

-- name: renew
-- Makes room for the request's next run, unless another gateway has done so since the key was $2.
UPDATE roundel.protocol_requests SET key = $3, run = NULL, answered = false, follows = $4 WHERE digest = $1 AND key = $2;

-- name: note_run
UPDATE roundel.protocol_requests SET run = $3 WHERE digest = $1 AND key = $2;

-- name: note_answered
UPDATE roundel.protocol_requests SET answered = true WHERE run = $1;

-- name: forget
DELETE FROM roundel.protocol_requests WHERE run = $1;

-- name: drop_old
DELETE FROM roundel.protocol_requests WHERE used_at < now() - interval '30 days';
