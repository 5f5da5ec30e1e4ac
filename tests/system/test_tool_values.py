"""Values on their way to and from tools. A Decimal gets the digits that were written, whoever wrote them."""

import json
from contextlib import suppress
from decimal import Decimal

import pytest

from roundel import ApiError
from roundel_values.json_values import parse
from tests.support.deployment import agent, call, team
from tests.support.waiting import until

LONG = "2.000000000000000075"

FILES = {
    "roundel.yaml": f"""
permissions: {{tools: {{post: allow}}}}
models:
  payer:
    provider: scripted
    script:
      - tool_calls: [{{name: wire, arguments: {{amount: {LONG}}}}}]
      - tool_calls: [{{name: wire, arguments: {{amount: {LONG}0}}}}]
      - text: Done.
  planner:
    provider: scripted
    script:
      - tool_calls: [{{name: todo, arguments: {{items: '[{{"text": "Pay"}}]'}}}}, {{name: post, arguments: {{}}}}]
      - tool_calls: [{{name: post, arguments: {{}}}}]
  vague: {{provider: scripted, script: [text: '{{"due": "soon"}}']}}
  seer: {{provider: scripted, script: [text: Seen.], abilities: [vision]}}
  pricer: {{provider: scripted, script: [text: '{{"amount": 19.90}}']}}
""",
    "tools/money.py": """
from decimal import Decimal
from roundel import tool

@tool(effect="read")
def quote(amount: Decimal) -> str:
    return str(amount)

@tool(effect="read")
def relay(value) -> dict:
    return {"same": value, "fee": Decimal("1.10")}

@tool(effect="read")
def archive() -> dict:
    return {"zip": b"PK\\x03\\x04" + bytes(range(40)), "logo": b"\\x89PNG" + bytes(range(40))}

@tool
def post() -> object:
    return object()

@tool
def wire(amount: Decimal) -> str:
    return str(amount)
""",
    "shop/rates.py": "VAT = 19\n",
    "shop/prices.py": "from shop import rates\nVAT = rates.VAT\n",
    "late.py": "FEE = 1\n",
    "tools/tax.py": """
from roundel import tool
from shop.prices import VAT

@tool(effect="read")
def tax() -> list:
    import late
    return [VAT, late.FEE]
""",
    "teams/fixed.yaml": "strategy: sequential\nmembers: [{tool: quote, args: {amount: 1234567890123456.70}}]\n",
    "teams/given.yaml": "strategy: sequential\nmembers: [{tool: quote, args: {amount: '${input.amount}'}}]\n",
}


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module("dev", files=FILES)


def test_from_yaml_and_from_a_runs_input(roundel):
    assert roundel.run("fixed").output == "1234567890123456.70"
    for amount in ("10.5", "10.50"):
        roundel.write({"teams/fixed.yaml": FILES["teams/fixed.yaml"].replace("1234567890123456.70", amount)})
        until(lambda amount=amount: roundel.run("fixed").output == amount)
    started = roundel.http.post("/v1/runs", content='{"target": "given", "input": {"amount": 10.50}}').json()
    assert roundel.client.runs.get(started["id"]).result(30) == "10.50"
    first = json.loads(roundel.http.get(f"/v1/runs/{started['id']}/events").text, parse_float=Decimal)["items"][0]
    assert str(first["data"]["input"]["amount"]) == "10.50"


def test_from_the_command_line(roundel):
    assert roundel.cli("run", "given", f'{{"amount": {LONG}}}').stdout == f"{LONG}\n"


def test_from_a_result_and_from_an_agents_answer(roundel):
    quotes = (call("quote", key, amount=f"${{steps.a.output.{key}}}") for key in ("same", "fee"))
    run = roundel.run(team(call("relay", "a", value="${input}"), *quotes), parse(LONG))
    assert [event["data"]["result"] for event in roundel.events(run, "tool.completed")[1:]] == [LONG, "1.10"]
    members = {"agent": "agent", "id": "a"}, call("quote", amount="${steps.a.output.amount}")
    roundel.client.definitions.apply([agent("pricer", output_schema={"type": "object"})])
    assert roundel.run(team(*members)).output == "19.90"


def test_from_a_model_through_its_review_and_an_equal_amount_is_a_repeat(roundel):
    run = roundel.run(agent("payer", "wire"))
    assert run.reviews[0].context["arguments"] == {"amount": LONG}
    roundel.client.reviews.decide(run.reviews[0].id, "approve")
    (repeat,) = roundel.pending(run)
    assert (repeat.kind, repeat.context["earlier"]["result"]) == ("repeat", LONG)


def test_from_a_reviewers_edit(roundel):
    run = roundel.run(team(call("wire", amount=2.0)))
    body = f'{{"decision": "modify", "value": {{"amount": {LONG}}}}}'
    assert roundel.http.post(f"/v1/reviews/{run.reviews[0].id}/decision", content=body).is_success
    assert run.result(30) == LONG


def test_a_review_shows_them_and_a_fork_keeps_them(roundel):
    run = roundel.run(
        team(call("relay", value="${input}"), {"review": "Go on?"}, call("quote", amount="${input}")), parse(LONG)
    )
    assert LONG in roundel.http.get(f"/v1/reviews/{run.reviews[0].id}").text
    assert LONG in roundel.http.get(f"/v1/runs/{run.id}/timeline").text
    fork = run.fork(at=roundel.events(run, "tool.completed")[0]["seq"])
    roundel.client.reviews.decide(roundel.pending(fork)[0].id, "approve")
    assert fork.result(30) == LONG
    for each in (run, fork):
        assert roundel.http.get(f"/v1/runs/{each.id}/verify").json()["valid"]


def test_the_runs_own_tools_read_json_text_and_a_write_with_a_bad_result_is_not_made_again_unasked(roundel):
    run = roundel.run(agent("planner", ["todo", "post"]))
    assert roundel.events(run, "tool.completed")[0]["data"]["result"] == "[pending] Pay"
    (review,) = run.reviews
    error = review.context["earlier"]["error"]
    assert (review.kind, error["code"], "What it changed stands" in error["message"]) == ("repeat", "bad_result", True)


def test_an_answer_that_breaks_a_format_fails_its_step(roundel):
    schema = {"properties": {"due": {"type": "string", "format": "date"}}}
    error = roundel.run(agent("vague", output_schema=schema, schema_retries=0)).error
    assert "due: 'soon' is not in the format 'date', such as 2030-01-31" in error.message


def test_dev_reads_the_projects_own_packages_again(roundel):
    def tax():
        with suppress(ApiError):  # While its file cannot be imported.
            return roundel.run(team(call("tax"))).output

    def becomes(expected, files):
        roundel.write(files)
        until(lambda: tax() == expected)

    becomes([19, 1], {})
    becomes([21, 1], {"shop/rates.py": "VAT = 21\n"})
    becomes([21, 2], {"late.py": "FEE = 2\n"})
    roundel.write({"shop/rates.py": "from shop.new import VAT\n"})
    until(lambda: any("shop.new" in entry.get("problem", "") for entry in roundel.logged("error")))
    becomes([25, 2], {"shop/new.py": "VAT = 25\n"})


def test_an_empty_list_of_collections_searches_nothing(roundel):
    roundel.client.documents.add([{"text": "The salary of Ann"}], "hr")
    found = [roundel.client.documents.search("salary", collection=each).items for each in (None, ["hr"], [])]
    assert list(map(len, found)) == [1, 1, 0]
    for memory, count in (({}, 1), ({"collections": []}, 0)):
        run = roundel.run(agent("pricer", memory=memory | {"graph": False}), "salary")
        assert json.dumps(roundel.events(run)).count("salary of Ann") == count


def test_a_later_agent_gets_no_base64_of_an_earlier_steps_output(roundel):
    roundel.client.definitions.apply([agent("seer", [], name="seer")])
    run = roundel.run(team(call("archive"), {"agent": "seer"}))
    (message,) = run.prompt(roundel.events(run, "model.requested")[0]["seq"])["messages"]
    assert "[44 bytes of application/zip]" in message["text"] and "UEsDB" not in message["text"]
    assert [each["type"] for each in message["attachments"]] == ["image"]


def test_a_webhooks_body_keeps_its_digits(roundel):
    nodes = [
        {"id": "in", "type": "trigger", "trigger": "webhook"},
        {"type": "tool", **call("quote", "q", amount="${input.0}")},
    ]
    roundel.client.definitions.apply([{"name": "hooked", "nodes": nodes, "edges": [{"from": "in", "to": "q"}]}])
    assert (
        roundel.client.runs.get(roundel.http.post("/v1/hooks/hooked", content=f"[{LONG}]").json()["id"]).result(30)
        == LONG
    )
