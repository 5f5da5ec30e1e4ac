"""Listed fields and patterns reach no table, message, reviewer or model, and a tool that asks gets them back."""

import hmac
import json
import subprocess

import pytest

from roundel_contracts.redaction import Redaction
from roundel_values.redaction import PLACEHOLDER, StreamRedactor, ValueRedactor, with_placeholders
from tests.support import plugins
from tests.support.collector import collector
from tests.support.deployment import agent, call, team
from tests.support.fake_exchange import Says
from tests.support.fake_models import FakeModel
from tests.support.waiting import until
from tests.support.web import Site, page

CARD, SSN, IBAN, EMAIL = "4111111111111111", "078-05-1120", "DE89370400440532013000", "ada@example.com"
HEX_ID = "ab54c0dec0dec0dec0dec0dec0dec0de"
"""An id that happens to have an IBAN's check digits."""
REDACT = {"fields": ["pan", "*_ssn"], "patterns": ["card", "iban", "email"]}


def shown(value):
    return ValueRedactor(Redaction(**REDACT)).redact(value, lambda kind, found: f"<{kind} {found[::-1]}>")


@pytest.mark.parametrize(
    ("text", "kind", "value", "around"),
    [
        ("Pay 4111 1111 1111 1111 12/27.", "card", CARD, "Pay {} 12/27."),
        ("in 2027 4111-1111-1111-1111", "card", CARD, "in 2027 {}"),
        ("3782\u00a0822463\u00a010005", "card", "378282246310005", "{}"),
        ("卡号4111111111111111。", "card", CARD, "卡号{}。"),
        (r'"a\n4111111111111111"', "card", CARD, r'"a\n{}"'),
        ("?q=x%204111111111111111&", "card", CARD, "?q=x%20{}&"),
        ("to DE89 3704 0044 0532 0130 00, now", "iban", IBAN, "to {}, now"),
        ("be68 5390 0754 7034 will do", "iban", "BE68539007547034", "{} will do"),
        ("Ask <a.b+c@mail-1.example.com>.", "email", "a.b+c@mail-1.example.com", "Ask <{}>."),
        (json.dumps({"User_SSN": SSN}), "field", SSN, '{{"User_SSN": "{}"}}'),
        (str({"pan": 4111111111111111}), "card", CARD, "{{'pan': '{}'}}"),
    ],
)
def test_a_value_is_found_as_people_write_it(text, kind, value, around):
    assert shown(text) == around.format(f"<{kind} {value[::-1]}>")


@pytest.mark.parametrize(
    "value",
    [
        "4111111111111112",
        1798761600002,
        0.4111111111111111,
        f"9fa{CARD}c0",
        f"redacted:card:{CARD}",
        "DE89370400440532013001",
        "@ada on a@b",
        "41111111-1111-1111-a456-426614174000",
        "be685390-0754-7034-a456-426614174000",
        HEX_ID,
        "Zm9v/GB82WeSt12345698765432+YmFy",
        {"pan": f"${{input.first}} redacted:card:{CARD}"},
        {"pan": None, "span": "x", "my_ssn": "${input.ssn}"},
    ],
)
def test_what_only_looks_like_a_value_stays(value):
    assert shown(value) == value


def test_all_inside_a_listed_field_is_replaced_and_so_are_keys_and_numbers():
    assert shown({"pan": {"a": ["xy", 12, True]}, EMAIL: int(CARD)}) == {
        "pan": {"a": ["<field yx>", "<field 21>", True]},
        f"<email {EMAIL[::-1]}>": f"<card {CARD[::-1]}>",
    }


@pytest.mark.parametrize("value", ["4111 1111 1111 1111", "gb82 west 1234 5698 7654 32", EMAIL, f'"pan": "{SSN}"'])
@pytest.mark.parametrize("size", [1, 3, 7])
def test_a_stream_stops_before_its_first_value(value, size):
    start, safe = "In 2027, as was agreed: ", StreamRedactor(Redaction(**REDACT))
    text = f"{start}{value} and so on."
    sent = "".join(safe.take(text[at : at + size]) for at in range(0, len(text), size))
    assert sent.startswith("In 2027, as was") and f'{start}"pan": '.startswith(sent)


def test_a_revealed_value_does_not_come_back_as_a_number_or_a_key():
    assert with_placeholders({"12345678": [12345678, 7]}, {"it": "12345678"}) == {"it": ["it", 7]}


TOOLS = f"""
from ledger_tools import record
from roundel import ToolContext, ToolError, tool

@tool(effect="read")
def customer(fails: bool = False, before: int = 170):
    if fails:
        raise ValueError("x" * before + " {CARD}")
    return {{"pan": "4111 1111 1111 1111", "tax_ssn": "{SSN}", "notes": "x" * 100_000 + " {EMAIL}"}}

@tool(reveal=["card", "who"])
def repay(card: str, who: dict[str, str], memo: str, ctx: ToolContext):
    record("repay", ctx, card=card, who=who, memo=memo)
    return f"Paid {{who['id']}} on {{card}}"

@repay.preview
def _(card: str, who: dict[str, str], memo: str):
    return f"Would pay {{who['id']}}"

@repay.compensate
def unpay(card: str, ctx: ToolContext):
    record("unpay", ctx, card=card)
"""
WORKFLOW = f"""
import asyncio

from roundel import WorkflowContext, workflow

def from_the_database():
    return "{IBAN}"

@workflow
async def reads(ctx: WorkflowContext) -> list[str]:
    return [await ctx.step(from_the_database), await ctx.call("echo", value="{EMAIL}")]

@workflow
async def shares(ctx: WorkflowContext) -> list[dict[str, str]]:
    return await asyncio.gather(*(ctx.call("echo", value={{key: "ab " * 6000}}) for key in ("memo", "pan", "note")))
"""
STREAM = {"Accept": "text/event-stream"}
PLUGIN = f"def card(*_, **__): return '{CARD}'"
PAN, WHO = "${steps.customer.output.pan}", {"id": "${steps.customer.output.tax_ssn}"}


def answer(request):
    """The model refunds the card that it was shown."""
    if "the scan" in request.messages[0].text and len(request.messages) == 1:
        arguments = {"card": "4111 1111 1111 1111", "who": {"tax_ssn": SSN}, "memo": ""}
        return Says(list(f"It says {IBAN}."), calls=[("repay", arguments)])
    if "the scan" in request.messages[0].text:
        return Says(["Write to ", EMAIL[:5], EMAIL[5:], " now."])
    told = [turn.text for turn in request.messages if turn.role == "tool"]
    if not told:
        return Says(calls=[("customer", {})])
    card = PLACEHOLDER.search(told[0])[0]
    return Says("Done.") if told[1:] else Says(calls=[("repay", {"card": card, "who": {"id": "c-7"}, "memo": card})])


@pytest.fixture(scope="module")
def model():
    with FakeModel("openai-compatible", answer) as model:
        yield model


@pytest.fixture(scope="module")
def roundel(deploy_for_module, model):
    configuration = {"redact": REDACT, "models": {"default": model.config()}}
    return deploy_for_module(
        "dev", configuration=configuration, files={"tools/cards.py": TOOLS, "workflows/reads.py": WORKFLOW}
    )


def given(roundel, run):
    return [each["arguments"] for each in roundel.ledger(run)]


def leaks(roundel, postgres, *more):
    """The values that are anywhere but where they are kept: in a table, in NATS's files, in the service's log."""
    dump = subprocess.check_output([postgres.bin / "pg_dump", "-T", "roundel.attachments", roundel.database_url])
    files = [*(roundel.folder / "nats").rglob("*.blk"), roundel.processes[0].log]
    everything = b"".join([dump, *(file.read_bytes() for file in files), *(each.encode() for each in more)])
    values = (CARD, "4111 1111", SSN, IBAN, EMAIL)
    return [each for each in values if each.encode() in everything or each.encode().hex().encode() in everything]


def test_an_agent_refunds_a_card_that_it_never_saw(roundel, model, shared_postgres):
    run = roundel.run(agent("default", ["customer", "repay"]), f"Refund {EMAIL}")
    (review,) = roundel.pending(run)
    placeholder = review.context["arguments"]["card"]
    roundel.client.reviews.decide(review.id, "approve", feedback=f"Or to {IBAN}")
    assert roundel.ended(run).output == "Done."
    (paid,) = given(roundel, run)
    assert (paid["card"], paid["memo"]) == (CARD, placeholder)
    assert roundel.events(run, "tool.completed")[-1]["data"]["result"] == f"Paid c-7 on {placeholder}"
    assert leaks(roundel, shared_postgres, run.export().decode(), repr(model.requests)) == []


def test_what_a_model_writes_by_itself_is_redacted_in_its_stream_too(roundel, shared_postgres):
    run = roundel.run(agent("default", ["repay"]), "Read the scan")
    with roundel.http.stream("GET", f"/v1/runs/{run.id}/events?deltas=true", headers=STREAM) as stream:
        run.handle(lambda review: "approve")
        heard = stream.read().decode()
    assert PLACEHOLDER.sub("it", roundel.ended(run).output) == "Write to it now."
    assert [(each["card"], each["who"]) for each in given(roundel, run)] == [(CARD, {"tax_ssn": SSN})]
    assert '"text":"Write to "' in heard and "ada@" not in heard
    assert leaks(roundel, shared_postgres, heard) == []


def test_a_value_that_a_tool_was_given_does_not_come_back_and_its_compensation_gets_it_too(roundel, shared_postgres):
    members = call("customer"), call("repay", card=PAN, who=WHO, memo=""), call("customer", id="again", fails=True)
    run = roundel.run(team(*members, compensate=True))
    run.handle(lambda review: "approve")
    assert [each["card"] for each in given(roundel, run)] == [CARD, CARD]
    assert given(roundel, run)[0]["who"] == {"id": SSN} and b"Would pay redacted:field:" in run.export()
    assert b"411111" not in run.export() and leaks(roundel, shared_postgres) == []


def test_the_gate_knows_the_same_card_in_another_spelling(roundel):
    roundel.client.definitions.apply(
        [team(call("repay", card="${input}", who={"id": "c"}, memo=""), call("customer", fails=True))]
    )
    first = roundel.client.runs.start("team", CARD, thread="same-card")
    first.handle(lambda review: "approve")
    second = roundel.client.runs.start("team", "4111-1111-1111-1111", thread="same-card")
    assert roundel.pending(second)[0].kind == "repeat"


def test_a_large_value_that_calls_share_is_redacted_only_where_its_field_is_listed(roundel):
    memo, pan, note = roundel.run("shares").output
    assert memo["memo"] == note["note"] == "ab " * 6000 and PLACEHOLDER.fullmatch(pan["pan"])


def test_workflows_signals_schedules_messages_and_memory_are_redacted(roundel, shared_postgres):
    client = roundel.client
    assert all(map(PLACEHOLDER.fullmatch, roundel.run("reads").output))
    client.signals.send("paid", {"card": "5555555555554444"}, key=EMAIL)
    client.schedules.create("yearly", "reads", {"pan": "for-a-schedule"}, cron="0 0 29 2 *")
    members = (
        {"wait": "paid", "key": "${input}"},
        call("repay", card="${steps.wait.output.card}", who={"id": IBAN}, memo=""),
    )
    run = client.runs.start(team(*members), EMAIL, metadata={"tax_ssn": SSN})
    run.handle(lambda review: "approve")
    assert [(each["card"], each["who"]) for each in given(roundel, run)] == [("5555555555554444", {"id": IBAN})]
    assert leaks(roundel, shared_postgres) == []
    assert roundel.sql("SELECT FROM roundel.attachments WHERE content = 'for-a-schedule'")

    client.memories.remember("Bo's card is 4012888888881881.")
    run = roundel.run(agent("default", [], memory=True), "Bo's card")
    assert b"Bo's card is redacted:card:" in run.export()


def test_erasing_the_last_run_that_has_a_value_destroys_it(roundel):
    kept = "SELECT FROM roundel.attachments WHERE content = 'only-here'"
    first, second = (roundel.run(team(call("echo", value="${input.pan}")), {"pan": "only-here"}) for _ in range(2))
    assert first.output == second.output and first.verify().valid
    first.erase()
    assert roundel.sql(kept)
    second.erase()
    assert not roundel.sql(kept)
    late = roundel.run(team(call("repay", card=first.output, who={}, memo="")))
    assert late.error.code == "invalid_arguments" and first.output in late.error.message


def test_a_search_finds_a_run_by_a_redacted_value(roundel):
    run = roundel.run(team(call("echo")), "Write to lin@example.org")
    assert [each.id for each in roundel.client.runs.list(q="lin@example.org")] == [run.id]


def test_an_error_that_is_cut_keeps_no_part_of_a_card(roundel):
    run = roundel.run(team(call("customer", fails=True, before=3973)))
    assert run.status == "failed" and b"411111" not in run.export()


@pytest.mark.long
def test_hooks_protocols_plugins_spans_and_notices_with_encryption_and_signing_on(deploy, model, shared_postgres):
    hook = {"verify": "hmac-sha256", "secret": "HOOK", "start": "team", "input": {"id": "${body.tax_ssn}"}}
    with collector() as (url, spans), Site({"/all": page()}) as site:
        configuration = {
            "redact": REDACT,
            "models": {"default": model.config()},
            "hooks": {"in": hook},
            "expose": {"definitions": ["team", "chat"]},
            "notify": {"all": {"url_env": "CHANNEL", "default": True}},
        }
        environment = {"HOOK": "s" * 20, "CHANNEL": f"json://{site.place}/all", "OTEL_EXPORTER_OTLP_ENDPOINT": url}
        environment |= dict.fromkeys(("ROUNDEL_ENCRYPTION_KEYS", "ROUNDEL_SIGNING_KEY"), "A" * 43 + "=")
        roundel = deploy("dev", configuration=configuration, files={"tools/cards.py": TOOLS}, environment=environment)
        client = roundel.client
        client.definitions.apply(
            [
                team(call("repay", card="c", who="${input}", memo="")),
                agent("default", ["customer", "repay"], name="chat"),
            ]
        )
        body = json.dumps({"tax_ssn": SSN}).encode()
        signature = {"x-signature": hmac.digest(b"s" * 20, body, "sha256").hex()}
        hooked = client.runs.get(roundel.http.post("/v1/hooks/in", content=body, headers=signature).json()["id"])
        until(lambda: site.asked)
        hooked.handle(lambda review: "approve")
        assert given(roundel, hooked)[0]["who"] == {"id": SSN}

        turns = [{"role": role, "content": f"{IBAN} {EMAIL}"} for role in ("user", "assistant", "user")]
        model.requests.clear()
        client.definitions.apply([agent("default", ["customer"], name="chat")])
        roundel.http.post("/openai/v1/chat/completions", json={"model": "chat", "messages": turns}).raise_for_status()
        assert "redacted:iban" in repr(model.requests)

        query = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": hooked.id}}
        for role, status in (("viewer", 403), ("reviewer", 200)):
            http = roundel.http_as(roundel.key(role, role)["key"])
            assert http.post("/a2a/team", json=query, headers={"A2A-Version": "1.0"}).status_code == status

        plugins.enabled(client, files={"main.py": PLUGIN}, tools=[], actions=[{"name": "card", "effect": "read"}])
        assert PLACEHOLDER.fullmatch(client.plugins.run("probe", "card", {}).output)

        asked = roundel.run(team({"review": f"Pay {IBAN}?"}, call("customer", fails=True)))
        asked.handle(lambda review: "approve")
        until(lambda: "tool_error" in repr(spans))
        exports = [each.export().decode() for each in (hooked, asked)]
        assert leaks(roundel, shared_postgres, *exports, repr(spans), repr(model.requests), repr(site.asked)) == []
        hooked.erase()
        key = json.loads(roundel.cli("log", "checkpoint").stdout)["public_key"]
        assert roundel.cli("log", "verify", "--public-key", key).returncode == 0
