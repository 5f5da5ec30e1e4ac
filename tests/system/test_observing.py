import json
import re
from pathlib import Path

import pytest

from roundel_service.services import service_names
from tests.support.collector import collector
from tests.support.deployment import agent, call, script, team
from tests.support.waiting import until

REPOSITORY = Path(__file__).parents[2]
TRACE, CALLER = "ab" * 16, "cd" * 8
SECRET = "hunter2-hunter2"
PRICED = {"price": {"input": 1, "output": 2}}
CONFIGURATION = {
    "models": {"default": script([call("refund", order="private-order", cents=5)], "private-answer") | PRICED},
    "secrets": ["PAYMENTS_KEY"],
}


@pytest.fixture
def spans():
    with collector() as (url, found):
        yield {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": "50", "PAYMENTS_KEY": SECRET}, found


def start(roundel, *members, input):
    body = {"definition": team({"agent": "agent"}, *members), "uses": [agent("default", "refund", memory=True)]}
    headers = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
    run = roundel.client.runs.get(
        roundel.http.post("/v1/runs", json=body | {"input": input}, headers=headers).json()["id"]
    )
    return run, roundel.pending(run)[0]


@pytest.mark.long
def test_one_connected_trace_follows_a_run_through_all_six_services_and_a_restart(deploy, spans):
    environment, found = spans
    roundel = deploy(*service_names(), configuration=CONFIGURATION, environment=environment)
    roundel.client.plugins.install("redact")
    roundel.client.plugins.enable("redact")
    run, review = start(roundel, {"plugin": "redact", "action": "text", "args": {"text": "x"}}, input="private-input")
    until(lambda: roundel.of("review")[0].metric("roundel_reviews_pending") == 1)
    (orchestrator,) = roundel.of("orchestrator")
    assert orchestrator.stop() == 0
    orchestrator.start().ready()
    roundel.client.reviews.decide(review.id, "approve")
    assert roundel.ended(run).status == "succeeded"

    def whole():
        ours = [span for span in found if span.trace == TRACE]
        known = {CALLER, *(span.id for span in ours)}
        services = {span.service.removeprefix("roundel-") for span in ours}
        return all(span.parent in known for span in ours) and services == set(service_names()) and ours

    until(lambda: any(span.name == "run team" for span in found))
    ours = until(whole, 10)
    by_id = {span.id: span.name for span in ours}
    assert len(by_id) == len(ours)
    assert {(span.name, by_id.get(span.parent)) for span in ours} >= {
        ("POST /v1/runs", None),
        ("run team", "POST /v1/runs"),
        ("invoke_workflow team", "run team"),
        ("invoke_agent agent", "invoke_workflow team"),
        *((name, "invoke_agent agent") for name in ("chat default", "execute_tool refund", "review tool_approval")),
        ("process memory.retrieve", "invoke_agent agent"),
        ("execute_tool redact.text", "step redact.text"),
    }
    chats = [span.attributes for span in ours if span.name == "chat default"]
    assert sum(each["gen_ai.usage.input_tokens"] for each in chats) == roundel.ended(run).usage.input_tokens
    assert "private-" not in repr(found)
    assert orchestrator.metric("roundel_runs_ended_total") == orchestrator.metric("roundel_model_calls_total") == 1
    assert orchestrator.metric("roundel_model_cost_usd_total") > 0


@pytest.mark.long
def test_content_is_in_spans_only_if_asked_for_and_without_secrets(deploy, spans):
    environment, found = spans
    roundel = deploy("dev", configuration=CONFIGURATION, environment=environment | {"ROUNDEL_TRACE_CONTENT": "true"})
    run, review = start(roundel, call("misbehave", how="raise"), input={"note": SECRET, "password": "swordfish"})
    roundel.client.reviews.decide(review.id, "approve")
    until(lambda: any(span.name == "run team" for span in found))
    first, last = (span.attributes for span in found if span.name == "chat default")
    assert json.loads(first["gen_ai.input.messages"])[0]["role"] == "user"
    assert "private-answer" in last["gen_ai.output.messages"]
    assert any("refunded 5" in span.attributes.get("gen_ai.tool.call.result", "") for span in found)
    assert SECRET not in repr(found) and "swordfish" not in repr(found)
    (line,) = (each for each in roundel.logged("warning") if each["event"] == "tool_raised")
    assert (line["run"], line["step"], line["trace_id"]) == (run.id, "team/misbehave", TRACE)


def test_every_metric_is_in_the_manual():
    source = "".join(it.read_text() for top in ("apps", "libs", "services") for it in (REPOSITORY / top).rglob("*.py"))
    manual = (REPOSITORY / "docs/observing.md").read_text()
    made = re.findall(r'(?:Counter|Gauge|Histogram|Metric)\(\s*"roundel_(\w+)"', source)
    assert len(made) > 30 and [name for name in made if not re.search(f"`{name}(_total)?`", manual)] == []
