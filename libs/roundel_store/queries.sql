-- name: append
SELECT roundel.append($1, $2);

-- name: put_blobs
-- Of the stream $1. Each has the slice $3 to $4 of the names $5. The pieces are $6 and $7.
WITH put AS (
    INSERT INTO roundel.blobs (digest, holder, pieces)
    SELECT digest, $1, ($5::bytea[])[first:last] FROM unnest($2::bytea[], $3::integer[], $4::integer[]) it (digest, first, last)
    ON CONFLICT DO NOTHING RETURNING 1
)
SELECT roundel.hold_pieces($1, $6, $7) WHERE EXISTS (SELECT count(*) FROM put HAVING count(*) > 0);

-- name: put_more_pieces
-- Of the blob $1, if it is still there.
SELECT roundel.hold_pieces(holder, $2, $3) FROM (SELECT holder FROM roundel.blobs WHERE digest = $1 FOR SHARE) blob;

-- name: read_blob_part
-- The pieces $2 to $3 of the blob $1, and whether more follow. What the first release stored is in one part.
SELECT coalesce(content, roundel.joined(pieces[$2:$3])), cardinality(pieces) > $3 FROM roundel.blobs WHERE digest = $1;

-- name: drop_blobs
-- Of an append that was refused, so that no event refers to them.
DELETE FROM roundel.blobs WHERE digest = ANY ($1);

-- name: key_holder
SELECT stream, digest FROM roundel.stream_keys WHERE key = $1;

-- name: series
-- Places have no holes.
SELECT nth, stream, (SELECT type FROM roundel.events e WHERE e.stream = s.stream ORDER BY seq DESC LIMIT 1)
FROM roundel.series s
WHERE series = $1 AND nth >= coalesce($3, (SELECT max(nth) FROM roundel.series WHERE series = $1) - $2::integer + 1)
ORDER BY nth LIMIT $2::integer;

-- name: head
SELECT roundel.head();

-- name: current_epoch
SELECT roundel.current_epoch($1, $2);

-- name: stream_head
SELECT seq, hash, workspace FROM roundel.events WHERE stream = $1 ORDER BY seq DESC LIMIT 1;

-- name: read_stream
-- A page of one stream, cut by count and by bytes. The types $6 are left out if its last event is one of $7.
-- A payload of over 4 MiB comes as one zero byte, and is read with `read_blob_part`. So it is in `read_log` and `read_each`.
SELECT position, workspace, stream, seq, type, version, time, step, actor, traceparent, salt, digest, hash,
       CASE WHEN size > 4194304 AND salt IS NOT NULL THEN '\x00' ELSE coalesce(inline, roundel.blob(digest)) END AS payload
FROM (
    SELECT *, sum(size) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - size AS bytes_before
    FROM roundel.records
    WHERE stream = $1 AND seq > $2 AND seq <= $3
      AND NOT (type = ANY ($6)
               AND (SELECT type FROM roundel.events WHERE stream = $1 ORDER BY seq DESC LIMIT 1) = ANY ($7))
    ORDER BY seq LIMIT $4
) page
WHERE bytes_before < $5 ORDER BY seq;

-- name: read_beginnings
-- The first $2 events of each of the streams $1, as far as they fit in $3 bytes, with its last `seq`.
SELECT wanted, last_seq,
       position, workspace, stream, seq, type, version, time, step, actor, traceparent, salt, digest, hash,
       coalesce(inline, roundel.blob(digest)) AS payload
FROM unnest($1::text[]) wanted, LATERAL (SELECT max(seq) AS last_seq FROM roundel.events WHERE stream = wanted) head, LATERAL (
    SELECT *, sum(size) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) AS bytes
    FROM roundel.records WHERE stream = wanted AND seq <= $2
) page
WHERE bytes <= $3 ORDER BY wanted, seq;

-- name: read_entries
-- The same, with only what a reader is shown. $6 are LIKE patterns; $7 is a step, with all inside it.
SELECT seq, to_char(time AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), type, version, step, actor,
       coalesce(inline, roundel.blob(digest)) AS payload
FROM (
    SELECT *, sum(size) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - size AS bytes_before
    FROM roundel.records
    WHERE stream = $1 AND seq > $2 AND seq <= $3 AND ($6::text[] IS NULL OR type LIKE ANY ($6))
      AND ($7::text IS NULL OR step = $7 OR starts_with(step, $7 || '/'))
    ORDER BY seq LIMIT $4
) page
WHERE bytes_before < $5 ORDER BY seq;

-- name: read_log
-- A page of the whole log, cut by count and by bytes. The types $6 are left out of streams that end in one of $7.
SELECT position, workspace, stream, seq, type, version, time, step, actor, traceparent, salt, digest, hash,
       CASE WHEN size > 4194304 AND salt IS NOT NULL THEN '\x00' ELSE coalesce(inline, roundel.blob(digest)) END AS payload
FROM (
    SELECT *, sum(size) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - size AS bytes_before
    FROM roundel.records r
    WHERE position > $1 AND position <= $2 AND ($4::text[] IS NULL OR type LIKE ANY ($4))
      AND NOT (type = ANY ($6)
               AND (SELECT type FROM roundel.events WHERE stream = r.stream ORDER BY seq DESC LIMIT 1) = ANY ($7))
    ORDER BY position LIMIT $3
) page
WHERE bytes_before < $5 ORDER BY position;

-- name: read_workspace_log
-- The same for one workspace, in the terms of its index.
SELECT position, workspace, stream, seq, type, version, time, step, actor, traceparent, salt, digest, hash,
       coalesce(inline, roundel.blob(digest)) AS payload
FROM (
    SELECT *, sum(size) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - size AS bytes_before
    FROM roundel.records WHERE position = ANY (ARRAY(
        SELECT position FROM roundel.events
        WHERE workspace = $6 AND position >> 7 BETWEEN $1::bigint >> 7 AND $2::bigint >> 7
          AND position + 0 > $1 AND position + 0 <= $2 AND ($4::text[] IS NULL OR type LIKE ANY ($4))
        ORDER BY position >> 7, position LIMIT $3))
) page
WHERE bytes_before < $5 ORDER BY position;

-- name: read_workspace_types
-- The same for types that `events_by_type` holds: each of the workspace's is looked up, and gives a page at most.
-- With BETWEEN, no other index has the order that is asked for.
WITH RECURSIVE types (name) AS (
    SELECT ''::text COLLATE "C"
    UNION ALL
    SELECT (SELECT min(type) FROM roundel.events WHERE workspace = $6 AND type > name
            AND type NOT IN ('model.requested', 'model.completed', 'tool.requested', 'tool.completed'))
    FROM types WHERE name IS NOT NULL
)
SELECT position, workspace, stream, seq, type, version, time, step, actor, traceparent, salt, digest, hash,
       coalesce(inline, roundel.blob(digest)) AS payload
FROM (
    SELECT *, sum(size) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - size AS bytes_before
    FROM roundel.records WHERE position = ANY (ARRAY(
        SELECT position FROM types, LATERAL (
            SELECT position FROM roundel.events
            WHERE workspace = $6 AND type BETWEEN name AND name AND position >> 7 >= $1::bigint >> 7
              AND type NOT IN ('model.requested', 'model.completed', 'tool.requested', 'tool.completed')
              AND position + 0 > $1 AND position + 0 <= $2
            ORDER BY type, position >> 7, position LIMIT $3
        ) found WHERE name LIKE ANY ($4) ORDER BY position LIMIT $3))
) page
WHERE bytes_before < $5 ORDER BY position;

-- name: read_each
-- The events at these streams and seqs, in that order, cut by bytes.
SELECT position, workspace, stream, seq, type, version, time, step, actor, traceparent, salt, digest, hash,
       CASE WHEN size > 4194304 AND salt IS NOT NULL THEN '\x00' ELSE coalesce(inline, roundel.blob(digest)) END AS payload
FROM (
    SELECT r.*, nth, sum(size) OVER (ORDER BY nth ROWS UNBOUNDED PRECEDING) - size AS bytes_before
    FROM unnest($1::text[], $2::integer[]) WITH ORDINALITY wanted (stream, seq, nth)
    JOIN roundel.records r ON r.stream = wanted.stream AND r.seq = wanted.seq
) page
WHERE bytes_before < $3 ORDER BY nth;

-- name: last_position_before
SELECT position FROM roundel.events WHERE time < now() - make_interval(secs => $1)
ORDER BY position DESC LIMIT 1;

-- name: put_parcel
-- Those of one minute share a holder. One that is sent again keeps its first.
WITH put AS (
    INSERT INTO roundel.parcels (key, expires_at, holder, pieces, streams)
    VALUES ($1, now() + interval '1 hour', 'parcels ' || date_trunc('minute', now()), $2, $5)
    ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at RETURNING holder, pieces
)
SELECT roundel.hold_pieces(holder, $3, $4) FROM put WHERE pieces = $2;

-- name: read_parcel_part
-- As `read_blob_part`.
SELECT coalesce(content, roundel.joined(pieces[$2:$3])), cardinality(pieces) > $3 FROM roundel.parcels WHERE key = $1;

-- name: drop_old_parcels
DELETE FROM roundel.parcels WHERE expires_at < now();

-- name: take_leases
SELECT name, token FROM roundel.take_leases($1, $2, $3, $4);

-- name: renew_leases
UPDATE roundel.leases l SET expires_at = clock_timestamp() + make_interval(secs => $3)
FROM unnest($1::text[], $2::text[]) mine (name, token)
WHERE l.name = mine.name AND l.token = mine.token
RETURNING l.name, l.token;

-- name: release_leases
DELETE FROM roundel.leases l USING unnest($1::text[], $2::text[]) mine (name, token)
WHERE l.name = mine.name AND l.token = mine.token;

-- name: live_leases
-- Also forgets those that expired long ago, such as the presence of a replica that died.
WITH forgotten AS (DELETE FROM roundel.leases WHERE expires_at < now() - interval '1 day')
SELECT name, holder FROM roundel.leases WHERE expires_at > clock_timestamp();

-- name: get_cursor
SELECT position, tag FROM roundel.cursors WHERE name = $1;

-- name: pass_cursor
-- Over events that the projection has no use for.
UPDATE roundel.cursors SET position = $3 WHERE name = $1 AND position BETWEEN $2 AND $3 RETURNING position;

-- name: lock_cursor
INSERT INTO roundel.cursors (name) VALUES ($1)
ON CONFLICT (name) DO UPDATE SET name = excluded.name
RETURNING position;

-- name: set_cursor
INSERT INTO roundel.cursors VALUES ($1, $2, $3)
ON CONFLICT (name) DO UPDATE SET position = excluded.position, tag = excluded.tag;

-- name: import
SELECT roundel.import($1, $2, $3, $4, $5);

-- name: blobs_of_another
-- Only if one of these blobs exists, which is rare, is the log searched.
SELECT CASE WHEN EXISTS (SELECT FROM roundel.blobs WHERE digest = ANY ($2))
            THEN EXISTS (SELECT FROM roundel.events WHERE digest = ANY ($2) AND stream <> $1) ELSE false END;

-- name: drop_unused_blobs
-- Of an import that was refused. The stream that was in its way may be the same run, with the same blobs.
DELETE FROM roundel.blobs b
WHERE digest = ANY ($2) AND NOT EXISTS (SELECT FROM roundel.events e WHERE e.stream = $1 AND e.digest = b.digest);

-- name: imported
SELECT stream FROM roundel.imports WHERE stream = ANY ($1);

-- name: position_is_known
-- An epoch's own number is the position before its first event.
SELECT EXISTS (SELECT FROM roundel.events WHERE position IN ($1, $1::bigint + 1))
       OR $1 = (SELECT epoch FROM roundel.epoch),
       (SELECT coalesce(max(position), 0) FROM roundel.events WHERE position <= $1);

-- name: erase
-- The payloads of the streams $1, but for the types $2; their blobs; and whatever on its way names one of them.
WITH erased AS (
    UPDATE roundel.events SET digest = coalesce(nullif(digest, ''), sha256(salt || payload)), salt = NULL, payload = NULL, size = 0
    WHERE stream = ANY ($1) AND salt IS NOT NULL AND type <> ALL ($2) RETURNING digest
), keys AS (
    UPDATE roundel.stream_keys SET digest = '' WHERE stream = ANY ($1)
), parcels AS (
    DELETE FROM roundel.parcels WHERE streams IS NULL OR streams && $1::text[]
), counted AS (
    INSERT INTO roundel.cursors VALUES ('erasures', 1) ON CONFLICT (name) DO UPDATE SET position = cursors.position + 1
)
DELETE FROM roundel.blobs WHERE digest IN (SELECT digest FROM erased);

-- name: services
SELECT DISTINCT owner FROM roundel.migrations WHERE owner <> 'store' ORDER BY owner;

-- name: assign_duties
INSERT INTO roundel.erasure_duties SELECT unnest($1::text[]), $2, $3 ON CONFLICT DO NOTHING;

-- name: duties
-- At random, so that replicas share them, and one that keeps failing holds up no other.
SELECT workspace, run FROM roundel.erasure_duties WHERE service = $1 ORDER BY random() LIMIT 100;

-- name: drop_duty
DELETE FROM roundel.erasure_duties WHERE service = $1 AND run = $2;
