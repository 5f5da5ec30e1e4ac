-- name: latest
-- The row of a request, which is made with the key $2 if there is none.
INSERT INTO roundel.protocol_requests (digest, key, call) VALUES ($1, $2, $3)
ON CONFLICT (digest) DO UPDATE SET used_at = now(), call = $3 RETURNING *;

-- name: renew
-- Makes room for the request's next run, unless another gateway has done so since the key was $2.
UPDATE roundel.protocol_requests SET key = $3, run = NULL, answered = false, follows = $4 WHERE digest = $1 AND key = $2;

-- name: note_run
UPDATE roundel.protocol_requests SET run = $3 WHERE digest = $1 AND key = $2;

-- name: note_answered
UPDATE roundel.protocol_requests SET answered = true, used_at = now() WHERE run = $1 AND call = $2;

-- name: note_abandoned
-- The answer may have crossed the cancellation. One that was sent long ago went to another client, which used the same id.
UPDATE roundel.protocol_requests SET answered = false, call = ''
WHERE call = $1 AND call <> '' AND (NOT answered OR used_at > now() - interval '10 seconds');

-- name: requests_of_run
SELECT digest, follows FROM roundel.protocol_requests WHERE run = $1;

-- name: fall_back
-- Makes the run $3 the request's latest again, in the place of $2.
UPDATE roundel.protocol_requests SET run = $3, follows = $4, answered = true WHERE digest = $1 AND run = $2;

-- name: forget
WITH conversations AS (DELETE FROM roundel.protocol_conversations WHERE run = $1)
DELETE FROM roundel.protocol_requests WHERE run = $1;

-- name: drop_old
WITH conversations AS (DELETE FROM roundel.protocol_conversations WHERE used_at < now() - interval '30 days')
DELETE FROM roundel.protocol_requests WHERE used_at < now() - interval '30 days';

-- name: runs_of_conversation
SELECT run FROM roundel.protocol_conversations WHERE digest = $1 LIMIT 2;

-- name: note_conversation
INSERT INTO roundel.protocol_conversations (digest, run) SELECT unnest($1::bytea[]), $2 ON CONFLICT DO NOTHING;
