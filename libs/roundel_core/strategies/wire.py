"""What a user's strategy sees and decides, as JSON for the bus. Numbers keep their digits."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from roundel_contracts.base import Json
from roundel_contracts.definitions import Definition, Member, Node, Team
from roundel_core.strategies.custom import Activation
from roundel_core.strategies.tasks import Assignment, Result
from roundel_core.strategies.team import StrategyDecision
from roundel_values.digits import decode, encode


def activation_to_json(activation: Activation) -> Json:
    return decode(encode(activation))


def activation_from_json(value: Json) -> Activation:
    """The settings and the definitions get back their own classes, which the context's annotations do not tell."""
    context = value["context"]
    exact = {
        "settings": _adapter(Member | Node | Team).validate_python(context["settings"]),
        "definitions": _adapter(dict[str, Definition]).validate_python(context["definitions"]),
    }
    activation: Activation = _adapter(Activation).validate_python(value | {"context": context | exact})
    return activation


def decision_to_json(decision: StrategyDecision) -> Json:
    return decode(encode({"assignments": decision.assignments, "result": decision.result}))


def decision_from_json(value: Json) -> StrategyDecision:
    assignments = _adapter(list[Assignment]).validate_python(value["assignments"])
    return StrategyDecision(assignments, _adapter(Result | None).validate_python(value["result"]))


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
