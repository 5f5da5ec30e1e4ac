"""The flaws in a workflow's graph and trigger, including paths that the trigger's events never have."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache, partial

from roundel_contracts.base import Contract, Json
from roundel_contracts.definitions import Edge, Node, Workflow
from roundel_contracts.events import PAYLOADS
from roundel_contracts.events.triggers import starts_runs
from roundel_contracts.problems import Flaw, Path
from roundel_contracts.records import CloudEvent
from roundel_core.error_messages import schedule_input_flaws, unknown
from roundel_core.expressions import conditions
from roundel_core.expressions.conditions import tests_in
from roundel_core.strategies.order import MemberOrder, leads_to
from roundel_core.validation.context import ValidationContext
from roundel_core.validation.scopes import StepScope, condition_flaws, reference_flaws

_OF_A_TRIGGER = ("trigger", "cron", "timezone", "event")
_KEYS = {"trigger": (*_OF_A_TRIGGER, "when", "input"), "condition": ("when",), "output": ("value",)}


def graph_flaws(workflow: Workflow, context: ValidationContext) -> Iterator[Flaw]:
    if bool(workflow.steps) == bool(workflow.nodes or workflow.edges):
        yield Flaw.at((), "Give either `nodes` with `edges`, or a list of `steps`.")
        return
    nodes, order = {node.id: node for node in reversed(workflow.nodes)}, MemberOrder(workflow)
    working = frozenset(id for id, node in nodes.items() if node.works)
    triggers = [node.id for node in workflow.nodes if node.type == "trigger"]
    if workflow.nodes and len(triggers) != 1:
        yield Flaw.at(("nodes",), f"A workflow has exactly one node of the type trigger, and this has {len(triggers)}.")
    reached = leads_to(triggers[0], workflow.edges) if len(triggers) == 1 else nodes
    for nth, node in enumerate(workflow.nodes):
        if nodes[node.id] is not node and not (node.works and nodes[node.id].works):
            yield Flaw.at(("nodes", nth, "id"), f"Another node has the id {node.id!r}. Give each its own.")
        if node.id not in reached:
            yield Flaw.at(("nodes", nth), f"No edges lead from the trigger to {node.id!r}. Add one, or remove it.")
        decides = any(edge.source == node.id and isinstance(edge.when, dict | str) for edge in workflow.edges)
        if node.type == "condition" and node.when is None and not decides:
            yield Flaw.at(("nodes", nth, "when"), "Give it a `when`, or give its edges conditions of their own.")
        yield from _node(node, ("nodes", nth), StepScope(working, partial(order.may_precede, other=node.id)), context)
    if len(triggers) == 1:
        yield from _loop_entry_flaws(triggers[0], workflow.edges)
    for nth, edge in enumerate(workflow.edges):
        for key, id, barred in (("from", edge.source, "output"), ("to", edge.to, "trigger")):
            if id not in nodes:
                yield Flaw.at(("edges", nth, key), unknown("node", id, nodes))
            elif nodes[id].type == barred:
                yield Flaw.at(("edges", nth, key), f"No edge can lead {key} the {barred} {id!r}.")
        if isinstance(edge.when, dict | str):
            scope = StepScope(working, partial(_has_ended_at, order, edge.source))
            yield from condition_flaws(edge.when, ("edges", nth, "when"), scope, context)


def _has_ended_at(order: MemberOrder, source: str, id: str) -> bool:
    return id == source or order.may_precede(id, source)


def _loop_entry_flaws(start: str, edges: Sequence[Edge]) -> Iterator[Flaw]:
    """Find loops with two entry nodes. Neither comes first, so a join there cannot know what to wait for."""
    after = leads_to(start, edges)
    back = [(nth, it) for nth, it in enumerate(edges) if it.source in after and it.to not in after[it.source]]
    for head in dict.fromkeys(edge.to for _, edge in back if edge.to != start):
        bypassing = leads_to(start, [edge for edge in edges if edge.to != head])
        if found := next(((nth, edge) for nth, edge in back if edge.to == head and edge.source in bypassing), None):
            message = f"The loop through {found[1].source!r} and {head!r} can be entered at two of its nodes."
            yield Flaw.at(("edges", found[0]), f"{message} Lead every way into it, and its way back, to one node.")


def _node(node: Node, path: Path, scope: StepScope, context: ValidationContext) -> Iterator[Flaw]:
    said = [key for key in node.model_dump(exclude_defaults=True) if key not in ("id", "type")]
    strays = [key for key in said if (key in (*_OF_A_TRIGGER, "value") if node.works else key not in _KEYS[node.type])]
    for key in strays:
        yield Flaw.at((*path, key), f"A node of the type {node.type} has no use for this key.")
    types = (node.kind, "workflow") if node.workflow else (node.kind,)
    if node.works and node.type not in types and (node.kind != "team" or node.definition or node.strategy):
        yield Flaw.at((*path, "type"), f"Its keys are those of `type: {node.kind}`. Change one or the other.")
    yield from reference_flaws(node.value, (*path, "value"), scope)
    if node.type == "condition" and node.when is not None:
        yield from condition_flaws(node.when, (*path, "when"), scope, context)
    if node.type == "trigger":
        yield from _trigger(node, path, context)


def _trigger(node: Node, path: Path, context: ValidationContext) -> Iterator[Flaw]:
    kind = node.started_by
    for key, owner in (
        ("cron", "cron"),
        ("timezone", "cron"),
        ("input", "cron"),
        ("event", "event"),
        ("when", "event"),
    ):
        if getattr(node, key) is not None and kind != owner:
            yield Flaw.at(
                (*path, key), f"Only a trigger of the kind {owner} takes this key. Remove it, or change `trigger`."
            )
    if kind in ("cron", "event") and not getattr(node, kind):
        yield Flaw.at((*path, kind), "This trigger needs this key. Add it.")
    if kind == "cron" and node.cron and context.cron_flaws:
        zone = "UTC" if node.timezone is None else node.timezone
        yield from (
            flaw.under(*path) for flaw in (*context.cron_flaws(node.cron, zone), *schedule_input_flaws(node.input))
        )
    types = list(filter(starts_runs, PAYLOADS))
    matching = [type for type in types if node.event and fnmatchcase(type, node.event)]
    if kind == "event" and node.event and not matching:
        yield Flaw.at((*path, "event"), unknown("type of event for a trigger", node.event, types))
    if kind == "event" and node.when is not None:
        flaws = list(conditions.flaws_in(node.when, (*path, "when")))
        yield from flaws
        if matching and not flaws and isinstance(node.when, dict):
            yield from unknown_paths(node.when, matching, (*path, "when"))


def unknown_paths(condition: dict[str, Json], types: Sequence[str], path: Path) -> Iterator[Flaw]:
    for place, parts, _ in tests_in(condition, path):
        start = int(parts[0] == "data")
        roots = [_schema(PAYLOADS[type]) for type in types] if start else [_schema(CloudEvent)]
        named = {name: each for root in roots for name, each in root.get("$defs", {}).items()}
        shapes = roots
        for nth, part in enumerate(parts[start:], start):
            shapes = [shape for each in shapes for shape in _alternatives(each, named)]
            if not (inner := [found for shape in shapes if (found := _at(shape, part)) is not None]):
                known = {".".join([*parts[:nth], key]) for shape in shapes for key in shape.get("properties", {})}
                if nth == 0 and any(part in _schema(PAYLOADS[type]).get("properties", {}) for type in types):
                    known = {f"data.{part}"}
                yield Flaw.at(place, unknown("path in such an event called", ".".join(parts[: nth + 1]), known))
                break
            shapes = inner


@cache
def _schema(model: type[Contract]) -> dict[str, Json]:
    return model.model_json_schema(mode="serialization")


def _alternatives(schema: dict[str, Json], named: dict[str, Json]) -> Iterator[dict[str, Json]]:
    if "$ref" in schema:
        yield from _alternatives(named[schema["$ref"].rpartition("/")[2]], named)
    elif choices := schema.get("anyOf") or schema.get("oneOf"):
        yield from (shape for each in choices for shape in _alternatives(each, named))
    else:
        yield schema


def _at(shape: dict[str, Json], part: str) -> dict[str, Json] | None:
    """The schema of what a value of this shape has there, if it can have anything. `{}` is any value."""
    if "properties" in shape:
        inner = shape["properties"].get(part)
    elif shape.get("type") == "array":
        inner = shape.get("items", {}) if part.isdigit() else None
    else:
        inner = shape.get("additionalProperties", {}) if shape.get("type", "object") == "object" else None
    return inner if inner is None or isinstance(inner, dict) else {}
