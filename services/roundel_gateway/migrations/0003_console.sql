-- The console's sessions and sign-in links. Neither a key nor a cookie can be got back from a row.
CREATE TABLE roundel.passes (
    sha256     bytea PRIMARY KEY,
    kind       text NOT NULL CHECK (kind IN ('session', 'link')),
    workspace  text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,  -- Its id; empty for the admin key.
    seal       bytea NOT NULL,             -- Ties a pass of the admin key to that key's present value.
    expires_at timestamptz NOT NULL
);
CREATE INDEX passes_by_key ON roundel.passes (key, kind, expires_at);
CREATE INDEX passes_by_expiry ON roundel.passes (expires_at);
