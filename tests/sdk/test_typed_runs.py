"""Typed inputs, results and events, in the running product."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr

from roundel import Agent, AsyncClient, OutputMismatch, Team, events
from roundel.definitions import Typed

ECHO = [{"tool": "echo", "args": {"value": "${input}"}}]


@dataclass
class Line:
    amount: Decimal


class Verdict(BaseModel):
    model_config = ConfigDict(strict=True)
    decision: Literal["refund", "deny"] = Field(alias="class")
    lines: tuple[Line, ...]
    at: datetime


def verdict(amount):
    return f'{{"class": "refund", "lines": [{{"amount": {amount}}}], "at": "2030-01-02T03:04:05Z"}}'


@pytest.mark.parametrize("amount", ["10.50", "2.000000000000000075", "10.5", "7", '"0.10"'])
def test_an_agent_is_held_to_its_type_and_numbers_keep_their_digits(roundel, amount):
    roundel.model.says({"class": "perhaps"}).says(verdict(amount))
    result = roundel.client.runs.start(Agent("judge", output=Verdict), "Well?").wait(30).result()
    assert (str(result.lines[0].amount), result.at) == (amount.strip('"'), datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC))


@pytest.mark.parametrize(
    ("type", "said", "result"),
    [(list[Line], '[{"amount": 1}]', [Line(Decimal(1))]), (str, "Yes", "Yes"), (int | None, "3", 3)],
)
def test_any_type_may_be_an_output(roundel, type, said, result):
    roundel.model.says(said)
    assert roundel.client.runs.start(Agent("judge", output=type), "Well?").result(30) == result


async def test_a_stored_definition_is_started_by_its_name_with_its_types(roundel):
    class Stored(Typed[Verdict, Verdict]):
        name, kind, input_type, output_type = "echoes", "team", Verdict, Verdict

    roundel.client.definitions.apply([Team("echoes", members=ECHO)])
    given = Verdict.model_validate_json(verdict('"10.50"'))
    key = roundel.client._http.headers["Authorization"].removeprefix("Bearer ")
    async with AsyncClient(roundel.client.url, key, "default") as client:
        run = await client.runs.start(Stored(), given)
        assert (await run.result(30), run.input["class"]) == (given, "refund")
        assert await (await run.fork(1)).result(30) == given
        assert await (await client.runs.get(run.id, output=Verdict)).result() == given
    assert roundel.client.runs.start(Team("outer", members=[Stored()], output=Verdict), given).result(30) == given


def test_an_output_that_does_not_fit_or_is_erased_is_an_error(roundel):
    run = roundel.client.runs.start(Team("echoes", members=ECHO), {"amount": "much"}, output=Line | None)
    with pytest.raises(OutputMismatch, match="amount") as raised:
        run.result(30)
    assert raised.value.run.output == {"amount": "much"}
    run.erase()
    with pytest.raises(OutputMismatch, match="erased"):
        run.result()
    assert {event.payload for event in run.events()} == {None}


@pytest.mark.parametrize(("value", "why"), [(SecretStr("pin"), "asterisks"), (float("nan"), "nan is not")])
def test_an_input_that_json_would_change_is_refused(roundel, value, why):
    with pytest.raises(ValueError, match=why):
        roundel.client.runs.start(Team("echoes", members=ECHO), [Line(value)])


def test_an_event_has_its_data_as_a_class(roundel):
    run = roundel.client.runs.start(Team("echoes", members=ECHO), 5)
    payloads = [event.payload for event in run.events()]
    assert [each.result for each in payloads if isinstance(each, events.ToolCompleted)] == [5]
    assert isinstance(payloads[-1], events.RunSucceeded)
