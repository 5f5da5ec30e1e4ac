-- The graph is kept as what each document and run says, and is summed when it is read.
-- So deleting a source takes out exactly what came from it alone, and undoes the merging of names that it caused.

CREATE TABLE roundel.graph_sources (
    number     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    workspace  text COLLATE "C" NOT NULL,
    document   bigint UNIQUE REFERENCES roundel.documents ON DELETE CASCADE,
    collection bigint NOT NULL DEFAULT 0,
    run        text COLLATE "C" UNIQUE,
    -- A run is `open` until it ends. Then a source waits for the `rules`, perhaps for the `model`, and is `done` or
    -- has `failed`. An erased run is `forgotten`, which keeps it from coming back.
    state      text COLLATE "C" NOT NULL,
    due        timestamptz NOT NULL DEFAULT now(),
    tries      integer NOT NULL DEFAULT 0,
    error      text
);
CREATE INDEX graph_sources_waiting ON roundel.graph_sources (state, number) WHERE state IN ('rules', 'model');
CREATE INDEX graph_sources_waiting_runs ON roundel.graph_sources (number) WHERE state = 'rules' AND run IS NOT NULL;

CREATE FUNCTION roundel.add_graph_sources() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO roundel.graph_sources (workspace, document, collection, state)
    SELECT workspace, serial, collection, 'rules' FROM ingested JOIN roundel.collections c ON c.id = collection;
    RETURN NULL;
END $$;
CREATE TRIGGER for_the_graph AFTER INSERT ON roundel.documents REFERENCING NEW TABLE AS ingested
FOR EACH STATEMENT EXECUTE FUNCTION roundel.add_graph_sources();

-- A node's id is a digest of its workspace and its name, so an id alone is scoped.
CREATE TABLE roundel.graph_mentions (
    origin     bigint NOT NULL REFERENCES roundel.graph_sources ON DELETE CASCADE,
    collection bigint NOT NULL,
    workspace  text COLLATE "C" NOT NULL,
    node       text COLLATE "C" NOT NULL,
    type       text COLLATE "C" NOT NULL,
    name       text NOT NULL,
    weight     integer NOT NULL,
    terms      text[] COLLATE "C" NOT NULL
);
CREATE INDEX graph_mentions_by_origin ON roundel.graph_mentions (origin);
CREATE INDEX graph_mentions_by_node ON roundel.graph_mentions (workspace, node);
CREATE INDEX graph_mentions_by_terms ON roundel.graph_mentions USING gin (terms);

-- The relation `=` says that `source` is another name for `target`.
CREATE TABLE roundel.graph_links (
    origin     bigint NOT NULL REFERENCES roundel.graph_sources ON DELETE CASCADE,
    collection bigint NOT NULL,
    source     text COLLATE "C" NOT NULL,
    target     text COLLATE "C" NOT NULL,
    relation   text COLLATE "C" NOT NULL,
    weight     integer NOT NULL
);
CREATE INDEX graph_links_by_origin ON roundel.graph_links (origin);
CREATE INDEX graph_links_out ON roundel.graph_links (source, relation);
CREATE INDEX graph_links_in ON roundel.graph_links (target, relation);

-- These leave out a deleted collection, while its rows are on their way out.
CREATE VIEW roundel.graph_nodes AS SELECT * FROM roundel.graph_mentions
WHERE collection <> ALL (ARRAY(SELECT id FROM roundel.collections WHERE dropped));
CREATE VIEW roundel.graph_edges AS SELECT * FROM roundel.graph_links
WHERE collection <> ALL (ARRAY(SELECT id FROM roundel.collections WHERE dropped));
