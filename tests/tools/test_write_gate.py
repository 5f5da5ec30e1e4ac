"""The worker's side of the write gate: identities, `must_ask`, and defaults that a reviewer has not seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, Literal
from uuid import uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from roundel import tool
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.policies import Policy
from roundel_contracts.reviews import Approval
from roundel_core.tool_calls import call_digest, call_identity
from roundel_tools.pipeline.json_schema import arguments_model
from roundel_tools.worker.plugins import PluginTool


class Payee(BaseModel):
    name: str
    bank_code: str = Field("main", alias="bank")
    tags: list[str] = Field(default_factory=list)


@dataclass
class Address:
    city: str
    country: str = "DE"


class Card(BaseModel):
    kind: Literal["card"] = "card"


class Cash(BaseModel):
    kind: Literal["cash"] = "cash"


@tool
def pay(
    cents: int = 1,
    payee: Payee | None = None,
    amount: Decimal = Decimal("1.0"),
    at: datetime | None = None,
    seats: frozenset[int] = frozenset(),
    pin: SecretStr | None = None,
    email: Annotated[str, AfterValidator(str.lower)] = "",
    address: Address | None = None,
    by: Card | Cash | None = None,
):
    return "paid"


def of_schema(schema):
    """A tool that is known by its JSON Schema alone, as a plugin's and an MCP server's are."""
    spec = ToolSpec(name="remote", description="", parameters=schema, effect="write")
    found = SimpleNamespace(spec=spec, timeout_seconds=1, digest="")
    made = PluginTool(None, None, found, arguments_model(schema))
    made.function = lambda arguments: arguments
    return made


def approval(of, arguments):
    return Approval(review="rev_1", digest=call_digest(of.spec.name, arguments), policy=Policy())


@pytest.fixture
def identity(use):
    async def identity(arguments, of=pay):
        answer = await use(of, arguments, check_only=True)
        assert answer.answer == "allowed" and answer.identity
        return answer.identity

    return identity


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        ({"cents": 500}, {"cents": "500"}, {"cents": 501}),
        ({}, {"cents": "1", "amount": 1, "payee": None, "seats": []}, {"cents": 2}),
        (
            {"payee": {"name": "a"}},
            {"payee": {"bank": "main", "tags": [], "name": "a"}},
            {"payee": {"name": "a", "bank": "x"}},
        ),
        ({"amount": "5"}, {"amount": "5.00"}, {"amount": "5.00000000000000000000000000000000001"}),
        ({"amount": "500"}, {"amount": 5e2}, {"amount": "5e999999"}),
        ({"amount": "0"}, {"amount": "-0.00"}, {"amount": "0.01"}),
        ({"at": "2030-01-01T12:00:00Z"}, {"at": "2030-01-01T13:00:00+01:00"}, {"at": "2030-01-01T12:00:00"}),
        ({"seats": [2, 10]}, {"seats": [10, 2, 2]}, {"seats": [2]}),
        ({"pin": "1234"}, {"pin": "1234", "cents": 1}, {"pin": "4321"}),
        ({"email": "ada@x"}, {"email": "ADA@x"}, {"email": "lin@x"}),
        ({"address": {"city": "a"}}, {"address": {"city": "a", "country": "DE"}}, {"address": {"city": "b"}}),
        ({"by": {"kind": "card"}}, {"by": {}}, {"by": {"kind": "cash"}}),
    ],
)
async def test_a_call_has_one_identity_however_it_is_spelt(identity, one, same, other):
    assert call_identity(pay.spec, one) == await identity(one) == await identity(same) != await identity(other)


async def test_a_tool_known_by_its_schema_has_one_identity_with_or_without_its_defaults(identity):
    line = {"properties": {"sku": {"type": "string"}, "count": {"default": 1}}}
    lines = {"items": {"$ref": "#/$defs/Line"}}
    remote = of_schema({"properties": {"lines": lines, "rush": {"default": False}}, "$defs": {"Line": line}})
    plain, spelt_out = {"lines": [{"sku": "a"}]}, {"lines": [{"sku": "a", "count": 1}], "rush": False}
    assert call_identity(remote.spec, plain) == await identity(plain, remote) == await identity(spelt_out, remote)
    assert await identity(plain, remote) != await identity({"lines": [{"sku": "a", "count": 2}]}, remote)


async def test_working_out_an_identity_leaves_an_iterable_for_the_tool(use, identity):
    @tool
    def total(numbers: Iterable[int]):
        return sum(numbers)

    arguments = {"numbers": [1, 2]}
    assert (await use(total, arguments, approval=approval(total, arguments))).result == 3
    assert await identity(arguments, total) != await identity({"numbers": [3]}, total)


async def test_a_call_that_was_judged_under_another_identity_does_not_run(use):
    judged, real = (call_identity(pay.spec, {"cents": cents}) for cents in ("500", 500))
    allowed = await use(pay, {"cents": "500"}, identity=judged)
    asking = await use(pay, {"cents": "500"}, {}, identity=judged)
    assert [(each.answer, each.identity) for each in (allowed, asking)] == [("allowed", real), ("ask", real)]
    assert (await use(pay, {"cents": "500"}, identity=real)).result == "paid"


async def test_must_ask_asks_whatever_allows_the_call_and_a_refusal_still_wins(use):
    gate, arguments = {"must_ask": True, "check_only": True}, {"cents": "500"}
    asked = await use(pay, arguments, approval=approval(pay, arguments), **gate)
    assert (asked.answer, asked.policy, asked.arguments) == ("ask", Policy(), {"cents": 500})
    assert (asked.defaults["email"], asked.identity) == ("", call_identity(pay.spec, {"cents": 500}))
    rules = {"rules": [{"tool": "pay", "action": "ask", "review": {"quorum": 2}}]}
    assert (await use(pay, arguments, rules, **gate)).policy.quorum == 2
    read = await use("calculator", {"expression": "1"}, pinned_effect="read", **gate)
    assert (read.answer, read.identity) == ("ask", None)
    assert (await use(pay, arguments, {"tools": {"pay": "deny"}}, **gate)).error.code == "denied"
    assert (await use(pay, {"cents": "many"}, **gate)).error.code == "invalid_arguments"


class Login(BaseModel):
    pin: SecretStr
    realm: str = "live"


class Stamp(BaseModel):
    id: str = Field(default_factory=lambda: uuid4().hex)


@tool
def top(cents: int, currency: str = "EUR", lock: object = Field(default_factory=object)):
    return "ran"


@tool
def nested(payees: list[Payee]):
    return "ran"


@tool
def beside_a_secret(login: Login, key: SecretStr = SecretStr("k")):  # noqa: B008
    return "ran"


@tool
def random(first: Stamp, second: Stamp, note: str = "none"):
    return "ran"


@pytest.mark.parametrize(
    ("of", "seen", "new"),
    [
        (top, {"cents": 1}, "EUR"),
        (nested, {"payees": [{"name": "a", "tags": []}]}, "main"),
        (beside_a_secret, {"login": {"pin": "1"}}, "live"),
        (random, {"first": {}, "second": {}}, "none"),
    ],
)
async def test_a_default_that_the_reviewer_did_not_see_asks_once_more_even_if_the_tool_is_allowed(use, of, seen, new):
    asked = await use(of, seen, approval=approval(of, seen))
    shown = asked.arguments | asked.defaults
    assert (asked.answer, new in str(shown), "***" in str(shown)) == ("ask", True, False)
    assert (await use(of, shown, approval=approval(of, shown))).result == "ran"


async def test_a_new_default_in_a_schema_asks_once_more(use):
    remote = of_schema({"properties": {"currency": {"default": "EUR"}, "memo": {"default": None}}})
    asked = await use(remote, {}, approval=approval(remote, {}))
    assert asked.defaults == {"currency": "EUR"}
    assert (await use(remote, asked.defaults, approval=approval(remote, asked.defaults))).result == asked.defaults


async def test_a_call_whose_tool_changed_while_it_waited_says_so(use):
    unfit = (await use(top, {}, approval=approval(top, {}))).error
    assert unfit.message.startswith(
        "The approved arguments do not fit top as it is now, so the call did not run. cents"
    )
    gone = (await use("calculater", {})).error
    assert (gone.code, "renamed or removed" in gone.message, "'calculator'" in gone.message) == (
        "unknown_tool",
        True,
        True,
    )
