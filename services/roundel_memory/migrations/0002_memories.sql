-- These tables are the truth about memories. The log has none of their content, so that deleting is real.

-- Every change and every snapshot takes the next revision, under its workspace's lock.
CREATE SEQUENCE roundel.memory_revisions;

-- A row is one version of a memory. It is part of each revision from `added` up to, and without, `removed`.
-- So a snapshot is one number, however much it holds. The project's notes are rows of the workspace ''.
CREATE TABLE roundel.memories (
    number     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    added      bigint NOT NULL,
    removed    bigint NOT NULL DEFAULT 9223372036854775807,
    workspace  text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    kind       text COLLATE "C" NOT NULL,
    owner      text COLLATE "C" NOT NULL,    -- The same for every spelling of the name.
    run        text COLLATE "C",
    tags       text[] COLLATE "C" NOT NULL,  -- In one letter case.
    expires_at timestamptz NOT NULL,
    language   text NOT NULL,
    terms      text[] COLLATE "C" NOT NULL,
    memory     bytea NOT NULL,               -- Its JSON, since `text` cannot hold NUL.
    embedder   text,
    vector     bytea                         -- Little-endian 16-bit floats.
);
CREATE UNIQUE INDEX memories_by_id ON roundel.memories (workspace, id, removed);
CREATE INDEX memories_newest ON roundel.memories (workspace, number) WHERE removed = 9223372036854775807;
CREATE INDEX memories_by_run ON roundel.memories (run) WHERE run IS NOT NULL;
CREATE INDEX memories_expiring ON roundel.memories (expires_at) WHERE expires_at < 'infinity';

CREATE VIEW roundel.current_memories AS
SELECT * FROM roundel.memories WHERE removed = 9223372036854775807 AND expires_at > now();

-- An imported snapshot has a negative revision, which no row but its own is part of.
CREATE TABLE roundel.snapshots (
    workspace text COLLATE "C" NOT NULL,
    id        text COLLATE "C" NOT NULL,
    revision  bigint NOT NULL,
    label     text NOT NULL,
    run       text COLLATE "C",
    taken_by  text NOT NULL,
    taken_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace, id)
);
CREATE INDEX snapshots_by_revision ON roundel.snapshots (workspace, revision);

CREATE FUNCTION roundel.memories_at(workspace text, revision bigint) RETURNS SETOF roundel.memories
LANGUAGE sql STABLE AS $$
    SELECT * FROM roundel.memories m WHERE m.workspace = $1 AND added <= $2 AND $2 < removed AND expires_at > now()
$$;

-- What a search may find. Memories of the `personal` kinds are left out unless they are the `reader`'s.
CREATE FUNCTION roundel.recallable(workspace text, kinds text[], tags text[], owner text, reader text, personal text[])
RETURNS SETOF roundel.current_memories LANGUAGE sql STABLE AS $$
    SELECT * FROM roundel.current_memories m
    WHERE m.workspace IN ($1, '') AND ($2 = '{}' OR kind = ANY ($2)) AND m.tags @> $3 AND ($4 IS NULL OR m.owner = $4)
      AND ($5 IS NULL OR m.owner = $5 OR kind <> ALL ($6))
$$;
