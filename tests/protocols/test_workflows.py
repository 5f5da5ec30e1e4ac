"""Python workflows behind the protocols: their types, and mistakes in their code."""

import json

import pytest
from jsonschema import Draft202012Validator

from tests.protocols.shop import runs_about, unique
from tests.protocols.test_every_protocol import PROTOCOLS, json_rpc
from tests.support.waiting import until

pytestmark = pytest.mark.long
WORKFLOWS = """
from pydantic import BaseModel
from roundel import WorkflowContext, workflow


class Node(BaseModel):
    name: str
    children: list["Node"] = []


@workflow
async def tree(ctx: WorkflowContext, node: Node) -> Node:
    return node


@workflow
async def names(ctx: WorkflowContext, nodes: list[Node]) -> list[Node]:
    return nodes


@workflow
async def buggy(ctx: WorkflowContext, text: str) -> str:
    raise KeyError("no such rate")
"""


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    expose = {"definitions": ["tree", "names", "buggy"], "wait_seconds": 0}
    return deploy_for_module("dev", configuration={"expose": expose}, files={"workflows/all.py": WORKFLOWS})


@pytest.fixture(scope="module")
def key(roundel):
    return roundel.key("member", "ada")["key"]


def test_a_models_fields_are_the_arguments_of_an_mcp_tool(roundel, key):
    def result(method, **params):
        text = PROTOCOLS["mcp"].send(roundel, key, json=json_rpc(method, **params)).text
        return json.loads(text.rpartition("data:")[2])["result"]

    node, tools = {"name": "a", "children": [{"name": "b", "children": []}]}, result("tools/list")["tools"]
    for tool, given, got in (tools[0], node, node), (tools[1], {"input": [node]}, {"result": [node]}):
        assert result("tools/call", name=tool["name"], arguments=given)["structuredContent"] == got
        Draft202012Validator(tool["inputSchema"]).validate(given)
        Draft202012Validator(tool["outputSchema"]).validate(got)
    assert not Draft202012Validator(tools[0]["inputSchema"]).is_valid({"name": "a", "children": [{}]})


def test_a_client_is_told_of_a_mistake_in_the_code_and_gets_the_same_run_once_it_is_mended(roundel, key):
    words = {name: unique() for name in PROTOCOLS}
    for name, protocol in PROTOCOLS.items():
        assert "no such rate" in protocol.send(roundel, key, words[name], "buggy").text
    streamed = PROTOCOLS["openai"].body("buggy", words["openai"]) | {"stream": True}
    assert '"code":"workflow_bug"' in PROTOCOLS["openai"].send(roundel, key, json=streamed).text
    roundel.write({"workflows/all.py": WORKFLOWS.replace('raise KeyError("no such rate")', 'return "mended " + text')})
    for name, protocol in PROTOCOLS.items():
        until(lambda: runs_about(roundel, words[name])[0].status == "succeeded", 90)  # noqa: B023
        assert f"mended {words[name]}" in protocol.send(roundel, key, words[name], "buggy").text
        assert len(runs_about(roundel, words[name])) == 1
