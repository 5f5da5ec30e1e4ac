-- How often the graph has asked its model for each workspace, on the last day in UTC on which it did.
CREATE TABLE roundel.graph_calls (
    workspace text COLLATE "C" PRIMARY KEY,
    day       date NOT NULL,
    calls     bigint NOT NULL
);
