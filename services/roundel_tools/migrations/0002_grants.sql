-- Every grant, as the log has left it.
CREATE TABLE roundel.grants (
    id         text COLLATE "C" PRIMARY KEY,
    workspace  text COLLATE "C" NOT NULL,
    position   bigint NOT NULL,
    tool       text COLLATE "C" NOT NULL,
    scope      text NOT NULL,
    run        text COLLATE "C" NOT NULL,
    review     text NOT NULL,
    rules      text[] NOT NULL,
    granted_by text NOT NULL,
    person     text NOT NULL,  -- The same, as names are compared.
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    revoked_at timestamptz,
    confirmed  boolean NOT NULL DEFAULT false  -- The run took the approval that made it. Until then it is nothing.
);
CREATE INDEX grants_oldest ON roundel.grants (workspace, position);
CREATE INDEX grants_in_force ON roundel.grants (workspace, tool, expires_at) WHERE revoked_at IS NULL;
