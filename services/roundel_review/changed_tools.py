"""Marks the pending reviews of calls that can no longer run, because their tool has changed since they were made.

The log cannot say: it is how things stand now. So nothing is stored, and the review is as it was once the tool is back.
"""

from collections.abc import Collection, Mapping
from time import monotonic

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.problems import Refused
from roundel_contracts.requests import ListTools
from roundel_contracts.requests.plugins import ListPluginTools
from roundel_contracts.reviews import CALL_APPROVALS, Review
from roundel_service.runtime import Runtime

_ANSWER_SECONDS = 0.5
_FRESH_SECONDS = 1.0


class ChangedTools:
    def __init__(self, runtime: Runtime) -> None:
        self._asker = runtime.asker
        self._tools: dict[str, ToolSpec] = {}
        self._asked_at = -_FRESH_SECONDS

    async def marked(self, workspace: str, *reviews: Review) -> tuple[Review, ...]:
        """Mark the reviews whose call cannot run. None is marked on a stale list of tools, or without a list."""
        calls = [it for it in reviews if it.status == "pending" and _call_in(it)]
        fresh = self._tools if monotonic() - self._asked_at < _FRESH_SECONDS else {}
        if not any(_obstacle(each, fresh) for each in calls):
            return reviews
        try:
            tools = await self._today(workspace, {call[0] for call in map(_call_in, calls) if call})
        except Refused:
            return reviews
        marked = {each.id: _marked(each, obstacle) for each in calls if (obstacle := _obstacle(each, tools))}
        return tuple(marked.get(each.id, each) for each in reviews)

    async def _today(self, workspace: str, wanted: set[str]) -> dict[str, ToolSpec]:
        asked_at, page = monotonic(), await self._asker.ask(ListTools(), timeout=_ANSWER_SECONDS)
        tools = {spec.name: spec for spec in page.items}
        self._tools, self._asked_at = tools, asked_at
        if wanted <= tools.keys():
            return tools
        of_plugins = await self._asker.ask(
            ListPluginTools(workspace=workspace, with_actions=True), timeout=_ANSWER_SECONDS
        )
        return {spec.name: spec for spec in of_plugins.items} | tools


def _call_in(review: Review) -> tuple[str, Collection[str]] | None:
    """The tool that a review would let run, and the names of the arguments. A breakpoint has only a tool's schema."""
    context = review.context
    if "defined_in" in context:
        return None
    if review.kind in CALL_APPROVALS:
        return context["tool"], context["arguments"]
    is_a_tools = (review.value_schema or {}).get("type") == "object" and isinstance(context.get("input"), dict)
    return (context["name"], context["input"]) if is_a_tools and review.kind in ("before_task", "manual") else None


def _obstacle(review: Review, tools: Mapping[str, ToolSpec]) -> str | None:
    call = _call_in(review)
    assert call
    name, arguments = call
    if name not in tools:
        return f"{name} was renamed or removed, does not load, or is of a plugin that is not enabled."
    known = {*arguments, *review.context.get("defaults", ())}
    known.update((review.value_schema or {}).get("required", ()))  # The call met these, perhaps under other names.
    missing = [each for each in tools[name].parameters.get("required", ()) if each not in known]
    if missing:
        return f"{name} now requires {', '.join(missing)}."
    then, now = (review.value_schema or {}).get("properties", {}), tools[name].parameters
    lost = [each for each in arguments if each in then and each not in now.get("properties", {})]
    return f"{name} no longer takes {', '.join(lost)}." if lost and now.get("additionalProperties") is False else None


def _marked(review: Review, obstacle: str) -> Review:
    changes = {
        "message": f"This call by {review.step} cannot run: {obstacle} Put the tool back, or reject the call.",
        "context": review.context | {"cannot_run": obstacle},
        "options": ("reject", "abort"),
    }
    return review.model_copy(update=changes)
