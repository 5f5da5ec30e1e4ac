"""What is compared of an event, when one course of a run is held against another."""

from dataclasses import dataclass

from roundel_contracts.conversation import Message, Prompt
from roundel_contracts.events import Event
from roundel_core.effects.model import own_prompt, prompt
from roundel_core.kernel.run import Run
from roundel_core.timeline import differences
from roundel_core.timeline.differences import Difference, Subject


@dataclass(slots=True)
class Observation:
    what: Subject
    event: Event
    prompt: Prompt | None = None

    def text(self, *, masked: bool = False) -> str:
        if self.prompt:
            return differences.of_prompt(self.prompt)
        return differences.of_event(self.event.data, masked=masked)


class Prompts:
    """Gives each step's prompts with only the messages that are new, so that comparing them all takes linear time."""

    def __init__(self) -> None:
        self._given: dict[str, tuple[list[Message], int]] = {}

    def of(self, run: Run, path: str) -> Prompt:
        step = run.steps[path]
        if step.model_call:
            return own_prompt(run, step)
        assert step.agent and step.agent.request
        if step.agent.request.summary_bytes or step.agent.request.rewrites:
            return prompt(step)
        messages = step.agent.conversation.messages
        earlier, count = self._given.get(path, (None, 0))
        self._given[path] = messages, len(messages)
        if earlier is not messages and earlier and messages[:count] != earlier[:count]:
            count = 0
        return prompt(step, after=count)


def alike(one: Observation, other: Observation) -> bool:
    if one.prompt and other.prompt:
        a, b = one.prompt, other.prompt
        if (a.model, a.system, a.tools, a.messages) == (b.model, b.system, b.tools, b.messages):
            return True
    elif one.event.data == other.event.data:
        return True
    return one.what == other.what and one.text() == other.text()


def difference(before: Observation | None, after: Observation | None) -> Difference:
    """Secrets are masked, unless that would hide all that differs."""
    some = before or after
    assert some
    texts = [each and each.text(masked=True) for each in (before, after)]
    if texts[0] == texts[1]:
        texts = [f"{texts[0]}", f"{texts[1]}\n(a masked value differs)"]
    if before and after and before.what != after.what:
        texts = [f"(the {before.what})\n{texts[0]}", f"(the {after.what})\n{texts[1]}"]
    return Difference(
        what=some.what,
        step=some.event.step,
        seq=before.event.seq if before else None,
        other_seq=after.event.seq if after else None,
        before=texts[0],
        after=texts[1],
    )
