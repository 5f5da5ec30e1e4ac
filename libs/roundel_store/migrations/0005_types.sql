-- For reading a workspace's events of some types. The four that make up most of a log are left out, so appends pay little.
CREATE INDEX events_by_type ON roundel.events (workspace, type, (position >> 7))
WHERE type NOT IN ('model.requested', 'model.completed', 'tool.requested', 'tool.completed');
