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

-- One row for each resource that a call holds now.
CREATE TABLE roundel.resources (
    key         bytea PRIMARY KEY,              -- The digest of its name.
    token       text NOT NULL,
    alive_until timestamptz NOT NULL,           -- Its worker keeps moving this on.
    wanted      boolean NOT NULL DEFAULT false  -- A call on another worker waits for it.
);

-- The tools that each MCP server last listed, so that a worker that starts while it is down still offers them.
CREATE TABLE roundel.mcp_listings (
    server  text COLLATE "C" PRIMARY KEY,
    listing bytea NOT NULL
);

-- The tools that each pool last served, so that runs can be started with them while it has no worker.
CREATE TABLE roundel.pool_listings (
    pool    text COLLATE "C" PRIMARY KEY,
    listing bytea NOT NULL
);
