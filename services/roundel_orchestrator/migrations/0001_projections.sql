-- Every version of every definition. A deletion is a version with no definition.
CREATE TABLE roundel.definitions (
    workspace  text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    seq        integer NOT NULL,
    version    integer,
    definition bytea,
    stored_at  timestamptz NOT NULL,
    stored_by  text NOT NULL,
    PRIMARY KEY (workspace, name, seq)
);

-- Where each run stands. It holds no input or output.
CREATE TABLE roundel.runs (
    id        text COLLATE "C" PRIMARY KEY,
    workspace text COLLATE "C" NOT NULL,
    position  bigint NOT NULL,
    shard     smallint NOT NULL,
    target    text COLLATE "C" NOT NULL,
    status    text COLLATE "C" NOT NULL,
    wake_at   timestamptz,
    progress  bytea NOT NULL,
    thread    text COLLATE "C",
    parent    text COLLATE "C",  -- The run that it was forked from, or whose event triggered it.
    kept_from timestamptz        -- When it ended. Null before that, and once it is to be erased.
);
CREATE INDEX runs_newest ON roundel.runs (workspace, position);
CREATE INDEX runs_by_status ON roundel.runs (status, workspace, position);
CREATE INDEX runs_by_target ON roundel.runs (workspace, target, position);
CREATE INDEX runs_by_thread ON roundel.runs (workspace, thread, position) WHERE thread IS NOT NULL;
CREATE INDEX runs_with_timers ON roundel.runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_by_parent ON roundel.runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_age ON roundel.runs (kept_from) WHERE kept_from IS NOT NULL;

-- What each run has used of each model on each day. It outlasts the run's erasure.
CREATE TABLE roundel.usage (
    cost_usd      float8 NOT NULL,
    input_tokens  bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    calls         integer NOT NULL,
    unpriced      integer NOT NULL,
    day           date NOT NULL,
    run           text COLLATE "C" NOT NULL,
    model         text COLLATE "C" NOT NULL,
    workspace     text COLLATE "C" NOT NULL,
    PRIMARY KEY (run, model, day)
);
CREATE INDEX usage_by_day ON roundel.usage (workspace, day);

-- What each plugin provides to a workspace.
CREATE TABLE roundel.provisions (
    workspace text COLLATE "C" NOT NULL,
    plugin    text COLLATE "C" NOT NULL,
    provision bytea NOT NULL,
    PRIMARY KEY (workspace, plugin)
);
