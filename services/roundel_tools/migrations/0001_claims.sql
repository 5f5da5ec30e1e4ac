-- One row for each request of a tool that changes something. Executing it, refusing it and revoking it all
-- compete for this row, so the request has one answer. Rows stay, since a copy of a request may come at any time.
CREATE TABLE roundel.claims (
    run         text COLLATE "C" NOT NULL,
    request_seq integer NOT NULL,
    token       text NOT NULL,                   -- Of the attempt that holds the claim.
    alive_until timestamptz NOT NULL,            -- Its worker keeps moving this on. The start-by time is earlier.
    inherited   boolean NOT NULL DEFAULT false,  -- An earlier holder went silent, and may have executed it.
    answer      bytea,
    unknown     boolean NOT NULL DEFAULT false,  -- The answer is "unknown", which a late result may replace.
    PRIMARY KEY (run, request_seq)
);
