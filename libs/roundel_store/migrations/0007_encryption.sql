-- The keys that rows may be encrypted with. A process that lacks one of them stops.
CREATE TABLE roundel.encryption_keys (
    id      bytea PRIMARY KEY,     -- A hash of the key.
    used_at timestamptz NOT NULL   -- When a process last said that it writes with the key.
);

-- One row, encrypted if anything is: the key of the hashes that data is looked up by. It stays the same when the others rotate.
CREATE TABLE roundel.hash_key (
    single  boolean PRIMARY KEY DEFAULT true CHECK (single),
    content bytea NOT NULL
);

-- Erasure finds a parcel by the streams that it names, since Postgres may not be able to read it.
ALTER TABLE roundel.parcels ADD streams text[];

-- An encrypted event has its digest stored, as a blob's and an erased one's is.
CREATE OR REPLACE VIEW roundel.records AS
SELECT position, workspace, stream, seq, type, version, time, step, actor,
       coalesce('00-' || encode(substr(trace, 1, 16), 'hex') || '-' || encode(substr(trace, 17, 8), 'hex')
                || '-' || encode(substr(trace, 25), 'hex'), '') AS traceparent,
       salt, coalesce(nullif(digest, ''), sha256(salt || payload), '') AS digest, hash,
       coalesce(payload, roundel.blob(digest)) AS payload, size, payload AS inline
FROM roundel.events e;
