"""Random nested definitions, in which members and models often make the same call.

Every draft, every agent's answer and the run's input is a *token* such as `v17`, which nothing else in the run says.
So where an edited value turns up again shows in the arguments alone.
"""

import json
from dataclasses import dataclass, field, replace
from itertools import count

from tests.simulation.gate import shop
from tests.simulation.gate.graphs import random_graph
from tests.simulation.gate.strategies import USERS

IN_ORDER = ("sequential", "nested_sequential", "prompt_cached_sequential", "refinement", "teaching")
STRATEGIES = {
    "sequential": 7,
    "parallel": 2,
    "graph": 5,
    "pipeline": 2.5,
    "conditional": 1.5,
    "two_phase": 1,
    **dict.fromkeys(("refinement", "teaching", "debate", "delegation_chain", "adaptive"), 1),
    **dict.fromkeys(("nested_sequential", "prompt_cached_sequential", "multi_conditional"), 0.5),
    **dict.fromkeys(("nested", "tool_enhanced"), 0.5),
    **dict.fromkeys(USERS, 0.7),
}
BREAKPOINTS = (
    True,
    ["on_failure"],
    ["before_task"],
    ["before_task"],
    {"before_task": "every"},
    {"after_result": "every"},
    {"after_result": "final"},
    {"before_task": "first", "review": {"timeout_seconds": 20}},
)
POLICIES = (
    *[{}] * 5,
    *[{"exclude_requester": True}] * 2,
    {"quorum": 2},
    {"timeout_seconds": 20},
    {"timeout_seconds": 20, "on_timeout": "approve"},
    {"timeout_seconds": 20, "on_timeout": "abort"},
)
DRAFTING = (
    *["draft review write", "draft team review write", "draft team write"] * 2,
    "team review write",
    "review write",
)
GUARDING = ("draft review", "write review", "team write", "team write")
"""Sequences that are written more often than chance would have it, by the kinds of their members."""
HABITS = (*[None, "on_error", "edits"] * 3, "retries", "breakpoints", "for_each", "agents", "refusals", "doubts")
"""What a project has far more of than others do. Rare combinations come up sooner so than with even odds."""
WAITS = ({"sleep": 5}, {"sleep": 25}, {"wait": "go"}, {"wait": "never", "timeout_seconds": 15, "on_error": "continue"})
TRIGGERING = ("run.succeeded", "run.failed", "step.succeeded", "step.started", "tool.completed", "review.decided")
INPUT = "v0"
MOST_NAMED_LEVELS = 2


@dataclass
class Project:
    """What an author and an operator have written, and what each agent's model may say."""

    habit: str | None
    documents: list = field(default_factory=list)
    """The first is the target of the runs."""
    answers: dict = field(default_factory=dict)
    """Each agent's final answers to choose from. An agent that has none answers with a token."""
    asks: dict = field(default_factory=dict)
    """Each tool's policy, if its calls need approval. The other tools are allowed."""
    triggers: list = field(default_factory=list)
    """Each a type of event and the documents of what it starts. An event of one's run may set off the next."""

    @property
    def all_documents(self):
        return [*self.documents, *(each for _, documents in self.triggers for each in documents)]


@dataclass(frozen=True)
class Scope:
    """What a member may refer to, and how much may still be nested in it."""

    depth: int
    references: tuple = ()
    named_levels: int = 0

    def seeing(self, *references):
        return replace(self, references=(*self.references, *references))


def random_project(chance):
    return Author(chance).project()


def add_waits(project, chance):
    """Timers and signals, anywhere in the sequences of some projects. They must change nothing that the gate does."""
    unread, numbers = list(project.documents) if chance.random() < 0.15 else [], count(1)
    while unread:
        members = (team := unread.pop()).get("members", [])
        unread += members
        if team.get("strategy") == "sequential" and chance.random() < 0.7:
            members.insert(chance.randint(0, len(members)), {"id": f"w{next(numbers)}", **chance.choice(WAITS)})


def add_triggers(project, chance):
    for nth in range(chance.choice([*[0] * 12, 1, 1, 2])):
        author = Author(chance, first_number=1000 * (nth + 1))
        author.named(author.team(Scope(0, (), 1), "graph")[0])
        project.triggers.append((chance.choice(TRIGGERING), author.made.documents[::-1]))
        project.answers |= author.made.answers


class Author:
    """Writes one project. What makes a member returns it with the paths in its output at which a token lies."""

    def __init__(self, chance, first_number=1):
        self.chance, self.habit, self.numbers = chance, chance.choice(HABITS), count(first_number)
        self.made = Project(self.habit)
        self.tools = chance.choice([["pay"], ["pay"], ["pay", "pay", "wire"], ["pay", "upsert"], list(shop.WRITES)])

    def project(self):
        scope = Scope(self.chance.choice([1, 1, 2, 2, 2, 2, 3]))
        target = self.agent() if self.odds(0.06) else self.named(self.team(scope)[0])
        self.made.documents.sort(key=lambda each: each["name"] != target)
        asking = self.often("refusals", 0.3, 0.8)
        self.made.asks = {tool: self.chance.choice(POLICIES) for tool in shop.WRITES if self.odds(asking)}
        return self.made

    def odds(self, probability):
        return self.chance.random() < probability

    def often(self, habit, usually, by_habit=None):
        return (by_habit or usually + 0.35) if self.habit == habit else usually

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def named(self, body, prefix="team"):
        self.made.documents.append({"name": self.name(prefix), **self.options(0.5), **body})
        return self.made.documents[-1]["name"]

    def options(self, scale=1.0):
        possible = {
            "on_error": (0.25, ["continue"]),
            "retries": (0.15, [1, 2]),
            "timeout_seconds": (0.05, [10, 30]),
            "breakpoints": (0.08, BREAKPOINTS),
            "repeat_writes": (0.04, [True]),
        }
        if self.habit in ("refusals", "doubts"):  # The run must go on for these to matter.
            possible |= {"on_error": (0.6, ["continue"]), "repeat_writes": (0.15, [True])}
        if self.habit == "refusals":
            possible |= {"breakpoints": (0.3, [["before_task"]])}
        wanted = (key for key, (odds, _) in possible.items() if self.odds(scale * self.often(key, odds)))
        return {key: self.chance.choice(possible[key][1]) for key in wanted}

    # Members

    def member(self, scope, kind=None):
        kinds = {"write": 5, "draft": 1.5, "team": 5 * bool(scope.depth)}
        kinds |= {"review": self.often("edits", 3, 12), "agent": self.often("agents", 1.5, 8)}
        kinds |= {"review": 0.5, "agent": 4} if self.habit in ("refusals", "doubts") else {}
        kind = kind or self.chance.choices(list(kinds), list(kinds.values()))[0]
        fan = self.for_each(scope) if self.odds(self.often("for_each", 0.07, 0.3)) else {}
        body, paths = getattr(self, f"{kind}_member")(scope.seeing("item", "item") if fan else scope)
        options = self.options()
        if kind == "review":
            options.pop("repeat_writes", None)
            options.pop("on_error" if self.odds(0.6) else "", None)
        paths = [f"[0].output{path}" for path in paths] if fan else paths
        return {"id": self.name("m"), **body, **options, **fan}, paths

    def for_each(self, scope):
        items = self.chance.choice([["ann", "ann"], ["ann", "bob"], ["bad", "ann"], ["ann", "bob", "ann"]])
        if scope.references and self.odds(0.3):
            items = [self.reference(scope), "ann"][: self.chance.randint(1, 2)]
        more = {"concurrency": self.chance.randint(1, 2), "max_failures": self.chance.randint(0, 2)}
        return {"for_each": items, **{key: value for key, value in more.items() if self.odds(0.35)}}

    def reference(self, scope):
        return f"${{{self.chance.choice([*scope.references[-3:] * 3, 'input'])}}}"

    def call(self, who=None):
        who = who or self.chance.choice(["ann", "ann", "ann", "bob"])
        plugin, _, name = self.chance.choice(self.tools).rpartition(".")
        called = {"plugin": plugin, "action": name} if plugin else {"tool": name}
        return {**called, "args": shop.spelt(self.chance, who)}

    def write_member(self, scope):
        refers = self.odds(self.often("edits", 0.55 if scope.references else 0.15, 0.9))
        return self.call(self.reference(scope) if refers else None), []

    def draft_member(self, scope):
        who = "${item}" if "item" in scope.references else "bad" if self.odds(self.often("on_error", 0.1)) else "ann"
        return {"tool": "draft", "args": {"who": who}}, [""]

    def review_member(self, scope):
        policy = self.chance.choice(POLICIES)
        message = f"Is {self.reference(scope)} right?" if self.odds(0.2) else "Go on?"
        return {"review": message, **({"policy": policy} if policy else {})}, []

    def agent_member(self, scope):
        return {"agent": self.agent()}, [""]

    def team_member(self, scope):
        inner = replace(scope, depth=scope.depth - 1)
        may_be_named = scope.named_levels < MOST_NAMED_LEVELS
        strategy = self.strategy(graphs=may_be_named)
        input = {"input": self.reference(scope)} if self.odds(self.often("edits", 0.15)) else {}
        if strategy == "graph" or (may_be_named and self.odds(0.25)):
            body, paths = self.team(Scope(inner.depth, (), scope.named_levels + 1), strategy)
            input = {"input": body.pop("input")} if "input" in body else input
            return {"workflow" if strategy == "graph" else "team": self.named(body), **input}, paths
        body, paths = self.team(inner, strategy)
        return input | body, paths

    def agent(self, *answers, writes=0.85):
        body = {"tools": sorted(set(self.tools) - {shop.ACTION}) if self.odds(writes) else ["draft"]}
        if not answers and self.odds(0.25):
            body = {"tools": [*body["tools"], "task"], "agents": [self.agent()]}
        name = self.named(body, "agent")
        self.made.answers[name] = [each if isinstance(each, str) else json.dumps(each) for each in answers]
        return name

    def speaker(self, *answers):
        return {"id": self.name("m"), "agent": self.agent(*answers, writes=0.3)}

    # Teams

    def strategy(self, *, graphs=True):
        weights = STRATEGIES | {"conditional": self.often("edits", 1.5, 8)} | ({} if graphs else {"graph": 0})
        return self.chance.choices(list(weights), list(weights.values()))[0]

    def team(self, scope, strategy=None):
        """Make a team. With no strategy it is a run's target, which cannot be given an `input` of its own."""
        if is_target := strategy is None:
            in_order = self.habit in ("edits", "on_error") and self.odds(0.6)
            strategy = "sequential" if in_order else self.strategy()
            scope = scope if in_order else replace(scope, depth=scope.depth - 1)
        if strategy == "graph":
            return ({"steps": self.in_order(scope)[0]} if self.odds(0.1) else random_graph(self, scope)), []
        if strategy in IN_ORDER:
            members, paths = self.in_order(scope, 2 if strategy == "teaching" else None)
            members += self.members(scope, 1) if strategy == "refinement" and len(members) == 1 else []
            meant = {"repeat_writes": True} if strategy in ("teaching", "refinement") and self.odds(0.2) else {}
            return {"strategy": strategy, "members": members, **meant}, paths if strategy == "sequential" else []
        if strategy == "parallel":
            made = [self.member(scope) for _ in range(self.chance.randint(2, 3))]
            paths = [f".{member['id']}{path}" for member, paths in made for path in paths]
            return {"strategy": strategy, "members": [member for member, _ in made]}, paths
        if strategy == "pipeline":
            return {"strategy": strategy, **self.pipeline(scope, planned=is_target or self.odds(0.7))}, []
        return {"strategy": strategy, **self.arrangement(strategy, scope)}, []

    def members(self, scope, least, most=None):
        return [self.member(scope)[0] for _ in range(self.chance.randint(least, most or least))]

    def in_order(self, scope, length=None):
        kinds = [None] * (length or self.chance.choice([1, 2, 2, 3]))
        drafting = {"edits": 0.95 if scope.depth else 0.6, "refusals": 0.1, "doubts": 0.1}.get(self.habit, 0.6)
        if length is None and self.odds(drafting):
            kinds = self.chance.choice(DRAFTING if self.habit == "edits" else DRAFTING + GUARDING * 3).split()
        members, paths = [], []
        for kind in kinds:
            member, own = self.member(scope, None if kind == "team" and not scope.depth else kind)
            paths = paths if "review" in member and "for_each" not in member else own
            scope = scope.seeing(*(f"steps.{member['id']}.output{path}" for path in paths))
            members.append(member)
        return members, paths

    def condition(self):
        return self.chance.choice([{"input": INPUT}, {"input": "never"}, "It is so."])

    def arrangement(self, strategy, scope):
        match strategy:
            case "conditional":
                branches = ("then", "else")[: self.chance.randint(1, 2)]
                return {"when": self.condition(), **{key: self.member(scope)[0] for key in branches}}
            case "multi_conditional":
                cases = [{"when": self.condition(), "then": each} for each in self.members(scope, 1, 2)]
                return {"cases": cases, **({"default": self.member(scope)[0]} if self.odds(0.5) else {})}
            case "nested":
                return {"members": self.members(scope, 1)}
            case "tool_enhanced":
                return {"members": [self.member(scope, "agent")[0]]}
            case "two_phase":
                return {"members": self.members(scope, 3), "gather": self.chance.randint(1, 2)}
            case "debate":
                roles = {"roles": {"synthesizer": self.member(scope)[0]}} if self.odds(0.4) else {}
                return {"members": self.members(scope, 2), "rounds": self.chance.randint(1, 2), **roles}
            case "adaptive":
                specialists = self.members(scope, 1, 2)
                return {"members": [self.speaker(*(each["id"] for each in specialists * 3), "nobody"), *specialists]}
            case "delegation_chain":
                specialists = self.members(scope, 1, 2)
                tasks = [{"to": self.chance.choice(specialists)["id"], "task": "ann"} for _ in range(2)]
                return {"members": [self.speaker({"tasks": tasks}, {"tasks": tasks[:1]}), *specialists]}
        about = USERS[strategy].about
        members = self.members(scope, about.least, about.most or 3)
        if strategy == "own_task" and self.odds(0.4):
            members[0] = {"id": self.name("m"), **self.call("${input}")}
        return {"members": members}

    def pipeline(self, scope, planned):
        roles = {role: self.member(scope)[0] for role in ("researcher", "release") if self.odds(0.2)}
        steps, workflows = [self.call(), self.call(), {"tool": "draft", "args": {"who": "ann"}}], []
        if self.odds(0.6):
            roles["executor"] = self.member(scope)[0]
            steps += [{"task": "Pay."}] * 2
        if scope.named_levels < MOST_NAMED_LEVELS and self.odds(0.35):
            workflows = [self.named(self.team(Scope(0, (), scope.named_levels + 1), "graph")[0])]
            steps += [{"workflow": workflows[0], "input": "ann"}] * 2
        plans = [{"steps": self.chance.choices(steps, k=self.chance.randint(1, 3))} for _ in range(2)]
        if planned:
            roles["planner"] = self.speaker(*plans * 4, "No plan.")
        if self.odds(0.3):
            roles["reviewer"] = {"id": self.name("m"), **self.review_member(scope)[0]}
        elif self.odds(0.6):
            roles["reviewer"] = self.speaker(*["approve"] * 4, "retry", {"decision": "retry", "redo": [1]})
        limits = {"tools": sorted({"draft", *self.tools}), "workflows": workflows, "max_retries": 1}
        return {"roles": roles, **limits, **({} if planned else {"input": plans[0]})}
