"""Fake models for whole runs. A run's input says what its model does, so that one server serves a file of tests."""

import json
import re
import secrets
import threading
from contextlib import ExitStack, contextmanager

from roundel_core.agent.summaries import SEGMENTS
from tests.support.fake_models import FORMATS, FakeModel, Says

MODEL_KEY = "sk-the-key-of-the-fakes"
SUMMARY = Says(json.dumps({**dict.fromkeys(SEGMENTS, "As before."), "topics": ["stock"]}))


class Stage:
    def __init__(self):
        self.fakes, self._parts, self.closing = {}, {}, threading.Event()

    def cue(self, *turns):
        """An input for which the Nth request gets the Nth turn, or the last: what to say, or a function of it."""
        self._parts[cue := f"cue-{secrets.token_hex(6)}"] = turns, []
        return cue

    def heard(self, cue):
        return self._parts[cue][1]

    def answer(self, request):
        if request.system.startswith("You summarise"):
            return SUMMARY
        turns, heard = self._parts[re.search(r"cue-\w+", " ".join(turn.text for turn in request.messages))[0]]
        heard.append(request)
        turn = turns[min(len(heard), len(turns)) - 1]
        return turn(request) if callable(turn) else turn

    def held(self, *pieces, then=()):
        """An answer that stops after these pieces until its `go` is set, and notes when its client has `gone`."""

        def text():
            try:
                yield from pieces
                while not (turn.go.wait(0.02) or self.closing.is_set()):
                    yield ""
                yield from then
            except GeneratorExit:
                turn.gone.set()
                raise

        def turn(request):
            return Says(text())

        turn.go, turn.gone = threading.Event(), threading.Event()
        return turn


@contextmanager
def staged(window=None):
    stage = Stage()
    with ExitStack() as stack:
        for format in FORMATS:
            stage.fakes[format] = stack.enter_context(FakeModel(format, stage.answer, MODEL_KEY, window))
        yield stage
        stage.closing.set()
