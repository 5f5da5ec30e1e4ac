-- For each model with limits: which processes hold its slots and wait for them, and what its last minute has used.
CREATE TABLE roundel.model_shares (
    model  text COLLATE "C" PRIMARY KEY,
    shares bytea NOT NULL
);
