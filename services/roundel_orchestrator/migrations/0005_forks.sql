-- So that a run's forks are found without reading past all the runs that it has triggered.
-- Rows that an earlier release wrote say false, so whoever looks for forks still checks the log.
ALTER TABLE roundel.runs ADD COLUMN triggered boolean NOT NULL DEFAULT false;
CREATE INDEX runs_that_may_be_forks ON roundel.runs (parent) WHERE parent IS NOT NULL AND NOT triggered;
