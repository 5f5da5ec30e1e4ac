"""A trigger is retired when the project file that stored it goes, and at no other time."""

import json
import shutil
from datetime import UTC, datetime
from itertools import count

import pytest

from roundel import Client
from tests.support.deployment import KEY, call, team
from tests.support.waiting import until

NUMBERS = count()
TRIGGERS = {
    "cron": {"cron": "* * * * * *"},
    "event": {"event": "run.started", "when": {"data.target": "source"}},
    "webhook": {"trigger": "webhook"},
}
ECHO = {"type": "tool", **call("echo", value="done")}
AS_THE_FIRST_RELEASE = """
from roundel_orchestrator.definitions import commands
commands.with_origins = lambda events, *_: events
"""


def workflow(kind="webhook", work=ECHO, **keys):
    nodes = [{"id": "start", "type": "trigger", **TRIGGERS[kind]}, {"id": "work", **work}]
    return {"nodes": nodes, "edges": [{"from": "start", "to": "work"}], **keys}


def text(*arguments, **keys):
    return json.dumps(workflow(*arguments, **keys))


def retired(client):
    return {each.name for each in client.definitions.list() if each.retired}


def names(client):
    return {each.name for each in client.definitions.list()}


def runs_of(client, name):
    return list(client.runs.list(target=name))


def said(roundel):
    return roundel.processes[0].log.read_text()


def set_off(client):
    return client.runs.start(team(call("echo"), name="source")).wait(60)


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    roundel = deploy_for_module("dev")
    yield roundel
    assert roundel.logged("error") == []


class Applying:
    """A workspace of its own, and `roundel apply` into it."""

    def __init__(self, roundel, folder):
        self.roundel, self.folder, self.workspace = roundel, folder, f"w{next(NUMBERS)}"
        roundel.client.workspaces.create(self.workspace)
        self.client = Client(roundel.url, KEY, self.workspace)

    def __call__(self, files, *options, folder="shop", status=0):
        """Makes these the folder's only files, and applies it."""
        shutil.rmtree(project := self.folder / folder, ignore_errors=True)
        project.mkdir(parents=True)
        for name, content in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(content)
        done = self.roundel.cli("apply", project, *options, workspace=self.workspace)
        assert done.returncode == status, done.stderr
        return done


@pytest.fixture
def apply(roundel, tmp_path):
    return Applying(roundel, tmp_path)


@pytest.mark.long
def test_under_dev_renamed_triggers_fire_under_their_new_names_alone_and_work_again_when_they_are_back(roundel):
    client, folder = roundel.client, roundel.project / "workflows/all"

    def rename(old, new):
        for kind in TRIGGERS:
            (folder / f"{old}-{kind}.yaml").rename(folder / f"{new}-{kind}.yaml")
        until(lambda: retired(client) == {f"{old}-{kind}" for kind in TRIGGERS})
        until(lambda: [each.name for each in client.schedules.list()] == [f"workflow:{new}-cron"])

    def hook(name):
        return roundel.http.post(f"/v1/hooks/{name}")

    roundel.write({f"workflows/all/old-{kind}.yaml": text(kind) for kind in TRIGGERS})
    until(lambda: runs_of(client, "old-cron") and {"old-event", "old-webhook"} <= names(client))
    rename("old", "new")
    assert "Retired the trigger of old-cron" in said(roundel)
    assert (hook("old-webhook").json()["code"], hook("new-webhook").status_code) == ("hook_not_found", 201)
    ticked = len(runs_of(client, "old-cron"))
    roundel.http.post("/v1/projections/rebuild").raise_for_status()
    set_off(client)
    so_far = len(runs_of(client, "new-cron"))
    until(lambda: runs_of(client, "new-event") and len(runs_of(client, "new-cron")) > so_far + 1)
    assert (runs_of(client, "old-event"), len(runs_of(client, "old-cron"))) == ([], ticked)
    assert hook("old-webhook").status_code == 404

    back = datetime.now(UTC)
    rename("new", "old")
    source = set_off(client)
    [run] = until(lambda: runs_of(client, "old-event"))
    assert source.id in json.dumps(client.runs.get(run.id).input)
    assert hook("old-webhook").status_code == 201
    later = until(lambda: runs_of(client, "old-cron")[:-ticked])
    assert all(datetime.fromisoformat(client.runs.get(each.id).metadata["tick"]) > back for each in later)

    shutil.rmtree(folder)
    until(lambda: len(retired(client)) == 6 and not list(client.schedules.list()))


@pytest.mark.parametrize("mistake", ["nodes: [", "", '{"name": "another", "nodes": [{"type": "nope"}]}'])
def test_under_dev_a_file_with_a_mistake_keeps_its_trigger_while_its_neighbour_loses_its_own(roundel, mistake):
    client, (kept, gone, new) = roundel.client, (f"{name}-{next(NUMBERS)}" for name in ("kept", "gone", "new"))
    roundel.write({f"workflows/{name}.yaml": text() for name in (kept, gone)})
    until(lambda: {kept, gone} <= names(client))
    roundel.write({f"workflows/{kept}.yaml": mistake})
    roundel.write({f"workflows/{gone}.yaml": text(name=new)})
    until(lambda: new in names(client))
    assert retired(client) & {kept, gone, new} == {gone}
    (roundel.project / f"workflows/{kept}.yaml").unlink()
    until(lambda: kept in retired(client))


def test_under_dev_a_workflow_that_was_edited_over_http_is_only_pointed_out(roundel):
    roundel.write({"workflows/edited.yaml": text()})
    until(lambda: "edited" in names(roundel.client))
    roundel.client.definitions.apply([workflow(name="edited", description="Mine now.")])
    (roundel.project / "workflows/edited.yaml").unlink()
    until(lambda: "roundel definitions delete edited" in said(roundel))
    assert "edited" not in retired(roundel.client)


@pytest.mark.long
def test_a_trigger_whose_file_went_while_dev_was_stopped_takes_no_tick_that_it_missed(deploy):
    roundel = deploy("dev", files={f"workflows/{name}.yaml": text("cron") for name in ("gone", "kept")})
    client, [dev] = roundel.client, roundel.processes
    until(lambda: runs_of(client, "gone"))
    dev.stop()
    [(stopped_at,)] = roundel.sql("SELECT max(position) FROM roundel.events")
    (roundel.project / "workflows/gone.yaml").unlink()
    dev.start().ready()

    def since(type):
        events = roundel.http.get("/v1/events", params={"type": type, "after": stopped_at}).json()["items"]
        return {event["data"]["name"] for event in events}

    until(lambda: since("schedule.ticked") and since("schedule.deleted"))
    assert since("schedule.ticked") == {"workflow:kept"}


def test_apply_retires_a_trigger_and_keeps_its_versions_and_its_open_runs(apply):
    client, asking = apply.client, text(work={"type": "review", "review": "Go?"})
    apply({"workflows/old.yaml": asking, "workflows/by-hand.yaml": "steps: [{review: x}]"})
    waiting = client.runs.start("old").wait(60)
    done = apply({"workflows/new.yaml": asking}, "--json")
    assert "Retired the trigger of old" in done.stderr and "warning" not in done.stderr
    assert [(it["name"], it.get("retired", False)) for it in json.loads(done.stdout)] == [("new", False), ("old", True)]
    assert "Retired" not in apply({"workflows/new.yaml": asking}).stderr
    assert (client.definitions.get("old").version, retired(client)) == (1, {"old"})
    client.reviews.decide(waiting.reviews[0].id, "approve")
    assert until(lambda: client.runs.get(waiting.id).status == "succeeded")
    assert client.runs.start("old").wait(60).status == "waiting"
    client.definitions.apply([json.loads(asking) | {"name": "old"}])
    assert (client.definitions.get("old").version, retired(client)) == (2, set())


@pytest.mark.long
def test_apply_retires_the_trigger_of_a_projects_last_file_but_nothing_if_it_stores_nothing(apply):
    apply({"workflows/only.yaml": text()})
    apply({"workflows/other.yaml": "nodes: ["}, status=1)
    apply({"workflows/other.yaml": "nodes: [{type: nope}]"}, status=1)
    assert retired(apply.client) == set()
    assert "Retired the trigger of only" in apply({}).stderr
    assert "Name the project folder" in apply({}, status=1).stderr


@pytest.mark.long
def test_apply_retires_nothing_that_came_from_elsewhere(apply):
    apply.client.definitions.apply([workflow(name="over-http")])
    apply({"workflows/ours.yaml": text()})
    theirs = apply({"workflows/theirs.yaml": text()}, folder="other/shop")
    assert "roundel definitions delete ours" in " ".join(theirs.stderr.split())
    apply({"workflows/part.yaml": text()}, folder="shop/part")
    assert retired(apply.client) == set()
    apply({})
    assert retired(apply.client) == {"ours"}


@pytest.mark.long
def test_a_project_with_a_name_is_known_by_it_in_any_folder(apply):
    apply({"roundel.yaml": "name: shop", "workflows/old.yaml": text()}, folder="first")
    apply({"roundel.yaml": "name: bank", "workflows/theirs.yaml": text()}, folder="first")
    apply({"roundel.yaml": "name: shop\nfiles: only/on/the/server", "workflows/new.yaml": text()}, folder="second")
    assert retired(apply.client) == {"old"}


@pytest.mark.long
def test_a_trigger_with_no_origin_gets_one_from_its_file_without_a_new_version(apply, roundel):
    apply.client.definitions.apply([workflow(name="early")])
    for file in ("workflows/first.yaml", "workflows/moved.yaml"):
        apply({file: text(name="early")})
    roundel.http.post("/v1/projections/rebuild").raise_for_status()
    early = apply.client.definitions.get("early")
    assert (early.version, early.origin.file, early.retired) == (1, "workflows/moved.yaml", False)
    apply({})
    assert retired(apply.client) == {"early"}


@pytest.mark.long
def test_of_triggers_with_no_origin_in_a_shared_database_dev_retires_only_one_that_was_plainly_renamed(deploy):
    files = {f"workflows/{name}.yaml": text(description=name) for name in ("renamed", "deleted")}
    roundel = deploy(files=files)
    [dev] = roundel.start("dev", **roundel.patched(AS_THE_FIRST_RELEASE))
    roundel.client.definitions.apply([workflow(name="over-http", description="renamed")])
    dev.stop()
    del dev.environment["PYTHONPATH"]
    (roundel.project / "workflows/renamed.yaml").rename(roundel.project / "workflows/new.yaml")
    (roundel.project / "workflows/deleted.yaml").unlink()
    dev.start().ready()
    assert retired(roundel.client) == {"renamed"}
    assert "roundel definitions delete deleted" in said(roundel)


@pytest.mark.long
def test_with_its_database_in_the_project_dev_retires_what_has_no_origin_or_was_stored_before_a_move(deploy):
    roundel = deploy(files={f"workflows/{name}.yaml": text(description=name) for name in ("early", "moved")})
    del roundel.environment["ROUNDEL_DATABASE_URL"]
    [dev] = roundel.start("dev", **roundel.patched(AS_THE_FIRST_RELEASE))
    try:
        roundel.client.definitions.apply([workflow(name="over-http")])
        dev.stop()
        del dev.environment["PYTHONPATH"]
        (roundel.project / "workflows/early.yaml").unlink()
        dev.start().ready()
        assert retired(roundel.client) == {"early"}
        dev.stop()
        (roundel.project / "workflows/moved.yaml").unlink()
        dev.environment["ROUNDEL_PROJECT"] = str(roundel.project.rename(roundel.folder / "elsewhere"))
        dev.start().ready()
        assert retired(roundel.client) == {"early", "moved"}
    finally:
        dev.stop()  # And so its Postgres.


def test_dev_takes_nothing_for_its_own_that_a_key_of_its_name_may_have_stored(roundel):
    Client(roundel.url, roundel.key("member", "dev")["key"]).definitions.apply([workflow(name="lookalike")])
    roundel.write({"workflows/original.yaml": text()})
    until(lambda: "roundel definitions delete lookalike" in said(roundel))
    assert "lookalike" not in retired(roundel.client)
