"""What a `durable` agent's model writes is redacted in each framework's own form of the reply too."""

import pytest

from roundel_values.redaction import PLACEHOLDER
from tests.frameworks.project import FRAMEWORKS, did, options_for, output
from tests.support.fake_models import FakeModel, Says
from tests.tools.test_redaction import CARD, IBAN, REDACT, leaks

pytestmark = pytest.mark.long


def answer(request):
    return Says(list(f"Paid {IBAN}.")) if request.replies else Says(calls=[("repay", {"order": CARD, "cents": 9})])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_value_that_the_model_wrote_reaches_no_table_tool_or_later_prompt(deploy, shared_postgres, framework):
    with FakeModel("openai-compatible", answer) as model:
        options = options_for(framework, model)
        options["configuration"]["redact"] = REDACT | {"fields": ["name", "*_id"]}
        roundel = deploy("dev", **options)
        said = output(roundel.run("support", "Read the scan"))
    assert [PLACEHOLDER.sub("it", each) for each in (said, *did(roundel))] == ["Paid it.", "repay it 9"]
    assert leaks(roundel, shared_postgres, repr(model.requests)) == []


OWN_NODE = f"""
from langgraph.graph import MessagesState, StateGraph

async def think(state):
    return {{"messages": [await model.ainvoke("Pay to {IBAN}")]}}

own_node = durable(StateGraph(MessagesState).add_node(think).set_entry_point("think").compile())

@workflow
async def in_a_node(ctx: WorkflowContext, text: str) -> None:
    await own_node.ainvoke({{"messages": text}})
"""


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_value_that_the_agents_code_puts_into_a_prompt_is_never_sent(deploy, shared_postgres, framework):
    with FakeModel("openai-compatible", answer) as model:
        options, is_a_graph = options_for(framework, model), framework == "langgraph"
        options["configuration"]["redact"] = REDACT
        source = options["files"]["workflows/desk.py"].replace("Be brief.", f"The card is {CARD}.")
        options["files"]["workflows/desk.py"] = source + OWN_NODE * is_a_graph
        roundel = deploy("dev", **options)
        for name in ("support", "in_a_node") if is_a_graph else ("support",):
            run = roundel.run(name, "Hello")
            assert (run.status, run.error and run.error.code) == ("failed", "unredacted_prompt"), run.paused_for
    assert (model.requests, leaks(roundel, shared_postgres, "")) == ([], [])
