-- The signals that no run has taken. A run takes one by appending `signal.received` under its `claim` as a stream key,
-- so a row whose claim is in roundel.stream_keys is taken, and only waits to be deleted.
CREATE TABLE roundel.signals (
    position  bigint GENERATED ALWAYS AS IDENTITY,
    claim     bytea PRIMARY KEY,
    digest    text NOT NULL,
    id        text COLLATE "C" NOT NULL,
    workspace text COLLATE "C" NOT NULL,
    name      text COLLATE "C" NOT NULL,
    key       text COLLATE "C",
    run       text COLLATE "C",
    data      bytea NOT NULL,
    sent_by   text NOT NULL,
    sent_at   timestamptz NOT NULL,
    holds     text[] NOT NULL DEFAULT '{}'  -- The attachments and redacted values that it names.
);
CREATE INDEX signals_in_order ON roundel.signals (workspace, position);
CREATE INDEX signals_by_key ON roundel.signals (workspace, name, key, position) WHERE run IS NULL;
CREATE INDEX signals_by_run ON roundel.signals (run, name, position) WHERE run IS NOT NULL;

-- A signal holds the attachments that it names for as long as it is kept. The run that takes it holds them before that ends.
CREATE FUNCTION roundel.hold_attachments_of_signal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        PERFORM roundel.release_attachments(ARRAY['signal_' || encode(OLD.claim, 'hex')]);
    ELSE
        INSERT INTO roundel.attachment_holds
        SELECT 'signal_' || encode(NEW.claim, 'hex'), workspace, sha256, NULL FROM roundel.attachments
        WHERE workspace = NEW.workspace AND sha256 = ANY (NEW.holds)
        ORDER BY sha256 FOR KEY SHARE;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER hold_attachments AFTER INSERT ON roundel.signals FOR EACH ROW
WHEN (NEW.holds <> '{}') EXECUTE FUNCTION roundel.hold_attachments_of_signal();
CREATE TRIGGER release_attachments AFTER DELETE ON roundel.signals FOR EACH ROW
WHEN (OLD.holds <> '{}') EXECUTE FUNCTION roundel.hold_attachments_of_signal();

-- A projection: the steps that wait for a signal.
CREATE TABLE roundel.signal_waits (
    run       text COLLATE "C" NOT NULL,
    seq       integer NOT NULL,
    position  bigint NOT NULL,
    shard     smallint NOT NULL,
    workspace text COLLATE "C" NOT NULL,
    name      text COLLATE "C" NOT NULL,
    key       text COLLATE "C",
    PRIMARY KEY (run, seq)
);
CREATE INDEX signal_waits_by_key ON roundel.signal_waits (workspace, name, key, position);
