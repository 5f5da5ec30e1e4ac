"""What a release stored opens whole: its exports replay, and its database answers as it did, and goes on."""

import json
import subprocess
from functools import partial
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from roundel import ApiError, Client
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.events import decode
from roundel_core.strategies import BUILT_IN
from roundel_testing.replay import Project
from tests.histories.answers import assert_it_answers_as_it_did
from tests.histories.releases import VERSIONS, restored, saved
from tests.support.deployment import KEY, ROUNDEL, clean_environment, new_database


@pytest.fixture(scope="module", params=VERSIONS)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def notes(release):
    return saved(release, "notes")


@pytest.fixture(scope="module")
def roundel(release, deploy_for_module, shared_postgres):
    url = restored(release, shared_postgres)
    roundel = deploy_for_module("dev", database_url=url, files=saved(release, "project"))
    yield roundel
    assert roundel.logged("error") == []


def test_it_has_every_type_of_event_and_strategy_that_it_knew(release, roundel):
    stored = roundel.sql("SELECT type, version, payload FROM roundel.records WHERE payload IS NOT NULL")
    known = {each["title"] for each in saved(release, "interface")["events"]["oneOf"]}
    since = {"definition.claimed"}  # `roundel dev` has just said which file each definition is from.
    assert {decode(*row).TYPE for row in stored} == known | since
    if release == version("roundel"):
        assert BUILT_IN.keys() <= saved(release, "runs").keys()


def test_its_exports_replay_the_same(release, roundel, monkeypatch):
    """Replay uses the release's built-in tools, since some prompts list them all. See `test_interface.py`."""
    built_in = [
        SimpleNamespace(
            name=name,
            module="roundel_tools.builtin.files",
            load=partial(SimpleNamespace, compensator=None, spec=ToolSpec.model_validate(spec)),
        )
        for name, spec in saved(release, "interface")["tools"].items()
    ]
    monkeypatch.setattr("roundel_project.tools.entry_points", lambda group: built_in)
    project = Project(roundel.project)
    replayed = {name: project.replay(text.encode()) for name, text in saved(release, "runs").items()}
    assert {
        name: each.report() or each.missing for name, each in replayed.items() if not each.same or each.missing
    } == {}


def test_its_database_once_upgraded_has_the_schema_of_a_new_one(roundel, shared_postgres):
    def schema_of(url):
        dump = subprocess.check_output([shared_postgres.bin / "pg_dump", "--schema-only", "--no-owner", url], text=True)
        return [line for line in dump.splitlines() if not line.startswith(("--", "\\"))]

    new = new_database(shared_postgres)
    environment = clean_environment(ROUNDEL_DATABASE_URL=new)
    subprocess.run([*ROUNDEL, "migrate"], env=environment, cwd=roundel.folder, stdout=subprocess.DEVNULL, check=True)
    assert schema_of(roundel.database_url) == schema_of(new)


def test_its_database_answers_as_it_did_also_from_rebuilt_projections(roundel, notes):
    assert_it_answers_as_it_did(roundel, notes)
    roundel.http.post("/v1/projections/rebuild").raise_for_status()
    assert_it_answers_as_it_did(roundel, notes)


def test_its_log_verifies_against_the_checkpoint_that_it_signed(roundel, notes):
    if "checkpoint" not in notes:
        pytest.skip("This release signed nothing.")
    (roundel.project / "kept.json").write_text(notes["checkpoint"])
    key = json.loads(notes["checkpoint"])["public_key"]
    verified = roundel.cli("log", "verify", "--checkpoint=kept.json", f"--public-key={key}")
    assert verified.returncode == 0, verified.stdout + verified.stderr


def test_its_runs_are_found_by_their_words_errors_and_short_ids(roundel):
    runs = roundel.client.runs
    refunds = [run.id for run in runs.list() if run.input == "Refund 7"]
    assert refunds and set(refunds) <= {run.id for run in runs.list(q="refund 7")}
    assert {run.id for run in runs.list(error="*")} == {run.id for run in runs.list() if run.error} != set()
    assert runs.get(refunds[0][-8:]).id == refunds[0]


def test_its_keys_documents_memories_and_plugins_still_work(release, roundel, notes):
    client = roundel.client
    with pytest.raises(ApiError, match="key"):
        Client(roundel.url, notes["keys"]["revoked"]).runs.get(notes["waiting"]["review"])
    assert [hit.document for hit in client.documents.search("Babbage").items] == ["kept"]
    assert "Tea is at four." in json.dumps(roundel.http.post("/v1/memories/recall", json={"query": "tea"}).json())
    assert client.plugins.run("notes", "keep").output == "Kept."
    assert Client(roundel.url, KEY, "other").schedules.get("leap-day").next_tick.day == 29
    again = client.runs.start("support", "Refund 7", idempotency_key="ticket-7", budget={"usd": 1.0})
    assert again.id in saved(release, "runs")["support"]


def test_the_runs_that_waited_in_it_go_on_and_write_once(roundel, notes):
    grace = Client(roundel.url, notes["keys"]["grace"])
    runs = {name: roundel.client.runs.get(id) for name, id in notes["waiting"].items()}
    assert [run.status for run in runs.values()] == ["waiting", "queued", "waiting", "waiting", "paused"]
    runs["pause"].resume()
    for review in list(grace.reviews.list(status="pending")):
        assert grace.reviews.decide(review.id, "approve").status == "decided"
    assert {roundel.ended(run).status for run in runs.values()} == {"succeeded"}
    assert sorted((roundel.folder / "refunds.log").read_text().splitlines()) == ["7 500", "9 5000"]


@pytest.mark.long
def test_its_failed_and_cancelled_runs_can_be_retried(roundel):
    runs = [run for run in roundel.client.runs.list() if run.status in ("failed", "cancelled") and not run.erased]
    retries = [roundel.client.runs.get(run.id).retry() for run in runs]
    assert [retry.retry_of for retry in retries] == [run.id for run in runs] != []
