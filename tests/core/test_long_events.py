"""A `run.forked` or a workflow's history is written and read in parts, and is the same as if it were whole."""

import json
from datetime import UTC, datetime

import pytest

from roundel_contracts.activations import StepEnding, WorkflowHistory
from roundel_contracts.events.forks import Inherited, RunForked
from roundel_contracts.requests.workflows import ActivateWorkflow
from roundel_values import json_reader
from roundel_values.digits import number
from roundel_values.json_reader import JsonReader

TIME = datetime(2026, 1, 1, tzinfo=UTC)
DATA = {"text": 'é😀"},{"seq":1 ' * 500, "exact": number("10.50"), "inherited": [2**70, 1e300, None, {}]}
FORKED = RunForked(
    parent="run",
    at=50,
    time=TIME,
    model="other",
    inherited=[Inherited(seq=seq, type="t", version=1, time=TIME, actor="a", data=DATA) for seq in range(50)],
)


@pytest.mark.parametrize("write", [RunForked.to_bytes, RunForked.to_bytes_in_parts])
def test_a_huge_fork_is_read_as_it_was_written(write):
    assert RunForked.from_bytes(write(FORKED)).to_bytes() == FORKED.to_bytes()


@pytest.mark.parametrize("damage", [lambda it: it[:-1], lambda it: it[:300_000], lambda it: it + b"{}"])
def test_a_damaged_fork_is_refused(damage):
    with pytest.raises(ValueError, match=r"JSON|char|utf-8"):
        RunForked.from_bytes(damage(FORKED.to_bytes()))


def test_a_history_in_parts_is_the_same_request():
    history = WorkflowHistory(ended=[StepEnding(number=nth, at=TIME, output=DATA) for nth in range(2)])
    request = ActivateWorkflow(pool="p", key="k", request_seq=1, workspace="w", run="r", history=history)
    assert ActivateWorkflow.from_bytes(request.to_bytes_in_parts()).to_bytes() == request.to_bytes()


def test_the_reader_gives_the_same_values_wherever_its_window_ends(monkeypatch):
    text = ' { "a" : [ 12345, -1.5e+30 , "é😀", [], {"b": null}, true ] , "c":[],"d":[1]} '
    for size in range(1, len(text) + 8):
        monkeypatch.setattr(json_reader, "WINDOW_BYTES", size)
        reader = JsonReader(text.encode())
        assert ({key: list(reader.items()) for key in reader.keys()}, reader.peek()) == (json.loads(text), "")  # noqa: SIM118
