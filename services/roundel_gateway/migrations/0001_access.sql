CREATE TABLE roundel.workspaces (
    id text COLLATE "C" PRIMARY KEY
);

CREATE TABLE roundel.keys (
    id         text COLLATE "C" PRIMARY KEY,
    sha256     text COLLATE "C" NOT NULL UNIQUE,
    position   bigint NOT NULL,
    workspace  text COLLATE "C" NOT NULL,
    principal  text NOT NULL,
    role       text NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    can_delegate boolean NOT NULL,
    revoked_at timestamptz
);
CREATE INDEX keys_by_workspace ON roundel.keys (workspace, position);
