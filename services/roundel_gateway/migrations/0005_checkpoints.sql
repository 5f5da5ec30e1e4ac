-- Signed checkpoints of the log. They are no projection: only the key could make them again, and auditors hold copies.
CREATE TABLE roundel.checkpoints (
    number     bigint PRIMARY KEY,
    checkpoint bytea NOT NULL
);

-- The leaves of each checkpoint's Merkle tree. They hold no data, so erasing a run leaves them.
CREATE TABLE roundel.signed_heads (
    checkpoint bigint NOT NULL REFERENCES roundel.checkpoints ON DELETE CASCADE,
    seq        integer NOT NULL,
    stream     text COLLATE "C" NOT NULL,
    hash       bytea NOT NULL
);
CREATE INDEX signed_heads_by_checkpoint ON roundel.signed_heads (checkpoint);
CREATE INDEX signed_heads_by_stream ON roundel.signed_heads (stream, seq);
