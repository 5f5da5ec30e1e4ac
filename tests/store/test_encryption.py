"""Encryption at rest, as a reader of `pg_dump` finds it."""

import json
import subprocess
from base64 import b64encode

import pytest

from roundel import File
from roundel_store import encryption
from tests.support.deployment import ROUNDEL, agent, call, script, team
from tests.support.waiting import until

OLD, NEW = (b64encode(bytes([each]) * 32).decode() for each in (1, 2))
MARKER = "zq7marker"
CONFIGURATION = {
    "http": {"allow": ["127.0.0.1:9"]},
    "models": {"default": script([call("send_email", to=MARKER)], f"Sent to {MARKER}.")},
}


@pytest.fixture(autouse=True)
def no_keys_afterwards():
    yield
    encryption.use([])


def tables_with_the_marker(roundel, postgres):
    dump = subprocess.check_output([postgres.bin / "pg_dump", "--data-only", roundel.database_url], text=True)
    found = (part for part in dump.split("\nCOPY ") if MARKER in part or MARKER.encode().hex() in part)
    return {part.split()[0].removeprefix("roundel.") for part in found}


def fill(roundel, name):
    """A little of all that is stored. Gives a run that has ended, and one that waits with a large input."""
    client, note = roundel.client, roundel.folder / "note.txt"
    note.write_text(f"{MARKER} {name}")
    client.definitions.apply([agent("default", name=name, prompt=f"Write to {MARKER}."), team({"agent": name})])
    done = client.runs.start("team", {"text": MARKER, "file": File(note)}, metadata={"who": MARKER})
    done.handle(lambda review: "approve")
    client.webhooks.create(f"http://127.0.0.1:9/{MARKER}", ["trigger.failed"])  # No such event comes.
    client.signals.send("paid", {"by": MARKER}, key=name)
    client.schedules.create(name, name, MARKER, cron="0 0 29 2 *")
    large = [f"{MARKER} {name} {nth}" for nth in range(20_000)]
    members = {"review": MARKER}, {"wait": "paid", "key": name}, call("echo", value="${input}")
    waiting = roundel.run(team(*members), large)
    until(lambda: list(client.saved_teams.search()))
    return done, waiting, large


def check(roundel, done, waiting, large):
    client = roundel.client
    run = client.runs.get(done.id)
    assert (run.output, client.download(run.input["file"]["url"])[: len(MARKER)]) == (
        f"Sent to {MARKER}.",
        MARKER.encode(),
    )
    assert done.id in [each.id for each in client.runs.list(q=MARKER, metadata={"who": MARKER})]
    assert MARKER in json.dumps([frame.input for frame in run.timeline()])
    client.runs.get(waiting.id).handle(lambda review: "approve" if review.message == MARKER else "abort")
    assert client.runs.get(waiting.id).result() == large
    assert [client.runs.get(each.id).verify().valid for each in (done, waiting)] == [True, True]
    assert {each.input for each in client.schedules.list()} == {MARKER}


def command(roundel, keys, *arguments):
    environment = roundel.environment | {"ROUNDEL_ENCRYPTION_KEYS": keys, "ROUNDEL_LISTEN": "127.0.0.1:0"}
    return subprocess.run([*ROUNDEL, *arguments], env=environment, capture_output=True, text=True, timeout=90)


def restart(roundel, keys):
    for process in roundel.processes:
        process.environment |= {"ROUNDEL_ENCRYPTION_KEYS": keys}
    roundel.restart()


def test_no_table_holds_what_a_run_said_and_all_reads_as_before(deploy, shared_postgres):
    roundel = deploy("dev", configuration=CONFIGURATION, environment={"ROUNDEL_ENCRYPTION_KEYS": OLD})
    done, waiting, large = fill(roundel, "first")
    assert tables_with_the_marker(roundel, shared_postgres) == set()
    check(roundel, done, waiting, large)
    assert tables_with_the_marker(roundel, shared_postgres) == set()
    assert roundel.sql("SELECT FROM roundel.parcels") and roundel.logged("error") == []

    waiting.erase()
    assert waiting.verify().valid and not roundel.sql("SELECT FROM roundel.blobs WHERE holder = $1", waiting.id)
    flip = "UPDATE roundel.events SET payload = set_byte(payload, 40, get_byte(payload, 40) # 1)"
    roundel.sql(f"{flip} WHERE stream = $1 AND seq = 3", done.id)
    assert done.verify().first_bad == 3


@pytest.mark.long
def test_what_is_stored_is_encrypted_and_moves_to_a_new_key_while_runs_go_on(deploy, shared_postgres):
    roundel = deploy("dev", configuration=CONFIGURATION)
    before = fill(roundel, "before")
    readable = {"events", "pieces", "attachments", "claims", "reviews", "signals", "schedules", "definitions"}
    assert tables_with_the_marker(roundel, shared_postgres) >= readable
    restart(roundel, OLD)
    between = fill(roundel, "between")
    assert "no other is needed" in command(roundel, OLD, "encrypt").stdout
    assert tables_with_the_marker(roundel, shared_postgres) == set()

    restart(roundel, f"{OLD}, {NEW}")
    assert "still writes with another key" in command(roundel, f"{NEW},{OLD}", "encrypt").stderr
    restart(roundel, f"{NEW},{OLD}")
    meanwhile = [roundel.client.runs.start(team(*[call("look", seconds=0.2)] * 20)) for _ in range(5)]
    assert command(roundel, f"{NEW},{OLD}", "encrypt").returncode == 0
    assert {run.wait(60).status for run in meanwhile} == {"succeeded"}
    restart(roundel, NEW)
    check(roundel, *before)
    check(roundel, *between)
    assert roundel.http.post("/v1/projections/rebuild").status_code == 200
    assert tables_with_the_marker(roundel, shared_postgres) == set()


@pytest.mark.long
def test_a_service_without_the_right_key_stops_and_changes_nothing(deploy, shared_postgres):
    roundel = deploy("dev")
    (keyless,) = roundel.processes
    assert command(roundel, OLD, "encrypt").returncode == 0
    until(lambda: keyless.popen.poll() is not None)
    assert [each["event"] for each in roundel.logged("error")] == ["encryption_key_missing"]

    dump = [shared_postgres.bin / "pg_dump", "--restrict-key=same", roundel.database_url]
    before = subprocess.check_output(dump)
    for keys in ("", NEW):
        refused = command(roundel, keys, "serve", "orchestrator")
        assert refused.returncode == 1 and "lacks, whose id is" in refused.stderr and "Traceback" not in refused.stderr
    assert "lacks, whose id is" in command(roundel, NEW, "encrypt").stderr
    assert subprocess.check_output(dump) == before


def test_pieces_are_read_whichever_of_them_are_encrypted_and_under_whichever_key():
    encryption.use([b"a" * 32])
    old = encryption.encrypt(b"one ")
    assert old != encryption.encrypt(b"one ") and b"one" not in old
    encryption.use([b"b" * 32, b"a" * 32])
    assert encryption.decrypt_pieces(old + b"two " + encryption.encrypt(b"three") + b".") == b"one two three."
    encryption.use([b"b" * 32])
    with pytest.raises(encryption.MissingKey):
        encryption.decrypt(old)
