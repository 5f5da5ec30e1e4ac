-- The admins who have seen a key's secret, or could have. A vote by the key counts as theirs too.
ALTER TABLE roundel.keys ADD COLUMN issued_by text[] NOT NULL DEFAULT '{}';
