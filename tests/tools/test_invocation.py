import asyncio
import itertools
import sys
import threading
from base64 import b64decode
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

from roundel import ToolContext, UnknownOutcome, tool
from roundel_contracts.configuration import Rule
from roundel_contracts.reviews import Approval
from roundel_core.tool_calls import call_digest
from roundel_tools.pipeline.executor import CallNotStarted, ToolExecutor


@tool
def refund(order: str, cents: int = 20_000):
    """Refund an order."""
    return cents


@tool(effect="read")
async def whoami(ctx: ToolContext, json: bool = False):
    return [ctx.idempotency_key, ctx.run_id, ctx.step, ctx.workspace, ctx.started_by, json]


def stages(answer):
    return [f"{stage['stage']} {stage['status']}" for stage in answer.stages]


def test_a_tool_describes_itself_and_is_still_a_function():
    assert (refund("7", 5), refund.spec.effect, refund.spec.description) == (5, "write", "Refund an order.")
    assert refund.spec.parameters["properties"] == {
        "order": {"type": "string"},
        "cents": {"type": "integer", "default": 20_000},
    }
    assert list(whoami.spec.parameters["properties"]) == ["json"]


async def test_a_call_passes_six_stages(use):
    answer = await use(whoami, {"json": True})
    assert answer.result == ["eff_1", "run_1", "a", "default", "ada", True]
    assert stages(answer) == [
        f"{name} ok" for name in ("discover", "validate", "authorize", "check_cancel", "execute", "format")
    ]


@pytest.mark.parametrize(
    ("which", "arguments", "options", "stage", "words"),
    [
        ("grepp", {}, {}, "discover", "Did you mean 'grep'?"),
        (refund, {"order": "7"}, {"pinned_effect": "read"}, "discover", "now it writes"),
        (refund, {"order": "7", "cent": 1}, {}, "validate", "Did you mean 'cents'?"),
        (refund, '{"order": ', {}, "validate", "must be a JSON object"),
        (refund, {"order": "7"}, {"permissions": {"tools": {"re*": "deny"}}}, "authorize", "does not permit"),
        (refund, {"order": "7"}, {"cancelled": ["eff_1"]}, "check_cancel", "stopped"),
    ],
)
async def test_a_stage_that_fails_gives_an_error_that_the_model_can_act_on(
    use, which, arguments, options, stage, words
):
    answer = await use(which, arguments, **options)
    assert (stages(answer)[-1], words in answer.error.message) == (f"{stage} failed", True)


LARGE = {"tool": "refund", "when": {"arguments.cents": {"$gt": 10_000}}}


@pytest.mark.parametrize(
    ("permissions", "arguments", "expected"),
    [
        ({}, {"cents": 1}, "ask"),
        ({"tools": {"refund": "allow"}}, {"cents": 1}, "returned"),
        ({"tools": {"refund": "allow", "*": "ask"}}, {"cents": 1}, "returned"),
        ({"tools": {"refund": "allow", "*": "deny"}}, {"cents": 1}, "errored"),
        ({"tools": {"refund": "allow"}, "rules": [LARGE | {"action": "ask"}]}, {"cents": 10_000}, "returned"),
        ({"tools": {"refund": "allow"}, "rules": [LARGE | {"action": "ask"}]}, {"cents": "10001"}, "ask"),
        ({"tools": {"refund": "allow"}, "rules": [LARGE | {"action": "ask"}]}, {}, "ask"),
        ({"rules": [LARGE | {"action": "allow"}, LARGE | {"action": "ask"}]}, {}, "ask"),
        ({"tools": {"refund": "deny"}, "rules": [LARGE | {"action": "allow"}]}, {}, "errored"),
    ],
)
async def test_permissions(use, permissions, arguments, expected):
    assert (await use(refund, {"order": "7", **arguments}, permissions)).answer == expected


async def test_a_read_is_allowed_unless_it_is_listed(use):
    assert (await use(whoami, {}, {})).answer == "returned"


async def test_an_approval_is_good_for_exactly_its_arguments_and_not_against_a_deny(use):
    asked = await use(refund, {"order": "7", "cents": "50"}, {})
    assert asked.arguments == {"order": "7", "cents": 50}
    approval = Approval(review="rev_1", digest=call_digest("refund", asked.arguments), policy=asked.policy)
    assert (await use(refund, asked.arguments, {}, approval=approval)).result == 50
    assert (await use(refund, {"order": "7", "cents": 500}, {}, approval=approval)).answer == "ask"
    assert (await use(refund, asked.arguments, {"tools": {"refund": "deny"}}, approval=approval)).answer == "errored"


async def test_a_reviewer_is_shown_the_defaults_that_the_call_would_get(use):
    @tool
    def wipe(name: str, everything: bool = True, sloppy: str = None): ...  # noqa: RUF013

    asked = await use(wipe, {"name": "x"}, {})
    assert (asked.arguments, asked.defaults) == ({"name": "x"}, {"everything": True})


@dataclass
class Receipt:
    amount: Decimal
    day: date


@pytest.mark.parametrize(
    ("result", "kept"),
    [
        (Receipt(Decimal("1.10"), date(2030, 1, 2)), {"amount": "1.10", "day": "2030-01-02"}),
        ({1: float("nan"), "s": {2}}, {"1": "NaN", "s": [2]}),
        ({"out": b"s3cret"}, {"out": "***"}),
        ({"caf\u00e9\ud800": 1}, {"caf\u00e9\ufffd": 1}),
        ({"key": "the s3cret one"}, {"key": "the *** one"}),
    ],
)
async def test_a_result_becomes_json_without_secrets(use, result, kept):
    assert (await use(tool(name="give")(lambda: result), {})).result == kept


async def test_a_long_result_is_kept_whole_and_shown_as_a_marked_excerpt(use):
    answer = await use(tool(name="give")(lambda: "x" * 60_000), {})
    assert (len(answer.result), answer.excerpt[-25:]) == (60_000, "000 of 60000 characters.]")


async def test_binary_output_is_kept_whole_without_secrets_and_shown_as_a_mark(use):
    answer = await use(tool(name="give")(lambda: b"\xff s3cret"), {})
    assert (answer.excerpt, b64decode(answer.result["binary"][0]["base64"])) == (
        "[8 bytes of binary data]",
        b"\xff ***",
    )


CIRCULAR = []
CIRCULAR.append(CIRCULAR)


class Unprintable:
    def __str__(self):
        sys.exit(1)


UNKEEPABLE = {
    "large": "x" * 1_000_001,
    "large binary": b"\xff" * 1_000_001,
    "circular": CIRCULAR,
    "huge number": [10**5000],
    "endless": {"rows": itertools.count()},
    "multiplied": [["x" * 1000] * 10_000] * 10_000,
    "unprintable": Unprintable(),
}


@pytest.mark.parametrize("result", UNKEEPABLE.values(), ids=UNKEEPABLE)
async def test_a_result_that_cannot_be_kept_says_that_the_call_ran(use, result):
    error = (await use(tool(name="give")(lambda: result), {})).error
    assert (error.message.startswith("The call ran"), error.retryable) == (True, False)


async def test_a_tool_that_exits_fails_its_own_call(use):
    @tool
    async def leave():
        sys.exit(3)

    assert (await use(leave, {})).error.message == "SystemExit: 3"
    assert (await use(whoami, {})).answer == "returned"


async def test_a_task_that_exits_inside_a_tool_leaves_the_async_tools_running(use):
    async def inner():
        sys.exit(3)

    @tool
    async def leave():
        await asyncio.create_task(inner())

    assert (await use(leave, {})).error.message == "SystemExit: 3"
    assert (await use(whoami, {})).answer == "returned"


async def test_a_flood_in_an_exception_is_cut_and_marked(use):
    @tool
    def shout():
        raise ValueError("s3cret " * 1_000_000)

    message = (await use(shout, {})).error.message
    assert (len(message) < 5000, "s3c" in message, message.endswith("characters.]")) == (True, False, True)


@pytest.mark.parametrize(("effect", "expected"), [("write", "unknown"), ("idempotent", "errored"), ("read", "errored")])
async def test_only_a_write_can_have_an_unknown_outcome(use, effect, expected):
    @tool(effect=effect)
    def doubt():
        raise UnknownOutcome("The line went dead.")

    assert (await use(doubt, {}, pinned_effect=effect)).answer == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"timeout_seconds": 0}, "above zero"),
        ({"timeout_seconds": "5"}, "above zero"),
        ({"resource": "file"}, "names 'file'. Its parameters are: path"),
        ({"resource": lambda file: file}, "names 'file'"),
        ({"resource": "path", "effect": "read"}, "only reads"),
    ],
)
def test_an_option_that_cannot_work_is_refused_as_the_tool_is_defined(options, words):
    with pytest.raises(ValueError, match=words):
        tool(name="save", **options)(lambda path: None)


async def test_a_write_that_began_is_never_reported_as_cancelled(use):
    @tool
    async def give_up():
        raise asyncio.CancelledError

    assert (await use(give_up, {})).error.code == "tool_error"


async def test_when_hung_tools_hold_every_thread_a_call_is_refused_and_not_queued():
    executor, let_go, ran = ToolExecutor(1), threading.Event(), []
    hung = executor.start(let_go.wait, {}, float("inf"))
    refused = executor.start(lambda: ran.append(1), {}, float("inf"))
    let_go.set()
    assert (await hung.wait(30), type(refused.error), ran) == (True, CallNotStarted, [])
    executor.close()


@pytest.mark.parametrize("path", ["private/a.txt", "./private/a.txt", "notes/../private//a.txt", "link/a.txt"])
async def test_a_rule_sees_one_spelling_of_a_path(use, root, path):
    (root / "private").mkdir()
    (root / "link").symlink_to("private")
    rules = {"rules": [{"tool": "*_file", "when": {"arguments.path": {"$regex": "^private/"}}, "action": "deny"}]}
    assert (await use("read_file", {"path": path}, rules)).error.code == "denied"


async def test_nobody_is_asked_about_a_write_that_would_be_refused(use):
    assert "outside the folder" in (await use("write_file", {"path": "../a", "content": ""}, {})).error.message


@pytest.mark.parametrize(
    "when", [{"arguments.cent": 5}, {"arguments.cents": {"$gt": "10,000"}}, {"arguments.live": "yes"}]
)
async def test_a_rule_that_could_never_hold_stops_its_tool(use, when):
    @tool
    def charge(cents: int, live: bool | None = True):
        raise AssertionError

    rules = {"tools": {"charge": "allow"}, "rules": [{"tool": "charge", "when": when, "action": "ask"}]}
    assert "is wrong at arguments." in (await use(charge, {"cents": 5}, rules)).error.message


def test_a_policy_on_a_rule_that_does_not_ask_is_refused():
    with pytest.raises(ValueError, match="nobody is asked"):
        Rule(tool="refund", action="allow", review={"quorum": 2})
