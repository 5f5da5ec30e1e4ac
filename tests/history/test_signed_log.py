"""The signed log, against somebody who can write to the database. Each forgery is taken back afterwards."""

import json
from base64 import b64encode
from contextlib import contextmanager
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from roundel.audit import verify_log
from roundel_cli.commands.log import CHECKPOINTS, LATEST_CHECKPOINT
from roundel_contracts.checkpoints import Proof, SignedHead
from roundel_contracts.records import Record
from roundel_formats import exports
from roundel_formats.checkpoints import merkle_tree, proof_flaw, sign_checkpoint
from roundel_service.settings import BadSettings, Settings
from tests.support.deployment import call, team

PRIVATE = b64encode(bytes(range(32))).decode()
PUBLIC = b64encode(Ed25519PrivateKey.from_private_bytes(bytes(range(32))).public_key().public_bytes_raw()).decode()
OTHER = b64encode(Ed25519PrivateKey.generate().public_key().public_bytes_raw()).decode()
TABLES = ("events", "checkpoints", "signed_heads")


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module("dev", environment={"ROUNDEL_SIGNING_KEY": f"{PRIVATE}\n"})


@pytest.fixture(scope="module")
def run(roundel):
    """A run that has a blob, and is signed along with others, before the log's end."""
    runs = [roundel.run(team(call("echo", value=4999), call("filler", size=70_000))) for _ in range(3)]
    checkpoint(roundel)
    roundel.run(team(call("echo")))
    return runs[1]


def checkpoint(roundel):
    return roundel.client.send(LATEST_CHECKPOINT)


def flaws(roundel, kept=None, keys=(PUBLIC,)):
    return verify_log(roundel.client.pages(CHECKPOINTS), keys, kept).flaws


def reason(content, keys=(PUBLIC,)):
    return exports.read(content, None, keys).verification.reason


@contextmanager
def forging(roundel):
    kept = checkpoint(roundel)
    for table in TABLES:
        roundel.sql(f"CREATE TABLE public.{table} AS SELECT * FROM roundel.{table}")
    try:
        yield kept
    finally:
        empty = [f"DELETE FROM roundel.{table};" for table in TABLES]
        fill = [
            f"INSERT INTO roundel.{table} SELECT * FROM public.{table}; DROP TABLE public.{table};" for table in TABLES
        ]
        roundel.sql(f"DO $$ BEGIN {' '.join(empty + fill)} END $$")


def rewrite(roundel, run):
    """A whole new chain, in which 4999 is 9."""
    head = bytes(32)
    for row in roundel.sql("SELECT * FROM roundel.records WHERE stream = $1 ORDER BY seq", run.id):
        record = Record(*row[:-2])
        record.payload = record.payload.replace(b'"value":4999', b'"value":9')
        record.digest = sha256(record.salt + record.payload).digest()
        head = record.link(head)
        update = "UPDATE roundel.events SET payload = $2, digest = '', hash = $3 WHERE position = $1"
        roundel.sql(update, record.position, record.payload, head)


@pytest.mark.long
def test_an_auditor_verifies_the_log_and_an_export_with_the_public_key_alone(roundel, run):
    kept = roundel.cli("log", "checkpoint").stdout
    assert json.loads(kept)["public_key"] == PUBLIC
    (roundel.project / "kept.json").write_text(kept, "utf-16")  # As PowerShell saves it.
    (roundel.project / "run.jsonl").write_bytes(run.export())
    whole = roundel.cli("log", "verify", "--public-key", PUBLIC, "--checkpoint", "kept.json")
    assert (whole.returncode, "streams verify" in whole.stdout) == (0, True), whole.stderr
    assert "Signed by checkpoint" in roundel.cli("runs", "verify", "run.jsonl", "--public-key", PUBLIC).stdout
    assert "another key" in reason(run.export(), [OTHER]) and "another key" in flaws(roundel, keys=[OTHER])[0]
    assert b"value" not in roundel.http.get("/v1/checkpoints").content


def test_a_run_that_waits_or_was_erased_verifies(roundel):
    waiting = roundel.run(team({"review": "Go on?"}))
    assert reason(waiting.export()) is None
    waiting.cancel().wait(30).erase()
    assert (reason(waiting.export()), flaws(roundel)) == (None, ())


def test_a_rewritten_chain_is_found(roundel, run):
    with forging(roundel):
        rewrite(roundel, run)
        assert "rewritten" in run.verify().reason and "rewritten" in reason(run.export())
        assert [f"{run.id} was rewritten" in each for each in flaws(roundel)] == [True]
        header, _, events = run.export().partition(b"\n")
        unsigned = json.dumps({key: it for key, it in json.loads(header).items() if key != "proof"}).encode()
        assert reason(unsigned + b"\n" + events, None) is None  # The chain alone is sound.
        assert "No checkpoint has signed" in reason(unsigned + b"\n" + events)


@pytest.mark.parametrize(
    ("forgery", "found"),
    [
        ("DELETE FROM roundel.events WHERE stream = $1 AND seq > 5", "was cut"),
        ("DELETE FROM roundel.events WHERE stream = $1", "was deleted"),
        ("UPDATE roundel.events SET actor = 'eve' WHERE stream = $1 AND seq = 1", "was rewritten"),
        (
            "UPDATE roundel.events SET payload = 'x' WHERE stream = $1 AND payload IS NULL",
            "was rewritten",
        ),
        (
            "UPDATE roundel.events SET digest = sha256(salt || payload), payload = NULL WHERE stream = $1 AND seq = 1",
            "is gone",
        ),
    ],
)
def test_a_cut_a_deletion_or_an_edit_is_found_with_its_run(roundel, run, forgery, found):
    with forging(roundel):
        roundel.sql(forgery, run.id)
        assert [f"{run.id} {found}" in each for each in flaws(roundel)] == [True]
        assert found == "was deleted" or reason(run.export())


def test_to_delete_what_was_signed_of_a_run_hides_nothing(roundel, run):
    with forging(roundel):
        for table in ("events", "signed_heads"):
            roundel.sql(f"DELETE FROM roundel.{table} WHERE stream = $1", run.id)
        assert "signed other streams" in flaws(roundel)[0]


def test_checkpoints_that_were_signed_anew_do_not_pass_through_the_kept_one(roundel, run):
    with forging(roundel) as kept:
        rewrite(roundel, run)
        roundel.sql("DELETE FROM roundel.checkpoints")
        assert flaws(roundel) == ()
        assert flaws(roundel, kept) == (
            f"The log no longer has checkpoint {kept.number}: it was cut short, or written anew.",
        )


def test_a_missing_or_edited_checkpoint_is_found(roundel, run):
    with forging(roundel):
        roundel.sql("DELETE FROM roundel.checkpoints WHERE number = 1")
        assert "The checkpoint before 2" in flaws(roundel)[0]
    kept = checkpoint(roundel)
    assert "signature does not fit" in flaws(roundel, kept.model_copy(update={"position": 1}))[0]


@pytest.mark.parametrize("count", range(1, 10))
def test_a_proof_holds_for_its_own_head_alone(count):
    heads = [SignedHead(stream=f"s{nth}", seq=1, hash=f"{nth:064x}") for nth in range(count)]
    about = {"number": 1, "time": "2027-01-01T00:00:00Z", "after": 0, "position": count, "previous": "0" * 64}
    made = sign_checkpoint(PRIVATE, **about, root=merkle_tree(heads)[0])
    for head in heads:
        proof = Proof(checkpoint=made, signed=head, path=merkle_tree(heads, head.stream)[1])
        assert proof_flaw(proof, head.stream, [PUBLIC]) is None and proof_flaw(proof, "other", [PUBLIC])
        assert proof_flaw(
            proof.model_copy(update={"signed": head.model_copy(update={"seq": 2})}), head.stream, [PUBLIC]
        )


def test_a_key_of_the_wrong_length_is_refused_and_not_shown(monkeypatch):
    monkeypatch.setenv("ROUNDEL_SIGNING_KEY", "too-short")
    with pytest.raises(BadSettings, match=r"ROUNDEL_SIGNING_KEY.*32 bytes") as refused:
        Settings.load()
    assert "too-short" not in str(refused.value)


@pytest.mark.parametrize("erased", [True, False])
def test_votes_that_were_blanked_are_found_unless_their_run_was_erased(roundel, erased):
    asked = roundel.run(team({"review": "Go on?"}))
    (review,) = roundel.pending(asked)
    asked.handle(lambda review: "approve")
    if erased:
        asked.erase()
    with forging(roundel):
        blank = "digest = sha256(salt || payload), payload = NULL WHERE stream = $1 AND payload IS NOT NULL"
        roundel.sql(f"UPDATE roundel.events SET {blank}", review.id)
        assert [review.id in each for each in flaws(roundel)] == ([] if erased else [True])


def test_a_plan_that_was_blanked_is_found_unless_its_own_run_was_erased(roundel):
    erased, blanked = (roundel.client.plans.create("Find vulnerabilities", rules=True) for _ in range(2))
    run = roundel.client.plans.accept(erased.id)
    run.cancel()
    run.wait(30).erase()
    assert roundel.sql("SELECT FROM roundel.events WHERE stream = $1 AND payload IS NOT NULL", erased.id) == []
    with forging(roundel):
        blank = "digest = coalesce(nullif(digest, ''), sha256(salt || payload)), payload = NULL WHERE stream = $1"
        roundel.sql(f"UPDATE roundel.events SET {blank}", blanked.id)
        assert flaws(roundel) == (f"The data of {blanked.id} is gone, and no erasure is on record.",)
