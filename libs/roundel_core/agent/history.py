"""The conversation that a run's agents begin with: its thread's, or the one that its client has sent."""

from collections.abc import Container, Iterator, Sequence

from roundel_contracts.conversation import AssistantMessage, Message, ToolCall, ToolMessage, Turn
from roundel_contracts.events.run import RunStarted
from roundel_core.agent import wording
from roundel_core.agent.conversation import History
from roundel_values.binary import without_base64
from roundel_values.json_values import as_text

_NO_RESULT = "The result of this call is not known. It may have taken effect."


def history_before(start: RunStarted, of_thread: History, tools: Container[str] = ()) -> History:
    """A client's history takes the place of the thread's messages. The thread's failed runs still count."""
    if start.history is None:
        return of_thread
    messages = list(_messages(of_thread.turns or start.history, tools))
    if messages and messages[0].role != "user":  # As after a greeting, which some providers refuse.
        messages.insert(0, wording.opening(None, ()))
    return History(tuple(messages), failed_runs=of_thread.failed_runs)


def _messages(turns: Sequence[Turn], tools: Container[str]) -> Iterator[Message]:
    """Providers want each call's result straight after it, no id twice, and no call of a tool that is not offered."""
    results = _results(turns)
    for nth, turn in enumerate(turns):
        if turn["role"] == "user" and turn["content"] != "":
            yield wording.opening(turn["content"], ())
        if turn["role"] != "assistant":
            continue
        texts, calls, replies = [as_text(turn["content"] or "")], [], []
        for place, call in enumerate(turn.get("tool_calls", ())):
            id, result = f"past_{nth}_{place}", results.get((nth, call["id"]), _NO_RESULT)
            if call["name"] in tools and isinstance(call["arguments"], dict):
                calls.append(ToolCall(id=id, name=call["name"], arguments=call["arguments"]))
                replies.append(ToolMessage(call_id=id, text=result))
            else:
                texts.append(f"[Called {call['name']} with {as_text(call['arguments'])}. Result: {result}]")
        if (text := "\n\n".join(filter(str.strip, texts))) or calls:
            yield AssistantMessage(text=text, tool_calls=tuple(calls))
            yield from replies


def _results(turns: Sequence[Turn]) -> dict[tuple[int, str], str]:
    """By the turn that made each call, and the call's id."""
    results: dict[tuple[int, str], str] = {}
    made_in: dict[str, int] = {}
    for nth, turn in enumerate(turns):
        made_in |= {call["id"]: nth for call in turn.get("tool_calls", ())}
        if "call_id" in turn and turn["call_id"] in made_in:
            results[made_in[turn["call_id"]], turn["call_id"]] = without_base64(as_text(turn["content"]))
    return results
