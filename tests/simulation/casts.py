"""A team of each strategy, around one member, with what its agents say. No answer depends on when it is asked for."""

from tests.core.troupe import agents, arranged

PARTS = {
    "a": "Red",
    "b": "Blue",
    "sorter": "x",
    "boss": lambda text: "Done" if "Give your answer" in text else {"tasks": [{"to": to, "task": "Go"} for to in "xa"]},
    "planner": "1. Write\n2. Sign",
    "reviewer": lambda text: "retry" if "Review that work" in text and "try-2" not in text else "ok",
    "roundel-judge": {"holds": True},
}


def own(team, task):
    return team.run(team.members[1], task.given(*team.run_all(team.members, task, key="first")), key="second")


def casts(member):
    x, a, b = {**member, "id": "x"}, *agents("a", "b")
    kind = next((kind for kind in ("agent", "tool", "plugin", "review") if kind in member), "team")
    nodes = [
        {"id": "start", "type": "trigger"},
        {**x, "type": kind},
        {"id": "a", "type": "agent", **a},
        {"id": "b", "type": "agent", **b},
    ]
    edges = [{"from": source, "to": to} for source, to in (("start", "x"), ("start", "a"), ("x", "b"), ("a", "b"))]
    simple = (
        "sequential",
        "parallel",
        "debate",
        "refinement",
        "nested_sequential",
        "prompt_cached_sequential",
        "two_phase",
        "own",
    )
    return {
        **{name: arranged(name, a, x, b) for name in simple},
        "teaching": arranged("teaching", a, x),
        "adaptive": arranged("adaptive", *agents("sorter"), x, a),
        "conditional": arranged("conditional", when="It is so", then=x),
        "multi_conditional": arranged("multi_conditional", cases=[{"when": {"input": 0}, "then": a}], default=x),
        "nested": arranged("nested", {"strategy": "parallel", "members": [x, a]}),
        "tool_enhanced": arranged("tool_enhanced", x),
        "delegation_chain": arranged("delegation_chain", *agents("boss"), x, a),
        "pipeline": arranged(
            "pipeline", roles={"planner": {"agent": "planner"}, "executor": x, "reviewer": {"agent": "reviewer"}}
        ),
        "graph": {"name": "team", "nodes": nodes, "edges": edges},
        "for_each": arranged("sequential", {**x, "for_each": [1, 2, 3], "concurrency": 2, "max_failures": 0}, b),
    }
