-- To list plans by. Each is read from its own stream.
CREATE TABLE roundel.plans (
    id           text COLLATE "C" PRIMARY KEY,
    workspace    text COLLATE "C" NOT NULL,
    position     bigint NOT NULL,
    status       text COLLATE "C" NOT NULL,
    composer_run text COLLATE "C",
    run          text COLLATE "C"
);
CREATE INDEX plans_newest ON roundel.plans (workspace, position);

-- Sums over the finished runs of teams, by strategy and context. Whole numbers, so that a rebuild gives the same.
CREATE TABLE roundel.strategy_outcomes (
    workspace    text COLLATE "C" NOT NULL,
    strategy     text COLLATE "C" NOT NULL,
    task_type    text COLLATE "C" NOT NULL,
    team_size    smallint NOT NULL,
    conditions   boolean NOT NULL,
    nesting      boolean NOT NULL,
    priority     text COLLATE "C" NOT NULL,
    agents       boolean NOT NULL,
    runs         bigint NOT NULL,
    successes    bigint NOT NULL,
    milliseconds bigint NOT NULL,   -- These two are of the runs that succeeded: failing early is not being quick.
    micro_usd    numeric NOT NULL,
    PRIMARY KEY (workspace, strategy, task_type, team_size, conditions, nesting, priority, agents)
);

-- One row for each distinct team. From `run` on it is null until the team has worked, and once that run is erased.
CREATE TABLE roundel.saved_teams (
    workspace    text COLLATE "C" NOT NULL,
    id           text COLLATE "C" NOT NULL,
    uses         bigint NOT NULL,
    successes    bigint NOT NULL,
    rated        bigint NOT NULL,   -- The runs that had a quality,
    quality      bigint NOT NULL,   -- and its sum, in thousandths.
    last_used_at timestamptz NOT NULL,
    run          text COLLATE "C",
    outline      bytea,
    words        tsvector,
    definitions  bytea,
    task_type    text COLLATE "C",
    PRIMARY KEY (workspace, id)
);
