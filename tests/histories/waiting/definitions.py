"""The project of the waiting runs. Each payment has a payee of its own, so a line twice in the ledger is a fault."""

import json
from pathlib import Path

from tests.histories.releases import files_of
from tests.support.deployment import call, script, team


def pay(to, id=None):
    return call("pay", id, to=to)


def tip(to, id=None):
    return call("tip", id, to=to)


def payees(name, count):
    return [f"{name}-{nth}" for nth in range(count)]


def workflow(nodes, *edges):
    """Nodes by id. An edge is (from, to) or (from, to, when)."""
    kinds = {id: "condition" if "when" in node else next(iter(node)) for id, node in nodes.items()}
    return {
        "nodes": [{"id": "start", "type": "trigger"}, *({"id": id, "type": kinds[id], **nodes[id]} for id in nodes)],
        "edges": [dict(zip(("from", "to", "when"), edge, strict=False)) for edge in edges],
    }


def paying_when_asked(to, *rules):
    asked = {"when": {"last.role": "user"}, "tool_calls": [{"name": "pay", "arguments": {"to": to}}]}
    return {"provider": "rules", "rules": [asked, *rules]}


def planning(*steps):
    return script(json.dumps({"steps": steps}))


MODELS = {
    "plain": script("Done."),
    "approver": script("ok"),
    "planner": planning(pay("pipeline-0"), tip("pipeline-1")),
    "proposer": script([tip("debate-0")], "Done."),
    "opposer": script([pay("debate-1")], "Done."),
    "junior": script([tip("junior-0")], [pay("junior-1")], "Perhaps."),
    "hasty-junior": script([tip("expert-0")], "Perhaps."),
    "expert": script([call("audit")], [tip("never-the-expert")], "Done."),
    "two-writes": script([tip("two-writes-0"), pay("two-writes-1")], "Done."),
    "parent": script([call("task", agent="child", prompt="Pay.")], [tip("sub-agent-2")], "Done."),
    "child": script([tip("sub-agent-0")], [pay("sub-agent-1")], "Done."),
    "forked": script([call("echo", text="Ready.")], [pay("fork-0")], "Done."),
    "thread-failing": paying_when_asked("thread-0"),
    "thread-next": paying_when_asked("thread-0", {"text": "Done."}),
    "edited-call": script([pay("never-the-unedited-call")], "Done."),
    "ended-parent": script([call("task", agent="ended-child", prompt="Pay.")], "Done."),
    "ended-child": script([tip("ended-sub-agent-0")], "Done."),
    "drafter": script([tip("sent-back-0")], "A draft.", "A better draft."),
    "replanner": planning({"task": "Write."}, call("echo", text="Written.")),
    "doubter": {
        "provider": "rules",
        "rules": [
            {"when": {"first.text": {"$regex": "Review this plan|Shorter"}}, "text": "ok"},
            {"text": '{"decision": "retry", "notes": "Be brief."}'},
        ],
    },
    "executor": {
        "provider": "rules",
        "rules": [{"when": {"first.text": {"$contains": "Be brief"}}, "text": "Shorter."}, {"text": "Long."}],
    },
}
"""Each has an agent of its name."""

AGENT_KEYS = {
    "parent": {"tools": "task, tip, pay", "agents": ["child"]},
    "ended-parent": {"tools": "task, tip", "agents": ["ended-child"]},
    **{name: {"tools": "echo"} for name in ("plain", "approver", "planner", "replanner", "doubter", "executor")},
}


def roles(**agents):
    return {role: {"agent": name} for role, name in agents.items()}


def edited(name):
    return team(call("echo", text=f"never-the-un{name}"), {"review": "Pay them?"}, tip("${steps.echo.output}"))


TEAMS = {
    "one-by-one": team(pay("${item}") | {"for_each": payees("one-by-one", 5), "concurrency": 1}),
    "three-at-once": team(pay("${item}") | {"for_each": payees("three-at-once", 7), "concurrency": 3}),
    "item-rejected": team(
        pay("${item}") | {"for_each": payees("item-rejected", 4), "concurrency": 1}, tip("item-rejected-after")
    ),
    "teams-for-each": team(
        {
            "id": "each",
            "strategy": "sequential",
            "members": [{"review": "Pay ${input}?"}, tip("${input}")],
            "input": "${item}",
            "for_each": payees("teams-for-each", 4),
            "concurrency": 2,
        }
    ),
    "mid-round": workflow(
        {"ask": {"review": "Pay?"}} | {id: tip(f"mid-round-{id}") for id in ("guarded", "first", "second", "join")},
        *[("start", "ask"), ("ask", "guarded"), ("guarded", "join")],
        *[("start", "first"), ("first", "second"), ("second", "join")],
    ),
    "loop": workflow(
        {
            "count": call("count", prefix="loop-"),
            "pay": pay("loop-${steps.count.output}"),
            "enough": {"when": {"steps.count.output": {"$gte": 2}}},
            "after": tip("after-the-loop"),
        },
        *[("start", "count"), ("count", "pay"), ("pay", "enough")],
        *[("enough", "count", False), ("enough", "after", True)],
    ),
    "otherwise": workflow(
        {"ask": {"review": "Pay?", "on_error": "continue"}, "yes": tip("never-the-rejected"), "no": pay("otherwise-0")},
        *[("start", "ask"), ("ask", "yes", True), ("ask", "no", False)],
    ),
    "own-strategy": team(tip("own-strategy-0"), pay("own-strategy-1"), tip("own-strategy-2"), strategy="in_turn"),
    "pipeline": {"strategy": "pipeline", "roles": roles(planner="planner", reviewer="approver")},
    "debate": team({"agent": "proposer"}, {"agent": "opposer"}, strategy="debate", roles=roles(synthesizer="plain")),
    "teaching-junior": team({"agent": "junior"}, {"agent": "expert"}, strategy="teaching"),
    "teaching-expert": team({"agent": "hasty-junior"}, {"agent": "expert"}, strategy="teaching"),
    "unknown-outcome": team(call("wire", to="unknown-outcome-0"), tip("unknown-outcome-1")),
    "edit-to-come": edited("edited-later"),
    "breakpoint": team(tip("breakpoint-0"), tip("breakpoint-1") | {"breakpoints": ["before_task"]}),
    "paused": team(tip("paused-0"), {"review": "Go on?"}, tip("paused-1")),
    "edited-review": edited("edited-review"),
    "edited-input": team(tip("${input}"), breakpoints={"manual": True}),
    "sent-back": team({"agent": "drafter"}, {"review": "Good?"}, tip("sent-back-1")),
    "work-sent-back": {
        "strategy": "pipeline",
        "roles": roles(planner="replanner", executor="executor", reviewer="doubter"),
    },
}


def files():
    found = files_of(Path(__file__).with_name("project")) | {"tools/ledger_tools.py": ""}
    permissions = {"tools": {"tip": "allow", "wire": "allow", "audit": "ask"}}
    found["roundel.yaml"] = json.dumps({"name": "waiting", "models": MODELS, "permissions": permissions}, indent=1)
    for name in MODELS:
        keys = {"model": name, "tools": "echo, audit, tip, pay"} | AGENT_KEYS.get(name, {})
        found[f"agents/{name}.md"] = f"---\n{json.dumps(keys)}\n---\nYou are {name}.\n"
    for name, definition in TEAMS.items():
        folder = "workflows" if "nodes" in definition else "teams"
        found[f"{folder}/{name}.yaml"] = json.dumps(definition | {"name": name}, indent=1)
    return found
