-- Workspaces, members and keys are a projection of `workspace.` events.

CREATE TABLE roundel.workspaces (
    id     text COLLATE "C" PRIMARY KEY,
    kind   text NOT NULL DEFAULT 'organization',
    limits bytea
);

CREATE TABLE roundel.members (
    workspace text COLLATE "C" NOT NULL,
    person    bytea NOT NULL,   -- A digest that is the same for every spelling of the principal.
    position  bigint NOT NULL,
    principal text NOT NULL,
    role      text NOT NULL,
    joined_at timestamptz NOT NULL,
    PRIMARY KEY (workspace, person)
);

CREATE TABLE roundel.keys (
    id           text COLLATE "C" PRIMARY KEY,
    sha256       text COLLATE "C" NOT NULL UNIQUE,
    position     bigint NOT NULL,
    workspace    text COLLATE "C" NOT NULL,
    principal    text NOT NULL,
    role         text NOT NULL,   -- As it is now, so that a request needs only this row.
    created_at   timestamptz NOT NULL,
    expires_at   timestamptz,
    can_delegate boolean NOT NULL,
    person       bytea NOT NULL,
    ceiling      text,            -- Of a key that is narrower than its member: the most that its role can become.
    revoked_at   timestamptz
);
CREATE INDEX keys_by_workspace ON roundel.keys (workspace, position);
CREATE INDEX keys_by_person ON roundel.keys (workspace, person);

-- What follows is short-lived, and is in no event.

CREATE TABLE roundel.run_tokens (
    digest     bytea PRIMARY KEY,
    workspace  text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,   -- Empty for the admin key.
    run        text COLLATE "C" NOT NULL,
    principal  text NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX run_tokens_by_key ON roundel.run_tokens (workspace, key, expires_at);

CREATE UNLOGGED TABLE roundel.presence (
    nth        bigint GENERATED ALWAYS AS IDENTITY,
    workspace  text COLLATE "C" NOT NULL,
    principal  text COLLATE "C" NOT NULL,
    run        text COLLATE "C" NOT NULL,
    review     text COLLATE "C",
    since      timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    UNIQUE NULLS NOT DISTINCT (workspace, principal, run, review)
);
