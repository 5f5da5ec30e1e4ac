"""The operator's strategies. Their code runs only in a child process, which has little time and none of our secrets."""

import os
import pickle
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from roundel_contracts.groups import Group
from roundel_contracts.values import shorten
from roundel_contracts.views import StrategyView
from roundel_core.strategies import BUILT_IN
from roundel_core.strategies.custom import Activation
from roundel_core.strategies.tasks import Result
from roundel_core.strategies.team import StrategyDecision
from roundel_project.findings import Finding
from roundel_project.sources import files_in

STRATEGY_SECONDS = 10.0

_PASSED_ON = ("PATH", "LANG", "LC_ALL", "PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")


class NoAnswer(Exception):
    """The child ran out of time, or died."""


class Strategies:
    """Those that are built in, and those that were installed or in `strategies/` as this was made. It blocks."""

    def __init__(self, project: Path, seconds: float = STRATEGY_SECONDS) -> None:
        self.known: dict[str, StrategyView] = dict(BUILT_IN)
        self.findings: list[Finding] = []
        self._project, self._seconds = project.resolve(), seconds
        self._sources: dict[str, str] = {}
        """Of each, a file's absolute path or an entry point's `module:name`."""
        for entry in entry_points(group=Group.STRATEGIES):
            self._take_in(entry.value, f"the entry point {entry.value}")
        for file in files_in(self._project, "strategies", (".py",)):
            if not file.name.startswith(("_", "test_")):
                self._take_in(str(file), file.relative_to(self._project).as_posix())

    def evaluate(self, name: str, version: int, activation: Activation) -> StrategyDecision:
        try:
            if name not in self._sources:
                message = f"The strategy {name} is no longer in strategies/, or installed."
                return StrategyDecision(result=Result.failure("strategy_changed", message))
            decision: StrategyDecision = self._ask(self._sources[name], (name, version, activation))
        except NoAnswer as error:
            return StrategyDecision(
                result=Result.failure("strategy_failed", f"The strategy {name} gave no answer. {error}")
            )
        return decision

    def _take_in(self, source: str, place: str) -> None:
        try:
            found: list[StrategyView] = self._ask(source, None)
        except NoAnswer as error:
            self.findings.append(Finding(place, 1, "", f"This file cannot be imported. {error}"))
            return
        for each in found:
            if each.name in self.known:
                self.findings.append(Finding(place, 1, "", f"Another strategy is called {each.name!r}. Rename this."))
            else:
                self.known[each.name], self._sources[each.name] = each, source

    def _ask(self, source: str, question: object) -> Any:
        command = [sys.executable, "-P", "-m", "roundel_project.strategy_child", source, str(self._seconds)]
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        try:
            done = subprocess.run(
                command, input=pickle.dumps(question), capture_output=True, env=environment, timeout=self._seconds
            )
        except subprocess.TimeoutExpired:
            raise NoAnswer(f"It took over {self._seconds:g} s (ROUNDEL_STRATEGY_SECONDS).") from None
        if done.returncode or not done.stdout:
            raise NoAnswer(shorten(done.stderr.decode(errors="replace"), 1000) or f"It exited with {done.returncode}.")
        return pickle.loads(done.stdout)
