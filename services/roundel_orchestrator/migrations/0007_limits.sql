-- Part of the index of runs: the open runs that have a `concurrency_limit`.
CREATE TABLE roundel.run_queues (
    run      text COLLATE "C" PRIMARY KEY,
    queue    bytea NOT NULL,     -- A digest of the workspace, the target and the key.
    position bigint NOT NULL,    -- Of its `run.queued`.
    slots    integer NOT NULL,   -- The limit that it pinned.
    shard    smallint NOT NULL,
    state    text COLLATE "C" NOT NULL DEFAULT 'waiting'  -- Then `due`, once it has a slot, and then `admitted`.
);
CREATE INDEX run_queues_in_order ON roundel.run_queues (queue, position);
CREATE INDEX run_queues_due ON roundel.run_queues (position) WHERE state = 'due';

-- The starts that count towards a workspace's `active_runs`, until the index of runs has them.
CREATE TABLE roundel.run_reservations (
    run        text COLLATE "C" PRIMARY KEY,
    workspace  text COLLATE "C" NOT NULL,
    token      text NOT NULL,        -- Of the lease under which the run is to begin.
    expires_at timestamptz NOT NULL  -- By then, its first commit has gone through or never will.
);

-- Whether the workspace has fewer than `most` active runs. If so, this one counts from now on.
CREATE FUNCTION roundel.reserve_run(space text, id text, lease text, most integer) RETURNS boolean LANGUAGE plpgsql
-- Planned each time, since a plan that was made for empty tables would read all of a workspace's runs.
SET plan_cache_mode = force_custom_plan SET jit = off AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1919907182, hashtext(space));
    DELETE FROM roundel.run_reservations it
    WHERE workspace = space AND (
        EXISTS (SELECT FROM roundel.runs r WHERE r.id = it.run)
        OR (NOT EXISTS (SELECT FROM roundel.events WHERE stream = it.run)
            AND (expires_at < clock_timestamp() OR token NOT IN (SELECT token FROM roundel.leases))));
    IF (SELECT count(*) FROM (
            SELECT r.id FROM roundel.runs r WHERE status = 'running' AND workspace = space
            UNION SELECT run FROM roundel.run_queues
                  WHERE state = 'due' AND (SELECT workspace FROM roundel.runs r WHERE r.id = run) = space
            UNION SELECT run FROM roundel.run_reservations WHERE workspace = space
        ) active (run) WHERE run <> reserve_run.id) >= most THEN
        RETURN false;
    END IF;
    INSERT INTO roundel.run_reservations VALUES (id, space, lease, clock_timestamp() + interval '2 minutes')
    ON CONFLICT (run) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at;
    RETURN true;
END $$;
