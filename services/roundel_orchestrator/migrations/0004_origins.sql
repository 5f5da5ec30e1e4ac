-- The project file that a version's trigger came from, and whether that trigger was retired when the file went.
ALTER TABLE roundel.definitions ADD COLUMN origin bytea, ADD COLUMN retired boolean NOT NULL DEFAULT false;
