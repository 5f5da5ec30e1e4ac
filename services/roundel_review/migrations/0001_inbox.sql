-- Every review, as its run's stream and its own have left it.
CREATE TABLE roundel.reviews (
    id         text COLLATE "C" PRIMARY KEY,
    workspace  text COLLATE "C" NOT NULL,
    run        text COLLATE "C" NOT NULL,
    position   bigint NOT NULL,
    status     text COLLATE "C" NOT NULL,
    expires_at timestamptz,
    unsent     boolean NOT NULL,  -- It is settled here, and its run has yet to record an end to it.
    review     bytea NOT NULL
);
CREATE INDEX reviews_oldest ON roundel.reviews (workspace, position);
CREATE INDEX reviews_by_status ON roundel.reviews (workspace, status, position);
CREATE INDEX reviews_by_run ON roundel.reviews (run);
CREATE INDEX reviews_expiring ON roundel.reviews (expires_at) WHERE status = 'pending' AND expires_at IS NOT NULL;
CREATE INDEX reviews_unsent ON roundel.reviews (position) WHERE unsent;
CREATE INDEX reviews_pending ON roundel.reviews (position) WHERE status = 'pending';
