-- Notices a recovered or promoted server where the write-ahead log cannot be asked.

-- Postgres empties an unlogged table whenever it recovers: from a backup, as a standby, or after a crash.
CREATE UNLOGGED TABLE roundel.recovery_mark (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    mark   uuid NOT NULL DEFAULT gen_random_uuid()
);

-- Changes when the server is recovered or promoted. Where that cannot be told for certain, it changes more often.
CREATE FUNCTION roundel.timeline() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    BEGIN
        -- Aurora has no such log, and its unlogged tables outlast a recovery. But a restored cluster has started anew.
        PERFORM aurora_version();
        RETURN extract(epoch FROM pg_postmaster_start_time());
    EXCEPTION WHEN undefined_function THEN
    END;
    BEGIN
        RETURN left(pg_walfile_name(pg_current_wal_lsn()), 8);
    EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR object_not_in_prerequisite_state
        OR undefined_function OR raise_exception THEN
    END;
    INSERT INTO roundel.recovery_mark DEFAULT VALUES ON CONFLICT DO NOTHING;
    RETURN (SELECT mark FROM roundel.recovery_mark);
END $$;

-- A database that was made just now has a fingerprint with no timeline in it yet.
UPDATE roundel.epoch SET fingerprint = regexp_replace(fingerprint, ':', ':' || roundel.timeline() || ':')
WHERE fingerprint NOT LIKE '%:%:%:%';

CREATE OR REPLACE FUNCTION roundel.fingerprint() RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(':',
        (SELECT system_identifier FROM pg_control_system()),
        roundel.timeline(),
        (SELECT oid FROM pg_database WHERE datname = current_database()),
        to_regclass('roundel.events')::oid)
$$;
