-- Where each schedule stands. A deleted one keeps its row only while a tick of it has no outcome.
CREATE TABLE roundel.schedules (
    stream    text COLLATE "C" PRIMARY KEY,
    workspace text COLLATE "C" NOT NULL,
    name      text COLLATE "C",  -- Null once it is deleted.
    shard     smallint NOT NULL,
    seq       integer NOT NULL,  -- With `hash`, the head of its stream.
    hash      bytea NOT NULL,
    due_at    timestamptz,
    behind    text COLLATE "C",  -- The run that a queued tick waits for.
    last_run  text COLLATE "C",
    standing  bytea NOT NULL,
    version   integer,  -- Of the workflow whose cron trigger it follows.
    UNIQUE (workspace, name)
);
CREATE INDEX schedules_due ON roundel.schedules (due_at);
CREATE INDEX schedules_queued ON roundel.schedules (behind) WHERE behind IS NOT NULL;

-- The cron triggers of stored workflows, each under the stream of the schedule that is to follow it.
CREATE TABLE roundel.cron_triggers (
    stream    text COLLATE "C" PRIMARY KEY,
    workspace text COLLATE "C" NOT NULL,
    shard     smallint NOT NULL,
    version   integer NOT NULL,
    trigger   bytea NOT NULL
);

-- Each version of an event trigger answers for the positions after `since`, up to `until`, where the next took over.
CREATE TABLE roundel.event_triggers (
    stream    text COLLATE "C" NOT NULL,
    workspace text COLLATE "C" NOT NULL,
    shard     smallint NOT NULL,
    since     bigint NOT NULL,
    until     bigint,
    reached   bigint NOT NULL,  -- It only saves work: an event that is read again starts nothing more.
    trigger   bytea NOT NULL,
    PRIMARY KEY (stream, since)
);
