"""A program that was written against a release keeps working."""

import json
from functools import reduce
from operator import getitem

import pytest

from tests.histories.interface import breaks, interface
from tests.histories.releases import VERSIONS, saved

GONE = object()
NEW_RUN = ("http", "components", "schemas", "NewRun")


@pytest.fixture(scope="module")
def today():
    return json.dumps(interface())


def test_the_first_release_is_there_to_be_tested_against():
    assert "0.1.0" in VERSIONS


@pytest.mark.parametrize("release", VERSIONS)
def test_all_that_a_release_offered_is_still_offered(release, today):
    assert list(breaks(saved(release, "interface"), json.loads(today))) == []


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
        (("settings",), [], "ROUNDEL_LISTEN is gone"),
    ],
)
def test_a_break_is_found_and_an_addition_is_none(today, path, value, found):
    changed = json.loads(today)
    holder = reduce(getitem, path[:-1], changed)
    holder.pop(path[-1]) if value is GONE else holder.update({path[-1]: value})
    told = list(breaks(json.loads(today), changed))
    assert any(each.endswith(found) for each in told) if found else told == [], told[:5]
