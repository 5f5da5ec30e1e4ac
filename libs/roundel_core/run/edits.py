"""Whether a `review:` member offers `modify`: only where nothing would go on with what the edit replaces."""

import re

from roundel_contracts.definitions import Member, Workflow
from roundel_contracts.values import as_text
from roundel_core.run import members
from roundel_core.run.state import Run, Step
from roundel_core.strategies import STRATEGIES

_INPUT, _ITEM = re.compile(r"\$\{\s*input\b"), re.compile(r"\$\{\s*item\b")
_IN_ORDER = ("sequential", "nested_sequential")
_ONE_OF = ("conditional", "multi_conditional")


def is_editable(run: Run, step: Step) -> bool:
    """Nobody may change what another is approving at the same time, nor one of several things that a join brought."""
    if _has_company(run, step) or isinstance(step.brief.shown, dict):
        return False
    return bool(step.given or step.brief.shown) or not _input_lives_on(run, step)


def _has_company(run: Run, step: Step) -> bool:
    """Whether members that began with it, or with a team around it, were given the same output."""
    while step.given and (team := run.team_of(step)):
        if any(
            each is not step and each.wave == step.wave and step.given[-1] in each.given
            for each in team.children.values()
        ):
            return True
        if run.steps[step.given[-1]].above == team.path:
            return False
        step = team
    return False


def _input_lives_on(run: Run, review: Step) -> bool:
    """With nothing before it, a review shows the input. An edit is only its output, and the input stays as it was."""
    step = review
    while team := run.team_of(step):
        behind = {each.index for each in team.children.values() if each.ended or each is step}
        ahead = [seat.member for seat in team.seats if seat.index not in behind and team.strategy not in _ONE_OF]
        in_line = step is review and team.strategy in _IN_ORDER
        if _goes_by_its_input(team) or any(_gets_the_input(each, in_line) for each in ahead):
            return True
        step = team
    return False


def _goes_by_its_input(team: Step) -> bool:
    if not isinstance(workflow := team.team, Workflow):
        return team.strategy == "pipeline" or (team.strategy is not None and team.strategy not in STRATEGIES)
    nodes = [node for node in workflow.nodes if node.type in ("condition", "output")]
    whens = [*(node.when for node in nodes), *(edge.when for edge in workflow.edges)]
    judged = any(isinstance(when, str) or '"input' in as_text(when) for when in whens)
    return judged or any(_INPUT.search(as_text(node.value)) for node in nodes)


def _gets_the_input(member: Member, in_line: bool) -> bool:
    """An agent that follows the review in a sequence is given the edit in its place."""
    if members.template(member, None) is None:
        return not (in_line and member.kind in ("agent", "skill"))
    written = as_text([member.for_each, member.args, member.input, member.review])
    return bool(_INPUT.search(written) or (member.for_each is None and _ITEM.search(written)))
