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
    UNIQUE (workspace, name)
);
CREATE INDEX schedules_due ON roundel.schedules (due_at);
CREATE INDEX schedules_queued ON roundel.schedules (behind) WHERE behind IS NOT NULL;
