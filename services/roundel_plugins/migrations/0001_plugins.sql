-- Where each plugin stands in each workspace. `provided` is the last `seq` that the orchestrator has acknowledged.
CREATE TABLE roundel.installations (
    workspace    text COLLATE "C" NOT NULL,
    plugin       text COLLATE "C" NOT NULL,
    seq          integer NOT NULL,
    digest       text,
    installation bytea NOT NULL,
    provided     integer NOT NULL DEFAULT 0,
    PRIMARY KEY (workspace, plugin)
);
CREATE INDEX installations_unprovided ON roundel.installations (workspace) WHERE provided < seq;

-- The code of installed plugins.
CREATE TABLE roundel.plugin_code (
    workspace text COLLATE "C" NOT NULL,
    digest    text COLLATE "C" NOT NULL,
    kept_at   timestamptz NOT NULL,
    archive   bytea NOT NULL,
    PRIMARY KEY (workspace, digest)
);

-- What plugins store. `since` is the `seq` of the installation, so that a later one starts with nothing.
CREATE TABLE roundel.plugin_values (
    workspace text COLLATE "C" NOT NULL,
    plugin    text COLLATE "C" NOT NULL,
    since     integer NOT NULL,
    key       text COLLATE "C" NOT NULL,
    value     bytea NOT NULL,
    run       text COLLATE "C" NOT NULL,
    PRIMARY KEY (workspace, plugin, since, key)
);
CREATE INDEX plugin_values_by_run ON roundel.plugin_values (run);

-- The bundles that were imported into each workspace's marketplace.
CREATE TABLE roundel.bundles (
    workspace text COLLATE "C" NOT NULL,
    id        text COLLATE "C" NOT NULL,
    bundle    bytea NOT NULL,
    archive   bytea NOT NULL,
    PRIMARY KEY (workspace, id)
);

-- The run in which a plugin last wrote each of its documents for the graph, for when that run is erased.
CREATE TABLE roundel.plugin_documents (
    workspace  text COLLATE "C" NOT NULL,
    collection text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    run        text COLLATE "C" NOT NULL,
    PRIMARY KEY (workspace, collection, id)
);
CREATE INDEX plugin_documents_by_run ON roundel.plugin_documents (run);
