-- The log, and the one way to append to it.

CREATE TABLE roundel.events (
    position    bigint PRIMARY KEY WITH (fillfactor = 100),  -- Commit order. Dense within an epoch.
    time        timestamptz NOT NULL,
    seq         integer NOT NULL,
    size        integer NOT NULL,    -- Of the payload, wherever it is kept.
    version     smallint NOT NULL,
    workspace   text COLLATE "C" NOT NULL,
    stream      text COLLATE "C" NOT NULL,
    type        text COLLATE "C" NOT NULL,
    step        text COLLATE "C" NOT NULL,
    actor       text NOT NULL,
    trace       bytea,               -- The trace id, span id and flags of its traceparent.
    salt        bytea,               -- Null once the payload is erased.
    digest      bytea NOT NULL,      -- SHA-256 of the salt and the payload, if `payload` is null. Otherwise empty:
                                     -- a row with no null in it has a shorter header.
    hash        bytea NOT NULL,      -- Of the previous event's hash, the digest and the envelope.
    payload     bytea,               -- Exact bytes, since jsonb reorders keys and refuses NUL. Null if a blob.
    UNIQUE (stream, seq)
);
-- By blocks of 128 positions. Equal keys share an entry, which makes this a fifth of the size.
CREATE INDEX events_by_workspace ON roundel.events (workspace, (position >> 7));

-- Large payloads, under their event's salted digest. So no two events share one, and each can be erased alone.
CREATE TABLE roundel.blobs (
    digest  bytea PRIMARY KEY,
    content bytea NOT NULL
);

-- Messages too large for NATS, on their way from one service to another.
CREATE TABLE roundel.parcels (
    key        text PRIMARY KEY,
    content    bytea NOT NULL,
    expires_at timestamptz NOT NULL
);

-- Idempotency keys, each taken by the append that began a stream or cast a vote.
CREATE TABLE roundel.stream_keys (
    key    bytea PRIMARY KEY,
    digest text NOT NULL,
    stream text COLLATE "C" NOT NULL
);
CREATE INDEX stream_keys_by_stream ON roundel.stream_keys (stream);

-- Streams that were written elsewhere. Their events are history, and set nothing off.
CREATE TABLE roundel.imports (
    stream text COLLATE "C" PRIMARY KEY
);

-- What each service has yet to do for an erasure.
CREATE TABLE roundel.erasure_duties (
    service   text COLLATE "C" NOT NULL,
    run       text COLLATE "C" NOT NULL,
    workspace text COLLATE "C" NOT NULL,
    PRIMARY KEY (service, run)
);

-- Streams that follow one another, as the runs of a thread do. Each place is taken by the append that began one.
CREATE TABLE roundel.series (
    series bytea NOT NULL,
    nth    integer NOT NULL,
    stream text COLLATE "C" NOT NULL,
    PRIMARY KEY (series, nth)
);

-- Who may write to a set of streams. A token is random, so none comes back after a restore.
CREATE TABLE roundel.leases (
    name       text PRIMARY KEY,
    holder     text NOT NULL,
    token      text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- How far each projection, and the relay, has read.
CREATE TABLE roundel.cursors (
    name     text PRIMARY KEY,
    position bigint NOT NULL DEFAULT 0,
    tag      text NOT NULL DEFAULT ''
);

-- Differs in a copy of this database: a dump restored elsewhere or in place, or a server recovered or promoted.
CREATE FUNCTION roundel.fingerprint() RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(':',
        (SELECT system_identifier FROM pg_control_system()),
        left(pg_walfile_name(pg_current_wal_lsn()), 8),
        (SELECT oid FROM pg_database WHERE datname = current_database()),
        to_regclass('roundel.events')::oid)
$$;

-- One row. An epoch is named by the position after which its events begin.
CREATE TABLE roundel.epoch (
    single      boolean PRIMARY KEY DEFAULT true CHECK (single),
    epoch       bigint NOT NULL,
    fingerprint text NOT NULL
);
INSERT INTO roundel.epoch VALUES (true, 0, roundel.fingerprint());

-- Orders all appends, lease takeovers and new epochs. Postgres frees it only once the commit is visible,
-- which is why position order is commit order. Take it only within a single statement.
CREATE FUNCTION roundel.lock_log() RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(8245937404618237185);

CREATE FUNCTION roundel.head() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest((SELECT max(position) FROM roundel.events), (SELECT epoch FROM roundel.epoch));
END $$;

-- The current epoch. Begins a new one if this is a copy, or if the caller has seen more than is here.
CREATE FUNCTION roundel.current_epoch(seen bigint, restored boolean) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    FOR locked IN 0..1 LOOP
        IF NOT restored AND roundel.head() >= seen
           AND (SELECT fingerprint FROM roundel.epoch) = roundel.fingerprint() THEN
            RETURN (SELECT epoch FROM roundel.epoch);
        END IF;
        PERFORM roundel.lock_log();
    END LOOP;
    -- The clock in microseconds outruns any log, so this is past every position that was lost.
    UPDATE roundel.epoch SET fingerprint = roundel.fingerprint(), epoch = greatest(
        (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, roundel.head() + 1, seen + 1);
    DELETE FROM roundel.leases;
    RETURN (SELECT epoch FROM roundel.epoch);
END $$;

-- Take up to `wanted` of the named leases, from among those that are free, expired or the holder's own.
-- Under the lock, so that once this returns, no append by an earlier holder can still commit.
CREATE FUNCTION roundel.take_leases(names text[], taker text, wanted integer, seconds float8)
RETURNS SETOF roundel.leases LANGUAGE plpgsql AS $$
BEGIN
    PERFORM roundel.lock_log();
    RETURN QUERY
    INSERT INTO roundel.leases AS held
    SELECT candidate, taker, gen_random_uuid()::text, clock_timestamp() + make_interval(secs => seconds)
    FROM unnest(names) candidate LEFT JOIN roundel.leases l ON l.name = candidate
    WHERE l.name IS NULL OR l.expires_at < clock_timestamp() OR l.holder = taker
    LIMIT wanted
    ON CONFLICT (name) DO UPDATE
    SET holder = excluded.holder, token = excluded.token, expires_at = excluded.expires_at
    WHERE held.expires_at < clock_timestamp() OR held.holder = taker
    RETURNING held.*;
END $$;

-- Events that are committed together share a time and a trace.
CREATE TYPE roundel.append_request AS (
    stream text, workspace text, time timestamptz, trace bytea, head_seq integer, head_hash bytea, count integer,
    last_hash bytea, lease text, token text, key bytea, key_digest text, series bytea, nth integer
);

CREATE TYPE roundel.new_event AS (
    request integer, nth integer, size integer, version smallint, type text, step text, actor text,
    salt bytea, digest bytea, hash bytea, payload bytea
);

-- Append to many streams in one commit. For each request, the position of its first event, or why not:
-- -1 the stream has moved on, -2 the lease is lost, -3 the key is taken, -4 the place in the series is.
-- One's refusal leaves the others alone. A request that is already stored, byte for byte, gets its position again.
CREATE FUNCTION roundel.append(requests roundel.append_request[], events roundel.new_event[])
RETURNS bigint[] LANGUAGE plpgsql
-- One plan serves for good, so it must not be the scan that suits a log that is still empty.
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    request  roundel.append_request;
    free     bigint;
    head     record;
    outcome  bigint;
    outcomes bigint[] := '{}';
    first    bigint;
    moved    text[] := '{}';
BEGIN
    PERFORM roundel.lock_log();
    free := roundel.head() + 1;
    first := free;
    FOREACH request IN ARRAY requests LOOP
        SELECT e.seq, e.hash INTO head FROM roundel.events e
        WHERE e.stream = request.stream ORDER BY e.seq DESC LIMIT 1;
        IF request.stream = ANY (moved) OR coalesce(head.seq, 0) <> request.head_seq
           OR head.hash <> request.head_hash THEN
            outcome := coalesce((
                SELECT e.position - request.count + 1 FROM roundel.events e
                WHERE e.stream = request.stream AND e.seq = request.head_seq + request.count
                  AND e.hash = request.last_hash), -1);
        ELSIF request.lease IS NOT NULL AND NOT EXISTS (
            SELECT FROM roundel.leases l WHERE l.name = request.lease AND l.token = request.token) THEN
            outcome := -2;
        ELSIF request.series IS NOT NULL AND EXISTS (
            SELECT FROM roundel.series s WHERE s.series = request.series AND s.nth = request.nth) THEN
            outcome := -4;
        ELSE
            outcome := free;
            IF request.key IS NOT NULL THEN
                INSERT INTO roundel.stream_keys VALUES (request.key, request.key_digest, request.stream)
                ON CONFLICT DO NOTHING;
                IF NOT FOUND THEN
                    outcome := -3;
                END IF;
            END IF;
            IF outcome > 0 AND request.series IS NOT NULL THEN
                INSERT INTO roundel.series VALUES (request.series, request.nth, request.stream);
            END IF;
            IF outcome > 0 THEN
                free := free + request.count;
                moved := moved || request.stream;
            END IF;
        END IF;
        outcomes := outcomes || outcome;
    END LOOP;
    INSERT INTO roundel.events
    SELECT outcomes[e.request] + e.nth, (r).time, (r).head_seq + 1 + e.nth, e.size, e.version, (r).workspace,
           (r).stream, e.type, e.step, e.actor, (r).trace, e.salt, e.digest, e.hash, e.payload
    FROM (SELECT *, requests[e.request] AS r FROM unnest(events) e OFFSET 0) e
    WHERE outcomes[e.request] >= first;
    RETURN outcomes;
END $$;

-- Take in a whole stream, each event with its own time and trace. Its first position, or -1 if it exists.
CREATE FUNCTION roundel.import(name text, workspace text, events roundel.new_event[], times timestamptz[], traces bytea[])
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    first bigint;
BEGIN
    PERFORM roundel.lock_log();
    IF EXISTS (SELECT FROM roundel.events e WHERE e.stream = name) THEN
        RETURN -1;
    END IF;
    first := roundel.head() + 1;
    INSERT INTO roundel.imports VALUES (name);
    INSERT INTO roundel.events
    SELECT first + e.nth, e.time, e.nth + 1, e.size, e.version, workspace, name, e.type, e.step, e.actor, e.trace,
           e.salt, e.digest, e.hash, e.payload
    FROM ROWS FROM (unnest(events), unnest(times), unnest(traces))
         e (request, nth, size, version, type, step, actor, salt, digest, hash, payload, time, trace);
    RETURN first;
END $$;

-- An event as it is read, in the order of a `Record`'s fields, and its size.
CREATE VIEW roundel.records AS
SELECT position, workspace, stream, seq, type, version, time, step, actor,
       coalesce('00-' || encode(substr(trace, 1, 16), 'hex') || '-' || encode(substr(trace, 17, 8), 'hex')
                || '-' || encode(substr(trace, 25), 'hex'), '') AS traceparent,
       salt, coalesce(sha256(salt || payload), digest) AS digest, hash,
       coalesce(payload, (SELECT content FROM roundel.blobs b WHERE b.digest = e.digest)) AS payload, size
FROM roundel.events e;
