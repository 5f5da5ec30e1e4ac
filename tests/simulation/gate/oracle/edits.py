"""Rule 4: an accepted edit reaches every later use."""

import json
import re
from typing import NamedTuple

from tests.simulation.gate import shop
from tests.simulation.gate.oracle.definitions import members_of
from tests.simulation.gate.oracle.repeats import call_of
from tests.simulation.gate.oracle.runs import AFTER_WORK_KINDS, Step, is_a_members_question
from tests.simulation.gate.strategies import OWN_TASK

_TOKEN = re.compile(r"\bv\d+\b")


class Edit(NamedTuple):
    step: Step
    review: dict
    value: object

    @property
    def shown(self):
        context = self.review["context"]
        return next((context[key] for key in ("arguments", "input", "output") if key in context), None)

    @property
    def replaced(self):
        """The tokens that the edit took out."""
        return set(_TOKEN.findall(json.dumps(self.shown))) - set(_TOKEN.findall(json.dumps(self.value)))


def dropped_edits(step, effect, arguments, edits):
    """How a write with these arguments would go against what people have changed."""
    own = [each for each in edits if each.step is step and _is_of_the_call(each, effect)]
    if own:
        if shop.validated(own[-1].value) != shop.validated(arguments):
            yield f"a person had changed its arguments to {own[-1].value}"
        return
    used = set(_TOKEN.findall(json.dumps(arguments)))
    for edit in edits:
        if used & edit.replaced and _bears_on(edit, step):
            yield f"a person had changed {edit.shown} to {edit.value} at {edit.step.path}"
        if (planned := _planned(edit, step)) and shop.validated(planned.get("args")) != shop.validated(arguments):
            yield f"a person had changed this step of the plan to {planned}"
    team = step.parent
    has_a_task = step.kind == "tool" and team.strategy == "own_task" and step.place == 0 and team.input != OWN_TASK
    if has_a_task and arguments.get("who") != OWN_TASK:
        yield "its strategy had given it another task"


def as_first_asked(step, call, edits):
    """A call, and those that people edited into it at its approvals."""
    calls = {call}
    for edit in reversed(edits):
        if edit.step is step and call_of(tool := edit.review["context"].get("tool"), edit.value) in calls:
            calls.add(call_of(tool, edit.shown))
    return frozenset(calls)


def _is_of_the_call(edit, effect):
    if edit.review["kind"] == "tool_approval":
        return edit.step.kind == "tool" or edit.review["effect"] == effect
    return edit.step.kind == "tool" and "input" in edit.review["context"]


def _bears_on(edit, step):
    """A review member's edit is of a value, wherever that is used. A breakpoint's is of one step's input or output."""
    if is_a_members_question(edit.step, edit.review):
        return True
    written = json.dumps(step.member.get("args"))
    if edit.review["kind"] in AFTER_WORK_KINDS:
        return f"steps.{edit.step.member.get('id')}.output" in written
    around = [each for each in step.line[:-1] if each.is_fan == ("${item" in written)]
    return bool(re.search(r"\$\{(input|item)", written)) and around[-1:] == [edit.step]


def _planned(edit, step):
    """The step of an edited plan that this one carries out."""
    if edit.step.parent is step.parent and edit.step.key.startswith("plan-review") and step.key.startswith("step-"):
        is_a_plan = is_a_members_question(edit.step, edit.review) and isinstance(edit.value, list)
        planned = edit.value[int(step.key.split("-")[1]) - 1] if is_a_plan else {}
        return planned if "tool" in planned and "-try-" not in step.key else None
    return None


def must_offer_an_edit(step):
    """The plain case: in a sequence, a review of the draft just before it, and then a write that refers to that."""
    team = step.parent
    if team.strategy != "sequential" or step.place != 1 or len(members := members_of(team.body)) != 3:
        return False
    draft, _, write = members
    plain = draft.get("tool") == "draft" and "for_each" not in draft and team.children[0].status == "succeeded"
    return plain and f"steps.{draft['id']}.output" in json.dumps(write.get("args"))
