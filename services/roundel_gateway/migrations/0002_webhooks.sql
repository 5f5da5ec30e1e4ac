-- No projection: the secret and the URL are in no event.
CREATE TABLE roundel.webhooks (
    id         text COLLATE "C" PRIMARY KEY,
    nth        bigint GENERATED ALWAYS AS IDENTITY,
    workspace  text COLLATE "C" NOT NULL,
    url        text NOT NULL,
    types      text[] NOT NULL,
    secret     text NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    reached    bigint NOT NULL,                      -- All that it wants up to this position is delivered.
    attempts   bigint NOT NULL DEFAULT 0,            -- Ever.
    failures   integer NOT NULL DEFAULT 0,           -- In a row.
    turn       uuid,                                 -- Of the one sender that may move it on.
    free_at    timestamptz NOT NULL DEFAULT now()    -- When that turn runs out, or else when the backoff does.
);
CREATE INDEX webhooks_by_workspace ON roundel.webhooks (workspace, nth);

-- It holds no data of any event, so erasing a run leaves nothing here.
CREATE TABLE roundel.webhook_deliveries (
    webhook     text COLLATE "C" NOT NULL REFERENCES roundel.webhooks ON DELETE CASCADE,
    nth         bigint NOT NULL,
    event       text NOT NULL,
    type        text NOT NULL,
    position    bigint NOT NULL,
    attempt     integer NOT NULL,
    at          timestamptz NOT NULL,
    duration_ms integer NOT NULL,
    status      smallint,
    error       text,
    PRIMARY KEY (webhook, nth)
);
