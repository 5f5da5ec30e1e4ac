-- The principal that each subject of the identity provider was given when it first came. It is in no event.
CREATE TABLE roundel.people (
    issuer    text COLLATE "C" NOT NULL,
    subject   text COLLATE "C" NOT NULL,
    principal text NOT NULL,
    person    bytea NOT NULL UNIQUE,   -- A digest that is the same for every spelling of the principal.
    PRIMARY KEY (issuer, subject)
);

CREATE TABLE roundel.person_sessions (
    sha256     bytea PRIMARY KEY,
    principal  text COLLATE "C" NOT NULL,
    identity   bytea NOT NULL,         -- As the provider gave it at `checked_at`.
    tokens     bytea NOT NULL,         -- The provider's, encrypted under the session's secret.
    checked_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    turn_until timestamptz             -- Set while a gateway is asking the provider.
);
CREATE INDEX person_sessions_by_principal ON roundel.person_sessions (principal, expires_at);
CREATE INDEX person_sessions_by_expiry ON roundel.person_sessions (expires_at);
