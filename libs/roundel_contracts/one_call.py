"""A run that is one call of a tool or an action."""

from collections.abc import Mapping

from roundel_contracts.base import Json
from roundel_contracts.views import NewRun


def run_of_one_call(member: Mapping[str, str], arguments: Mapping[str, Json]) -> NewRun:
    """The values go in as input, so that none is taken for a reference."""
    args = {key: f"${{input[{nth}]}}" for nth, key in enumerate(arguments)}
    team = {"name": "call", "strategy": "sequential", "members": [{**member, "args": args}]}
    return NewRun(definition=team, input=[*arguments.values()])
