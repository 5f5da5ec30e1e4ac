"""What a type checker sees of the SDK."""

import re
import subprocess
import sys

import pytest

from roundel import Agent, events
from roundel.definitions import AgentKeys, TeamKeys
from roundel_contracts import definitions
from roundel_contracts.events import PAYLOADS

PROGRAM = """
from typing import Any, Literal, assert_type

from pydantic import BaseModel

from roundel import Agent, AsyncClient, Client, Team, ToolContext, WorkflowContext, events, tool, workflow
from roundel.definitions import Typed

class Case(BaseModel):
    id: str

class Verdict(BaseModel):
    cents: int

judge = Agent("judge", "Decide.", input=Case, output=Verdict, tools=["look"], model="best")
client, case = Client(), Case(id="1")

assert_type(client.runs.start(judge, case).wait().result(), Verdict)
assert_type(client.runs.start("judge", case, output=list[Verdict]).result(), list[Verdict])
assert_type(client.runs.get("run", output=Verdict | None).result(), Verdict | None)
assert_type(client.runs.start(Agent("a", output=Literal["yes", "no"]), 1).result(), Literal["yes", "no"])
assert_type(client.runs.start(Team("t", members=[judge, {"tool": "x"}], else_=judge), {"a": 1}).result(), Any)
assert_type(client.runs.start({"members": []}, "text").result(), Any)
assert_type(client.definitions.apply([judge, Agent("plain")])[0].name, str)

async def start(client: AsyncClient, workflow: Typed[Case, Verdict]) -> None:
    assert_type(await (await client.runs.start(workflow, case)).result(), Verdict)
    await client.runs.start(workflow, Verdict(cents=1))  # wrong

for event in client.events():
    if isinstance(event.payload, events.ModelCompleted):
        assert_type(event.payload.usage.input_tokens, int)
        event.payload.usag  # wrong

@tool
def refund(ctx: ToolContext, case: str, cents: int) -> str: return ""

@tool(effect="read")
async def look(case: str) -> Verdict: return Verdict(cents=1)

@workflow
async def dispute(ctx: WorkflowContext, case: Case) -> Verdict:
    assert_type(await ctx.call(refund, case=case.id, cents=1), str)
    assert_type(await ctx.review("So?", await ctx.call(look, case=case.id), quorum=2), Verdict)
    assert_type(await ctx.run(judge, case), Verdict)
    await ctx.call(refund, case=case.id, cnets=1)  # wrong
    await ctx.call(look, case=7)  # wrong
    await ctx.review("So?", qorum=2)  # wrong
    await ctx.run(judge, "text")  # wrong
    return await ctx.wait_for("settled", key=case.id, output=Verdict)

assert_type(client.runs.start(dispute, case).result(), Verdict)
client.runs.start(dispute, "text")  # wrong
Agent("a", modle="best")  # wrong
Agent("a", max_iterations="many")  # wrong
Team("t", round=3)  # wrong
Team("t", members=["judge"])  # wrong
client.runs.start(judge, "text")  # wrong
client.runs.start(judge, {"id": "1"})  # wrong
client.runs.start(judge, case, threed="t")  # wrong
client.runs.start(judge, case).result().cent  # wrong
client.signals.send("paid", kee="k")  # wrong
client.documents.search("tea", colection="c")  # wrong
"""


@pytest.mark.long
def test_mypy_finds_each_mistake_and_nothing_else(tmp_path):
    """mypy runs with no settings of ours, on the package as it is installed."""
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = {f"program.py:{nth}" for nth, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# wrong")}
    assert set(re.findall(r"(?m)^(.+): error", said)) == wrong, said


@pytest.mark.parametrize(("keys", "contract"), [(AgentKeys, definitions.Agent), (TeamKeys, definitions.Team)])
def test_every_key_of_a_file_is_a_keyword(keys, contract):
    written = {field.alias or name for name, field in contract.model_fields.items()}
    keywords = {key.removesuffix("_") for key in keys.__annotations__}
    assert written - keywords <= {"kind", "name", "prompt", "strategy", "members"}


def test_every_type_of_event_has_its_class_exported():
    ours = [each for each in PAYLOADS.values() if each.__module__.startswith("roundel")]
    assert [each for each in ours if getattr(events, each.__name__, None) is not each] == []


@pytest.mark.parametrize("keys", [{"output": int, "output_schema": {}}, {"output": {"type": "object"}}])
def test_a_schema_is_not_taken_for_a_type(keys):
    with pytest.raises(TypeError, match="output_schema"):
        Agent("judge", **keys)
