-- For requests that come with no idempotency key: the latest run that each has started, so that a retry finds it.
CREATE TABLE roundel.protocol_requests (
    digest   bytea PRIMARY KEY,               -- Of the caller and the request.
    key      text NOT NULL,                   -- The idempotency key of that run.
    run      text COLLATE "C",                -- Null until it is known to have started.
    answered boolean NOT NULL DEFAULT false,  -- Its ending was sent to a client.
    call     text NOT NULL DEFAULT '',        -- Over MCP: the latest call that asked, unless it was cancelled.
    follows  text[] NOT NULL DEFAULT '{}',    -- The request's earlier runs that the write gate must know of.
    used_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX protocol_requests_by_run ON roundel.protocol_requests (run);
CREATE INDEX protocol_requests_by_use ON roundel.protocol_requests (used_at);
CREATE INDEX protocol_requests_by_call ON roundel.protocol_requests (call) WHERE call <> '';

-- The runs that have stored a client's conversation up to a point.
CREATE TABLE roundel.protocol_conversations (
    digest  bytea NOT NULL,  -- Of the caller and the last few messages.
    run     text COLLATE "C" NOT NULL,
    used_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (digest, run)
);
CREATE INDEX protocol_conversations_by_run ON roundel.protocol_conversations (run);
CREATE INDEX protocol_conversations_by_use ON roundel.protocol_conversations (used_at);

-- The keys that have been used over MCP or A2A.
CREATE TABLE roundel.model_keys (
    key   text PRIMARY KEY,
    since timestamptz NOT NULL DEFAULT now()
);
