"""Export, verify, import, replay, erase and usage."""

import json
import random
import subprocess
from datetime import UTC, datetime
from functools import partial

import pytest

from roundel import Client
from roundel_formats import exports
from roundel_testing.replay import Project
from tests.history.conftest import CONFIGURATION, FILES, SHOP, code_of, seq_of
from tests.support.deployment import KEY, agent, call, team
from tests.support.waiting import until

MARKER = "zq7marker"


def dump(roundel, postgres):
    return subprocess.check_output([postgres.bin / "pg_dump", roundel.database_url])


@pytest.fixture(scope="module")
def run(roundel):
    return roundel.run("shop", "Refund \0 ünïcode \u2028 order")


@pytest.fixture(scope="module")
def elsewhere(deploy_for_module):
    return deploy_for_module("dev", configuration=CONFIGURATION, files=FILES)


def test_a_changed_byte_anywhere_in_an_export_is_found_at_its_event(run):
    content, chance = run.export(), random.Random(1)
    assert exports.read(content).verification == run.verify()
    start = content.index(b"\n") + 1
    for place in chance.sample([at for at in range(start, len(content)) if content[at] != 10], 1500):
        changed = content[:place] + bytes([content[place] ^ chance.choice([1, 2, 4])]) + content[place + 1 :]
        assert exports.read(changed).verification.first_bad == content.count(b"\n", 0, place), changed[
            place - 30 : place + 30
        ]


def test_a_removed_event_is_found_and_so_is_a_log_that_was_cut_short_of_a_kept_head(roundel):
    run = roundel.run("shop")
    lines, head = run.export().splitlines(keepends=True), run.verify().head
    for seq in range(1, run.seq + 1):
        assert exports.read(b"".join(lines[:seq] + lines[seq + 1 :])).verification.first_bad == seq
    until(lambda: run.id in [each.id for each in roundel.client.runs.list()])
    remove = "DELETE FROM roundel.events WHERE stream = $1 AND seq = $2"
    roundel.sql(remove, run.id, run.seq)
    assert (run.verify().valid, run.verify(head).first_bad) == (True, run.seq)
    roundel.sql(remove, run.id, 6)
    assert run.verify().first_bad == 6
    roundel.sql("UPDATE roundel.events SET payload = set_byte(payload, 3, 0) WHERE stream = $1 AND seq = 4", run.id)
    assert (run.verify().first_bad, exports.read(run.export()).verification.first_bad) == (4, 4)
    roundel.sql("DELETE FROM roundel.events WHERE stream = $1", run.id)
    roundel.sql("DELETE FROM roundel.runs WHERE id = $1", run.id)
    roundel.sql("DELETE FROM roundel.usage WHERE run = $1", run.id)


@pytest.mark.parametrize("saved", ["utf-8-sig", "utf-16"])
def test_an_export_that_windows_saved_again_still_replays(roundel, run, saved):
    content = run.export().decode().replace("\n", "\r\n").encode(saved)
    assert Project(roundel.project).replay(content).same


def test_one_changed_word_in_a_prompt_is_what_a_replay_points_at(roundel, run, tmp_path):
    (file := tmp_path / "run.jsonl").write_bytes(run.export())
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/shop.md").write_text(SHOP.replace("kind", "blunt"))
    for name in ("tools", "roundel.yaml"):
        (tmp_path / name).symlink_to(roundel.project / name)
    replayed = roundel.cli("replay", str(file), "--project", str(tmp_path))
    changed = [line for line in replayed.stdout.splitlines() if line.startswith(("-You", "+You", "The prompt"))]
    assert (replayed.returncode, len(roundel.ledger(run))) == (1, 1)
    assert changed == [
        "The prompt of shop differs (event 3):",
        "-You are a support agent. Be brief and kind.",
        "+You are a support agent. Be brief and blunt.",
    ]


def test_with_a_live_model_the_tools_stay_recorded(roundel, run, tmp_path):
    for name in ("tools", "agents"):
        (tmp_path / name).symlink_to(roundel.project / name)
    configuration = json.dumps(CONFIGURATION)
    for wanted, found in (("ada", None), ("bob", "call")):
        (tmp_path / "roundel.yaml").write_text(configuration.replace('"ada"', f'"{wanted}"'))
        difference = Project(tmp_path).replay(run.export(), live_model=True).difference
        assert (difference and difference.what) == found
    assert len(roundel.ledger(run)) == 1


@pytest.mark.long
def test_an_import_is_the_same_run_blobs_included_and_sets_nothing_off(roundel, elsewhere):
    run = roundel.run(team(call("filler", size=400_000), {"review": "Go?"}, call("echo", value="watched")))
    assert code_of(lambda: elsewhere.client.runs.import_(run.export())) == "run_open"
    roundel.client.reviews.decide(run.reviews[0].id, "approve")
    run = roundel.ended(run)
    copy = elsewhere.client.runs.import_(run.export())
    assert (copy.model_dump(), copy.verify(), copy.export()) == (run.model_dump(), run.verify(), run.export())
    assert elsewhere.client.runs.import_(run.export()).id == run.id
    assert copy.export() == run.export()
    later = elsewhere.run(team(call("echo", value="watched")))
    (triggered,) = until(lambda: list(elsewhere.client.runs.list(target="watcher")))
    assert (triggered.input["stream"], list(elsewhere.client.reviews.list())) == (later.id, [])


@pytest.mark.long
def test_an_import_into_another_workspace_verifies_there_and_is_not_counted_as_usage(run, elsewhere):
    elsewhere.http.post("/v1/workspaces", json={"id": "other"})
    other = Client(elsewhere.url, KEY, "other")
    assert (other.runs.import_(run.export()).verify().valid, list(other.usage())) == (True, [])
    assert code_of(lambda: elsewhere.client.runs.import_(run.export())) == "run_exists"


BAD = {
    "export_cut": lambda content: content[: len(content) // 2],
    "export_edited": lambda content: content.replace(b"order 7", b"order 8"),
    "export_too_new": lambda content: content.replace(b'"version":1', b'"version":99', 1),
    "not_an_export": lambda content: content.partition(b"\n")[2],
}


@pytest.mark.long
@pytest.mark.parametrize("code", BAD)
def test_a_bad_export_is_refused_by_name_and_nothing_of_it_is_imported(roundel, elsewhere, code):
    run = roundel.run("shop")
    assert code_of(lambda: elsewhere.client.runs.import_(BAD[code](run.export()))) == code
    assert elsewhere.sql("SELECT FROM roundel.events WHERE stream = $1", run.id) == []


def test_after_an_erasure_a_marker_is_nowhere_in_a_dump_and_the_chain_verifies(roundel, shared_postgres):
    large = MARKER * 40_000
    members = [
        {"agent": "shop"},
        call("echo", value="${input}"),
        call("refund", order=MARKER, cents=5),
        {"review": "?"},
    ]
    run = roundel.client.runs.start(team(*members), large, metadata={"note": MARKER}, thread=MARKER).wait(30)
    assert code_of(run.erase) == "run_open"
    for _ in ("the refund", "the result"):
        roundel.client.reviews.decide(roundel.pending(run)[0].id, "approve", feedback=large)
        run = run.wait(30)
    run, head = roundel.ended(run), run.verify().head
    usage, fork = list(roundel.client.usage(["model", "day"], run=run.id)), run.fork(1).cancel()
    assert MARKER.encode().hex().encode() in dump(roundel, shared_postgres)

    forks = [roundel.ended(fork), roundel.ended(fork.fork(1).cancel())]
    erasure = run.erase()
    assert (erasure.status, {each.id for each in erasure.derived}) == ("done", {each.id for each in forks})
    assert [each.erase().status for each in forks] == ["done", "done"]
    left = dump(roundel, shared_postgres)
    assert MARKER.encode() not in left and MARKER.encode().hex().encode() not in left
    found = run.verify(head)
    assert (found.valid, found.erased, exports.read(run.export(), head).verification) == (True, True, found)
    assert all(event["erased"] and event["data"] is None for event in roundel.events(run))
    assert (code_of(lambda: run.fork(1)), code_of(run.cancel), run.erase()) == ("run_erased", "run_erased", erasure)

    for _ in ("as it is", "rebuilt"):
        kept = roundel.client.runs.get(run.id)
        listed = next(each for each in roundel.client.runs.list(target="team") if each.id == run.id)
        for each in (kept, listed):
            assert (each.erased, each.input, each.status, each.usage) == (True, None, "succeeded", run.usage)
        assert list(roundel.client.usage(["model", "day"], run=run.id)) == usage != []
        assert roundel.http.post("/v1/projections/rebuild").status_code == 200


def test_a_prompt_that_held_an_erased_turn_is_not_passed_off_as_sent(roundel):
    def turn(text):
        return roundel.client.runs.start("notes", text, thread="holed").wait(30)

    first, second, third = turn("Forget me"), turn("Second"), turn("Third")
    fork = third.fork(1).wait(30)
    first.erase()
    for run in (second, third):
        assert code_of(partial(run.prompt, seq_of(roundel, run, "model.requested"))) == "prompt_incomplete"
    left = roundel.http.get(f"/v1/runs/{second.id}/prompts/3?neutral=true").json()
    assert ([each["text"] for each in left["messages"]], first.id in left["incomplete"]) == (["Second"], True)
    compared = roundel.http.get(f"/v1/runs/{third.id}/diff/{fork.id}").json()
    assert (compared["difference"], first.id in compared["incomplete"]) == (None, True)
    diffed = roundel.cli("diff", third.id, fork.id)
    assert (diffed.returncode, diffed.stdout, first.id in diffed.stderr) == (0, "same\n", True)
    for run, opening in ((fork, "Forget me"), (turn("Fourth"), "Second")):
        assert run.prompt(seq_of(roundel, run, "model.requested"))["messages"][0]["text"] == opening


def test_a_thread_goes_on_without_what_was_erased(roundel):
    first = roundel.client.runs.start("notes", "Forget me", thread="erased").wait(30)
    first.erase()
    second = roundel.client.runs.start("notes", "Second", thread="erased").wait(30)
    assert [each.text for each in roundel.client.thread("erased")] == ["Second", "Noted."]
    assert (
        roundel.events(second, "model.requested")[0]["data"]["tokens"]
        == roundel.events(roundel.run("notes", "Second"), "model.requested")[0]["data"]["tokens"]
    )


def test_usage_adds_up_by_run_target_model_and_day_while_a_run_is_open_too(roundel):
    roundel.client.definitions.apply([team({"agent": "shop"}, {"agent": "notes"}, {"review": "?"}, name="counted")])
    runs = [roundel.run("counted") for _ in range(2)]
    runs[0].cancel()
    shop, notes = sorted(roundel.client.usage(["model", "day"], target="counted"), key=lambda row: -row.calls)
    assert (shop.model, shop.calls, shop.day) == ("shop", 6, str(datetime.now(UTC).date()))
    assert (shop.cost_usd, notes.unpriced) == (pytest.approx(sum(run.usage.cost_usd for run in runs)), 2)
    by_run = {row.run: row.input_tokens for row in roundel.client.usage("run", target="counted")}
    assert by_run == {run.id: run.usage.input_tokens for run in runs}
    assert list(roundel.client.usage(since="2999-01-01")) == []


@pytest.mark.long
def test_a_rebuild_mends_damaged_projections_and_changes_no_sound_one(roundel):
    tables = ("runs", "usage", "definitions", "reviews", "keys", "workspaces", "grants")
    assert roundel.run(team({"review": "?"})).status == "waiting" and roundel.key("viewer")

    def rows():
        for path in ("runs", "reviews", "grants"):
            roundel.http.get(f"/v1/{path}")
        return {table: sorted(map(repr, roundel.sql(f"SELECT * FROM roundel.{table}"))) for table in tables}

    before = rows()
    roundel.sql("DELETE FROM roundel.reviews")
    roundel.sql("UPDATE roundel.usage SET calls = 0")
    assert roundel.cli("projections", "rebuild").returncode == 0
    assert rows() == before


@pytest.mark.parametrize("type", ["run.started", "model.completed", "run.succeeded"])
@pytest.mark.long
def test_a_damaged_run_is_refused_by_name_and_holds_up_no_list(elsewhere, type):
    sound, damaged = (elsewhere.run(agent("shop", "echo, send_email")) for _ in range(2))
    elsewhere.sql("UPDATE roundel.events SET payload = 'junk' WHERE stream = $1 AND type = $2", damaged.id, type)
    assert [run.id for run in elsewhere.client.runs.list()][:2] == [damaged.id, sound.id]
    paths = [f"diff/{sound.id}", *(["prompts/7"] if type != "run.succeeded" else [])]
    assert {elsewhere.http.get(f"/v1/runs/{damaged.id}/{path}").json()["code"] for path in paths} == {"run_unreadable"}
    assert damaged.erase().status == "done"


def test_a_cursor_that_this_log_never_had_is_refused(roundel):
    assert roundel.http.get("/v1/events?after=999999999").json()["code"] == "cursor_from_another_epoch"


@pytest.mark.long
def test_runs_are_erased_by_age_and_a_service_that_was_away_does_its_part_once_it_is_back(deploy):
    roundel = deploy("orchestrator", "tools", "review", "gateway", environment={"ROUNDEL_RETENTION_DAYS": "0.00003"})
    waiting, run = roundel.run(team({"review": MARKER})), roundel.run(team({"review": MARKER}))
    roundel.pending(run)
    (review,) = roundel.of("review")
    review.kill()
    run.cancel()

    def waits_for():
        return roundel.http.get(f"/v1/runs/{run.id}/erasure").json().get("waiting_for")

    until(lambda: waits_for() == ["review"])
    review.start()
    until(lambda: waits_for() == [])
    assert [each.run for each in roundel.client.reviews.list()] == [waiting.id]
