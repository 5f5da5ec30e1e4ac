-- A projection: what each run is found by. It begins empty, and so takes in the runs of earlier releases too.
CREATE TABLE roundel.run_search (
    id         text COLLATE "C" PRIMARY KEY,
    workspace  text COLLATE "C" NOT NULL,
    position   bigint NOT NULL,
    created_at timestamptz NOT NULL,
    retry_of   text COLLATE "C",
    error      text COLLATE "C",   -- Its code.
    terms      bigint[] NOT NULL,  -- Hashes of its words, metadata, starter, target, thread, code and ending.
    erased     boolean NOT NULL DEFAULT false
);
CREATE INDEX run_search_newest ON roundel.run_search (workspace, created_at, position);
-- Every search reads the list of pending entries, so it is kept short.
CREATE INDEX run_search_by_term ON roundel.run_search USING gin (terms) WITH (gin_pending_list_limit = 256);
CREATE INDEX run_search_by_error ON roundel.run_search (workspace, error) WHERE error IS NOT NULL;
CREATE INDEX run_search_retries ON roundel.run_search (retry_of) WHERE retry_of IS NOT NULL;

CREATE INDEX runs_by_short_id ON roundel.runs (right(id, 8));
CREATE INDEX runs_in_threads ON roundel.runs (workspace, position) WHERE thread IS NOT NULL;
