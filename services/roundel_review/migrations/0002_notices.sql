-- What each channel has been told of each pending review. It is no projection: rebuilding the inbox tells nobody again.
CREATE TABLE roundel.notices (
    review   text COLLATE "C" NOT NULL,
    channel  text COLLATE "C" NOT NULL,
    due_at   timestamptz,                          -- Of the first notice or the next reminder. Null if none is to come.
    sent     integer NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0,           -- In a row.
    free_at  timestamptz NOT NULL DEFAULT now(),   -- When the attempt under way, or the backoff, runs out.
    PRIMARY KEY (review, channel)
);
CREATE INDEX notices_due ON roundel.notices (channel, due_at) WHERE due_at IS NOT NULL;
