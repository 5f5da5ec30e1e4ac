"""A program that was written against a release keeps working."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from tests.histories.interface import breaks, interface
from tests.histories.migrations import digest_of
from tests.histories.releases import VERSIONS, saved
from tests.histories.schemas import Comparison

GONE = object()
DELIBERATE = {
    **{f"roundel.strategies.{name} is gone": name for name in ("Assignment.seat", "Result.wrote", "Result.in_doubt")},
    **{f"roundel.strategies.{name} is gone": name for name in ("Seat", "Task.brief", "Task.briefed")},
    **{
        f"roundel.strategies.Seat.{name} is gone": "Seat"
        for name in ("stops", "description", "id", "index", "member", "optional", "role")
    },
    **{
        f"roundel.strategies.{name} takes its arguments in another order": reason
        for name, reason in {
            "Assignment": "Assignment.seat",
            "Result": "Result.wrote",
            "Task": "Task.brief",
            "Team": "team.board",
        }.items()
    },
}
NEW_RUN = ("http", "components", "schemas", "NewRun")


@pytest.fixture(scope="module")
def today():
    return json.dumps(interface())


def test_the_first_release_is_there_to_be_tested_against():
    assert "0.1.0" in VERSIONS


@pytest.mark.parametrize("release", VERSIONS)
def test_all_that_a_release_offered_is_still_offered(release, today):
    """The exceptions are Python names that no manual showed, which the changelog lists with their successors."""
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    broken = list(breaks(saved(release, "interface"), json.loads(today)))
    assert [each for each in broken if each not in DELIBERATE] == []
    assert [each for each in broken if f"`{DELIBERATE[each]}`" not in changelog] == []


@pytest.mark.parametrize(
    ("path", "value", "found"),
    [
        (("http", "paths", "/v1/runs/{id}/pause"), GONE, "POST /v1/runs/{id}/pause is gone"),
        ((*NEW_RUN, "properties", "thread"), GONE, "POST /v1/runs.application/json.thread is gone"),
        ((*NEW_RUN, "required"), ["input"], "POST /v1/runs.application/json.input is now needed"),
        ((*NEW_RUN, "properties", "on_busy", "enum"), ["queue"], ".on_busy takes fewer words"),
        ((*NEW_RUN, "properties", "more"), {"type": "string"}, None),
        (
            ("http", "components", "schemas", "RunSummary", "properties", "seq", "type"),
            "string",
            ".seq has another type",
        ),
        (("events", "$defs", "Failure", "required"), ["code"], "run.failed.data.error.message may be missing"),
        (("files", "team", "properties", "retries"), GONE, "team file.retries is gone"),
        (("commands", "roundel run", "named"), [], "roundel run no longer takes --detach"),
        (("python", "Client.runs.start", "in_order"), ["self", "input", "target"], "arguments in another order"),
        (("python", "roundel.ToolContext.idempotency_key"), GONE, "idempotency_key is gone"),
        (("python", "roundel_models.errors.ErrorClass.REFUSAL"), GONE, "ErrorClass.REFUSAL is gone"),
        (("python", "roundel_memory.stores.contract.VectorStore"), GONE, "VectorStore is gone"),
        (("names", "setting"), [], "ROUNDEL_LISTEN is gone"),
        (("names", "client's variable"), [], "ROUNDEL_WORKSPACE is gone"),
        (("names", "NATS subject"), [], "roundel.events.{workspace}.{stream}.{type} is gone"),
        (("names", "entry point group"), [], "roundel.reminders is gone"),
        (("names", "pytest name"), [], "roundel_runs is gone"),
        (("tools", "read_file", "parameters", "properties", "path"), GONE, "read_file.path is gone"),
        (("tools", "read_file", "effect"), "write", "read_file has another effect"),
        (("tools", "read_file", "description"), "In other words.", None),
        (("migrations", "review/0001"), "edited", "review/0001 is not as it was released"),
        (("migrations", "review/9999"), "added", None),
    ],
)
def test_a_break_is_found_and_an_addition_is_none(today, path, value, found):
    changed = json.loads(today)
    holder = reduce(getitem, path[:-1], changed)
    holder.pop(path[-1]) if value is GONE else holder.update({path[-1]: value})
    told = list(breaks(json.loads(today), changed))
    assert any(each.endswith(found) for each in told) if found else told == [], told[:5]


def one_of(*words):
    return {"type": "string", "enum": list(words)}


def tagged(*words):
    return {"oneOf": [{"type": "object", "properties": {"kind": {"type": "string", "const": it}}} for it in words]}


def optional_list(*words):
    return {"type": "array", "items": {"anyOf": [one_of(*words), {"type": "null"}]}}


def keyed(*words):
    return {"type": "object", "propertyNames": one_of(*words)}


@pytest.mark.parametrize("schema", [one_of, tagged, optional_list, keyed])
@pytest.mark.parametrize(("words", "lost"), [("a", 1), ("ac", 1), ("ba", 0), ("abc", 0)])
def test_a_reply_may_gain_a_word_and_may_lose_none(schema, words, lost):
    told = Comparison({}, {}).given(schema(*"ab"), schema(*words), "it")
    assert [each.endswith("is never 'b'") for each in told] == [True] * lost


def test_all_that_the_manual_shows_is_there(today):
    offered = json.loads(today)
    assert [name for name in offered["shown"] if name not in offered["python"]] == []


def test_only_the_comments_and_layout_of_a_migration_may_change():
    assert digest_of("SELECT 'a -- b', 1;") == digest_of("-- Why.\nSELECT 'a -- b',\n  1;  -- It's so.")
    assert digest_of("SELECT 'a -- b', 1;") != digest_of("SELECT 'a -- c', 1;")
