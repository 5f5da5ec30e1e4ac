-- A batch's filter is not kept: it may hold the very words that the batch is to erase.
CREATE TABLE roundel.batches (
    position   bigint GENERATED ALWAYS AS IDENTITY,
    id         text COLLATE "C" PRIMARY KEY,
    workspace  text COLLATE "C" NOT NULL,
    digest     text NOT NULL,         -- Of its request, if that had an idempotency key.
    action     text NOT NULL,
    caller     bytea NOT NULL,
    retry      bytea NOT NULL,
    per_second float8 NOT NULL,
    epoch      bigint NOT NULL,
    status     text NOT NULL DEFAULT 'running',
    next_at    timestamptz NOT NULL DEFAULT now(),  -- When its rate lets it take more runs.
    created_at timestamptz NOT NULL DEFAULT now(),
    ended_at   timestamptz
);
CREATE INDEX batches_newest ON roundel.batches (workspace, position);
CREATE INDEX batches_running ON roundel.batches (next_at) WHERE status = 'running';

CREATE TABLE roundel.batch_runs (
    batch    text COLLATE "C" NOT NULL REFERENCES roundel.batches ON DELETE CASCADE,
    nth      integer NOT NULL,
    run      text COLLATE "C" NOT NULL,
    phase    smallint NOT NULL,                         -- It is taken only when all of earlier phases have an outcome.
    due_at   timestamptz NOT NULL DEFAULT '-infinity',  -- When it is taken again, if it has no outcome by then.
    outcome  text,
    failure  bytea,
    PRIMARY KEY (batch, nth)
);
CREATE INDEX batch_runs_left ON roundel.batch_runs (batch, phase, nth) WHERE outcome IS NULL;
