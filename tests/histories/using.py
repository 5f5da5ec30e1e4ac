"""Uses all of Roundel a little, so that its database holds every type of event and every strategy."""

import json
from itertools import count

from roundel import Client, File
from roundel.resources.definitions import apply_call
from roundel_contracts.events import PAYLOADS
from roundel_contracts.origins import ProjectFiles
from roundel_formats import exports
from roundel_formats.archives import packed
from tests.simulation.casts import casts
from tests.simulation.world import World
from tests.support.deployment import KEY, call, team
from tests.support.waiting import until

PROMPTS = {"sorter": "You sort.", "boss": "You lead.", "planner": "You plan.", "reviewer": "You review."}
PLUGIN = b"def keep(host, text=None):\n    return host.put('note', text) if text else host.get('note')\n"
MOST_SEEDS = 500


def definitions():
    """The definitions as files of the project, for replays to find."""
    agents = {name: PROMPTS.get(name, f"You are {name}.") for name in (*"abx", *PROMPTS)}
    files = {f"agents/{name}.md": f"---\nmodel: cheap\n---\n{prompt}\n" for name, prompt in agents.items()}
    for name, cast in casts({"agent": "x"}).items():
        folder = "workflows" if "nodes" in cast else "teams"
        files[f"{folder}/{name}.yaml"] = json.dumps(cast | {"name": name}, indent=1) + "\n"
    return files


def every_strategy(roundel):
    """Gives the runs that are kept as exports, by name."""
    client = roundel.client
    runs = {name: client.runs.start(name, "Go") for name in casts({"agent": "x"})}
    runs["blob"] = client.runs.start(team(call("filler", size=70_000)))
    runs["thread-1"], runs["thread-2"] = (client.runs.start("a", text, thread="talk") for text in ("Hi", "Again"))
    runs["support"] = client.runs.start("support", "Refund 7", idempotency_key="ticket-7", budget={"usd": 1.0})
    client.reviews.decide(roundel.pending(runs["support"])[0].id, "modify", value={"order": "7", "cents": 50})
    runs["support"].result(60)
    runs["fork"] = runs["support"].fork(5)
    client.reviews.decide(roundel.pending(runs["fork"])[0].id, "reject", feedback="It is paid.")
    runs["bad-reference"] = client.runs.start(team(call("look_up", order="${input.none}") | {"on_error": "continue"}))
    for run in runs.values():
        roundel.ended(run)
    assert {client.runs.get(run.id).status for name, run in runs.items() if name != "bad-reference"} == {"succeeded"}
    return runs


def python_workflows(roundel):
    """Gives more runs that are kept as exports, by name."""
    client = roundel.client
    runs = {f"trip-{city}": client.runs.start("trip", city) for city in ("Oslo", "Lima")}  # The second is queued.
    for city in ("Oslo", "Lima"):
        client.signals.send("confirmed", {"seat": "4A"}, key=city)
        runs[f"trip-{city}"].result(60)
    runs["saga"] = client.runs.start("failed_trip", ["flight", "ferry"])
    client.reviews.decide(roundel.pending(runs["saga"])[0].id, "reject")
    assert roundel.ended(runs["saga"]).compensated
    return runs


def values_stored_apart(roundel):
    """An attachment, a redacted value, and a large input that several steps share."""
    client = roundel.client
    receipt = File.from_bytes(b"Two mugs.", "receipt.txt")
    client.runs.start("a", {"card": "4111 1111 1111 1111", "receipt": receipt}, metadata={"customer": 7}).result(60)
    each = {"agent": "a", "for_each": [1, 2], "input": "${item}: ${input}"}
    client.runs.start(team(each), "A long text. " * 6000).result(60)


def retries(roundel):
    client = roundel.client
    run = client.runs.start(team({"review": "Again?"}), metadata={"batch": "yes"})
    roundel.pending(run)
    for action in ("cancel", "retry"):
        assert client.batches.wait(client.batches.create(action, metadata={"batch": "yes"}).id, 60).done == 1
        roundel.ended(run)
    retry = run.retry()
    client.reviews.decide(roundel.pending(retry)[0].id, "approve")
    retry.result(60)


def workspaces(roundel):
    """Gives keys, by principal."""
    client = roundel.client
    client.workspaces.create("other", owner="olive")
    client.workspaces.set_limits("other", active_runs=5)
    keys = {name: client.keys.create(name, "reviewer") for name in ("ada", "grace", "revoked")}
    client.keys.revoke(keys["revoked"].id)
    client.members.set("gone", "viewer")
    client.members.remove("gone")
    kept, _ = (client.webhooks.create("http://127.0.0.1:9/hook", ["workspace.created"]) for _ in range(2))
    client.webhooks.delete(kept.id)
    return {name: key.key for name, key in keys.items()}


def grants_and_erasure(roundel):
    client = roundel.client
    run = client.runs.start(team(call("refund", order="8", cents=1)))
    client.reviews.decide(roundel.pending(run)[0].id, "approve", remember="workspace")
    run.result(60)
    client.grants.revoke(until(lambda: list(client.grants.list()))[0].id)
    erased = client.runs.start("a", "Forget this.").wait(60)
    erased.erase()
    until(lambda: roundel.http.get(f"/v1/runs/{erased.id}/erasure").json()["status"] == "done")


def memory(roundel):
    client = roundel.client
    letters = [{"id": "kept", "text": "Ada Lovelace wrote to Charles Babbage."}, {"id": "gone", "text": "Nothing."}]
    client.documents.add(letters)
    client.documents.delete("gone")
    client.documents.add(letters, "scratch")
    client.documents.delete_collection("scratch")
    client.memories.remember("Tea is at four.", tags=["habits"])
    client.snapshots.take("before")
    until(lambda: list(client.graph.search("Lovelace")) and client.graph.summary().pending == 0)


def plugins(roundel):
    client, permissions = roundel.client, ["read_workspace", "write_workspace"]
    for id in ("notes", "gone"):
        provides = {"actions": ["keep"], "skills": [f"skills/{id}-tidy.md"]}
        manifest = {"id": id, "version": "1.0.0", "permissions": permissions, "provides": provides}
        files = {"plugin.json": json.dumps(manifest).encode(), "main.py": PLUGIN, provides["skills"][0]: b"Tidy."}
        client.plugins.install(packed(files), permissions[:1])
        client.plugins.grant(id, permissions)
        client.plugins.enable(id)
    client.plugins.disable("gone")
    client.plugins.uninstall("gone")
    assert client.plugins.run("notes", "keep", {"text": "Kept."}).status == "ok"


def plans(roundel):
    client = roundel.client
    accepted, rejected = (client.plans.create("Find circular imports", rules=True, review=True) for _ in range(2))
    edited = client.plans.edit(accepted.id, {"strategy": "sequential", "members": [call("look_up", order="1")]})
    client.plans.accept(edited.id, digest=edited.digest).result(60)
    client.plans.reject(rejected.id)


def schedules_and_triggers(roundel):
    """Use schedules and triggers in the workspace `other`, whose limit holds a tick and an event up."""
    client = Client(roundel.url, KEY, "other")

    def happens(type):
        until(lambda: roundel.sql("SELECT FROM roundel.events WHERE type = $1", type), what=type)

    when = {"data.definition.description": {"$regex": "^(a|aa)+$"}}
    trigger = {"id": "start", "type": "trigger", "event": "definition.stored", "when": when}
    client.definitions.apply([team({"review": "Go?"}, name="asks"), team(call("look_up", order="1"), name="looks")])
    client.definitions.apply([{"name": "watches", "nodes": [trigger]}])
    hooked = {"name": "hooked", "nodes": [{"id": "start", "type": "trigger", "trigger": "webhook"}]}
    for documents, file in (([hooked], "first.yaml"), ([hooked], "moved.yaml"), ([], None)):
        project = ProjectFiles(id="hooks", names={file: "hooked"} if file else {})
        client.send(apply_call(documents, project))
    client.schedules.create("asking", "asks", cron="* * * * * *")
    happens("schedule.skipped")
    roundel.restart()
    happens("schedule.missed")
    client.schedules.delete("asking")
    client.workspaces.set_limits("other", active_runs=1)
    slow = client.runs.start(team(call("wait_for", gate="open")))
    client.schedules.create("looking", "looks", cron="* * * * * *")
    for name, end in (("slow", "!"), ("held", "")):
        client.definitions.apply([team(call("look_up", order="1"), name=name, description="a" * 5000 + end)])
    for type in ("schedule.delayed", "schedule.failed", "trigger.failed", "trigger.delayed"):
        happens(type)
    client.schedules.delete("looking")
    roundel.open_gate("open")
    slow.result(60)
    until(lambda: list(client.runs.list(target="watches", status="succeeded")))
    for name in ("watches", "slow", "held"):
        client.definitions.delete(name)
    client.schedules.create("leap-day", "looks", cron="0 0 29 2 *")
    client.schedules.update("leap-day", catch_up_seconds=5)
    client.schedules.pause("leap-day")
    client.schedules.resume("leap-day")


def leave_waiting(roundel, keys):
    """Gives the runs that a later version has to finish, by what they wait for."""
    client = roundel.client
    runs = {
        "approval": client.runs.start("support", "Refund 7", thread="ticket"),
        "thread": client.runs.start("a", "And then?", thread="ticket"),
        "quorum": client.runs.start(team(call("refund", order="9", cents=5000))),
        "review": client.runs.start(team({"agent": "a"}, {"review": "Publish?"}, {"team": "debate"})),
        "pause": client.runs.start(team({"review": "Begin?"}, {"agent": "a"})),
    }
    reviews = {name: roundel.pending(run)[0] for name, run in runs.items() if name != "thread"}
    Client(roundel.url, keys["ada"]).reviews.decide(reviews["quorum"].id, "approve")
    runs["pause"].pause()
    return runs


def import_the_rare(roundel):
    """Simulated runs, for the events that only faults and races give."""
    missing = PAYLOADS.keys() - {row[0] for row in roundel.sql("SELECT DISTINCT type FROM roundel.events")}
    for seed in count(1):
        if not missing:
            return
        assert seed < MOST_SEEDS, f"Nothing gives {sorted(missing)}. Make it happen in this file."
        log = World(seed, f"run_{seed:022}").play().log
        if missing & (types := {record.type for record in log}):
            header = exports.first_line(log[0].stream, log[0].workspace, log[-1].head, None)
            roundel.client.runs.import_(header + b"".join(map(exports.line, log)))
            missing -= types
