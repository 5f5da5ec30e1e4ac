-- For requests that come with no idempotency key: the latest run that each has started, so that a retry finds it.
CREATE TABLE roundel.protocol_requests (
    digest   bytea PRIMARY KEY,               -- Of the caller and the request.
    key      text NOT NULL,                   -- The idempotency key of that run.
    run      text COLLATE "C",                -- Null until it is known to have started.
    answered boolean NOT NULL DEFAULT false,  -- Its ending was sent to a client.
    follows  text[] NOT NULL DEFAULT '{}',    -- The request's earlier runs that the write gate must know of.
    used_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX protocol_requests_by_run ON roundel.protocol_requests (run);
CREATE INDEX protocol_requests_by_use ON roundel.protocol_requests (used_at);
