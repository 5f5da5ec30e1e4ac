-- name: latest_checkpoint
SELECT checkpoint FROM roundel.checkpoints ORDER BY number DESC LIMIT 1;

-- name: checkpoints
SELECT number, checkpoint FROM roundel.checkpoints WHERE number > $1 ORDER BY number LIMIT $2;

-- name: unsigned_heads
-- Each stream's last event among the first $3 after the position $1, up to $2.
SELECT DISTINCT ON (stream) stream, seq, encode(hash, 'hex') AS hash, position FROM (
    SELECT stream, seq, hash, position FROM roundel.events
    WHERE position > $1 AND position <= $2 ORDER BY position LIMIT $3
) page ORDER BY stream, position DESC;

-- name: add_checkpoint
-- Does nothing if another gateway has signed this number first.
WITH added AS (INSERT INTO roundel.checkpoints VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING number)
INSERT INTO roundel.signed_heads
SELECT number, seq, stream, decode(hash, 'hex') FROM added, unnest($3::text[], $4::integer[], $5::text[]) h (stream, seq, hash);

-- name: signed_heads
SELECT stream, seq, encode(hash, 'hex') AS hash FROM roundel.signed_heads WHERE checkpoint = $1;

-- name: last_signed
-- The furthest that a stream was signed, and the first checkpoint to say so: a later one cannot vouch for a rewriting.
SELECT h.seq, encode(h.hash, 'hex') AS hash, c.checkpoint
FROM roundel.signed_heads h JOIN roundel.checkpoints c ON c.number = h.checkpoint
WHERE h.stream = $1 ORDER BY h.seq DESC, h.checkpoint LIMIT 1;
