-- These tables are the truth about documents: the log has only ids and digests, so that deleting is real.
-- Users' text is kept as UTF-8 in bytea, since `text` cannot hold NUL.

CREATE TABLE roundel.collections (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    workspace  text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    stream     text COLLATE "C" NOT NULL,        -- Where its events go. Random, so it also names its vectors.
    language   text NOT NULL,
    embedder   text,
    dimensions integer,
    store      text,
    documents  bigint NOT NULL DEFAULT 0,
    unembedded bigint NOT NULL DEFAULT 0,        -- Documents that went in while there was no embedder.
    chunks     bigint NOT NULL DEFAULT 0,
    terms      bigint NOT NULL DEFAULT 0,        -- The sum of the chunks' lengths, for BM25.
    numbered   bigint NOT NULL DEFAULT 0,        -- The last number given to a chunk. None is given twice.
    changes    integer NOT NULL DEFAULT 0,       -- The `seq` of its last event.
    dropped    boolean NOT NULL DEFAULT false,   -- It is deleted, and its rows are on their way out.
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX collections_by_name ON roundel.collections (workspace, name) WHERE NOT dropped;

-- A document that is replaced is deleted and inserted, so a row never changes.
CREATE TABLE roundel.documents (
    serial      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    collection  bigint NOT NULL REFERENCES roundel.collections,
    id          text COLLATE "C" NOT NULL,
    number      bigint NOT NULL,                 -- Of its first chunk. The others follow on.
    chunks      integer NOT NULL,
    terms       bigint NOT NULL,
    embedded    boolean NOT NULL,
    digest      text NOT NULL,
    title       bytea NOT NULL,
    metadata    bytea NOT NULL,
    facets      jsonb NOT NULL,                  -- The metadata as filters see it.
    ingested_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (collection, id)
);
CREATE INDEX documents_by_facets ON roundel.documents USING gin (facets jsonb_path_ops);

CREATE TABLE roundel.chunks (
    collection bigint NOT NULL,
    number     bigint NOT NULL,
    document   bigint NOT NULL REFERENCES roundel.documents ON DELETE CASCADE,
    place      bytea NOT NULL,
    text       bytea NOT NULL,
    terms      text NOT NULL,                    -- Under which it is posted, with spaces between.
    PRIMARY KEY (collection, number)
);
CREATE INDEX chunks_by_document ON roundel.chunks (document);

-- The inverted index. A row lists which of 512 neighbouring chunks have a term, in 8 bytes each: the chunk's number,
-- the term's count and the chunk's length. A search reads few rows, and a change rewrites small ones.
CREATE TABLE roundel.postings (
    collection bigint NOT NULL,
    block      integer NOT NULL,
    term       text COLLATE "C" NOT NULL,
    entries    bytea NOT NULL,
    PRIMARY KEY (collection, term, block)
) WITH (fillfactor = 80);
ALTER TABLE roundel.postings ALTER entries SET STORAGE PLAIN;

-- Documents whose vectors must leave the store: deleted ones at once, and those being written if they never commit.
CREATE TABLE roundel.stray_vectors (
    collection bigint NOT NULL REFERENCES roundel.collections ON DELETE CASCADE,
    number     bigint NOT NULL,
    due        timestamptz NOT NULL,
    PRIMARY KEY (collection, number)
);

-- Events that were committed with their change, and have yet to be appended to the log.
CREATE TABLE roundel.untold_changes (
    collection bigint NOT NULL REFERENCES roundel.collections ON DELETE CASCADE,
    seq        integer NOT NULL,
    type       text NOT NULL,
    actor      text NOT NULL,
    trace      text NOT NULL,
    payload    bytea NOT NULL,
    PRIMARY KEY (collection, seq)
);
