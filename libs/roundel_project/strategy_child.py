"""Imports a file of strategies, or an installed one, to list or to evaluate. Question and answer are pickled."""

import os
import pickle
import resource
import signal
import sys
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType

from roundel_contracts.base import Json
from roundel_contracts.digits import decode, encode
from roundel_contracts.values import clean
from roundel_core.strategies.custom import Activation, Strategy, evaluate
from roundel_core.strategies.tasks import Result
from roundel_core.strategies.team import StrategyDecision
from roundel_project.sources import read_text

_MAX_BYTES = 2 * 1024**3


def main(source: str, seconds: float) -> None:
    signal.alarm(int(seconds) + 1)  # In case nobody is left to kill it.
    resource.setrlimit(resource.RLIMIT_DATA, (_MAX_BYTES, _MAX_BYTES))
    question, answers, complaints = pickle.load(sys.stdin.buffer), os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(2), "w")
    for printed_to in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), printed_to)
    try:
        found = _load(Path(source)) if Path(source).is_absolute() else _installed(source)
        answer = [each.about for each in found.values()] if question is None else _evaluate(found, *question)
        answers.write(pickle.dumps(answer))
        answers.flush()
    except BaseException as error:
        print(f"{type(error).__name__}: {str(error)[:2000]}", file=complaints, flush=True)
    os._exit(0)


def _load(file: Path) -> dict[str, Strategy]:
    sys.path.append(str(file.parent))
    module = sys.modules["roundel_strategy"] = ModuleType("roundel_strategy")
    module.__file__ = str(file)
    exec(compile(read_text(file), file, "exec", dont_inherit=True), vars(module))
    marked = [each for each in vars(module).values() if isinstance(each, Strategy)]
    return {each.about.name: each for each in marked if each.function.__module__ == module.__name__}


def _installed(name: str) -> dict[str, Strategy]:
    if not isinstance(found := resolve_name(name), Strategy):
        raise TypeError(f"{name} is no strategy. Mark it with @strategy.")
    return {found.about.name: found}


def _evaluate(found: dict[str, Strategy], name: str, version: int, activation: Activation) -> StrategyDecision:
    if name not in found or found[name].about.version != version:
        message = f"This run began on version {version} of the strategy {name}, which is gone. Start another."
        return StrategyDecision(result=Result.failure("strategy_changed", message))
    decision = evaluate(found[name].function, activation)
    assignments = [
        replace(each, task=replace(each.task, input=_json(each.task.input))) for each in decision.assignments
    ]
    return StrategyDecision(
        assignments, decision.result and replace(decision.result, output=_json(decision.result.output))
    )


def _json(value: object) -> Json:
    return clean(decode(encode(value)))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
