"""The commands that start runs: `run`, `chat` and `tools call`."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from secrets import token_hex

import typer

from roundel import ApiError, Client, File, Run, RunFailed
from roundel_cli.commands.filters import metadata_of
from roundel_cli.failing import Stop
from roundel_cli.terminal.following import QUIET, follow, usual_way_to_review
from roundel_cli.terminal.output import complain, print_json, print_result, say
from roundel_contracts.base import Json
from roundel_project.text import NotText
from roundel_project.text import decode as decode_text
from roundel_values.attachments import AttachmentContent, BadAttachment
from roundel_values.json_values import BadValue, clean_text, parse

_INTERRUPTED = 130
_SCALAR = re.compile(r"\s*(true|false|null|-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,99})?([eE][+-]?[0-9]{1,2})?)\s*")
_IN_A_CHAT = (*QUIET, "run.", "step.", "model.requested", "model.completed")


def run(
    target: str,
    input: str | None,
    *,
    as_text: bool,
    files: Sequence[Path],
    images: Sequence[Path],
    thread: str | None,
    budget: Sequence[str],
    metadata: Sequence[str],
    detach: bool,
    as_json: bool,
) -> None:
    client, content = Client(retry_seconds=3), attached(input_of(input, as_text), files, images)
    start = partial(
        client.runs.start, target, thread=thread, budget=budget_of(budget), metadata=metadata_of(metadata) or None
    )
    try:
        started = start(content)
    except ApiError as error:  # `2` or `true` is text, unless the target takes no such text.
        if error.code != "invalid_input" or as_text or not (isinstance(content, str) and _SCALAR.fullmatch(content)):
            raise
        started = start(parse(content))
    see_through(client, started, detach=detach, as_json=as_json)


def call_tool(name: str, arguments: str, as_json: bool) -> None:
    """As a run of its own, authorized and logged like any call. Its values go in as input, and so stay text."""
    try:
        given = parse(input_of(arguments, as_text=True))
    except BadValue as error:
        raise Stop(f"The arguments are not a JSON object: {error}.") from None
    if not isinstance(given, dict):
        raise Stop("""Give the arguments as a JSON object, such as '{"expression": "6 * 7"}'.""")
    member = {"tool": name, "args": {key: f"${{input[{nth}]}}" for nth, key in enumerate(given)}}
    client = Client(retry_seconds=3)
    try:
        started = client.runs.start({"name": "call", "strategy": "sequential", "members": [member]}, [*given.values()])
    except ApiError as error:
        raise Stop(" ".join(flaw.message for flaw in error.problem.errors) or str(error)) from None
    see_through(client, started, as_json=as_json)


def _print_output(run: Run) -> None:
    print_result(run.output)


def see_through(
    client: Client, started: Run, *, detach: bool = False, as_json: bool, show: Callable[[Run], None] = _print_output
) -> None:
    if detach:
        print_json(started) if as_json else print(started.id)
        return
    say(started.id)
    try:
        spoken = follow(client, started, usual_way_to_review(), aloud=sys.stdout.isatty() and not as_json)
    except KeyboardInterrupt:
        say(f"\nThe run goes on. To stop it: roundel runs cancel {started.id}")
        raise typer.Exit(_INTERRUPTED) from None
    ended = client.runs.get(started.id)
    if as_json:
        print_json(ended)
    elif (ended.status == "succeeded" and (spoken is None or ended.output != spoken)) or _is_a_report_of_failure(ended):
        show(ended)
    if ended.status != "succeeded":
        raise RunFailed(ended)


def _is_a_report_of_failure(run: Run) -> bool:
    """A tool's text that missed a gate says why. An agent's is what the gate is there to hold back."""
    if not (run.error and run.error.code == "gate_failed" and isinstance(run.output, str)):
        return False
    return any(step.path == run.error.step and step.kind == "tool" for step in run.steps)


def chat(target: str, thread: str | None, budget: Sequence[str], as_json: bool) -> None:
    """Each line is a run on one thread. Ctrl-C cancels the run, and the chat goes on."""
    client, thread, limits, all_well = (
        Client(retry_seconds=3),
        thread or f"chat-{token_hex(4)}",
        budget_of(budget),
        True,
    )
    client.definitions.get(target)
    say(f"The thread is {thread}; --thread continues it later. Ctrl-D ends the chat.")
    for line in filter(str.strip, _lines(as_json)):
        run, spoken = client.runs.start(target, line, thread=thread, budget=limits), None
        try:
            spoken = follow(client, run, usual_way_to_review(), aloud=not as_json, quiet=_IN_A_CHAT)
        except KeyboardInterrupt:
            with suppress(ApiError):  # It has just ended.
                run.cancel()
        ended = client.runs.get(run.id)
        if as_json:
            print(ended.to_bytes().decode(), flush=True)
        if ended.status != "succeeded":
            complain(str(RunFailed(ended)))
            all_well = False
        elif not as_json and (spoken is None or ended.output != spoken):
            print_result(ended.output)
    if not all_well and not sys.stdin.isatty():
        raise typer.Exit(1)


def _lines(as_json: bool) -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from input_of("-", as_text=True).replace("\r\n", "\n").split("\n")
        return
    with suppress(ImportError):
        import readline  # noqa: F401 - importing it is what gives `input` editing and history
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if as_json:  # `input` would put its prompt among the data.
                print("> ", end="", file=sys.stderr, flush=True)
            yield clean_text(input("" if as_json else "> "))
    print(file=sys.stderr if as_json else sys.stdout)


def attached(content: Json, files: Sequence[Path], images: Sequence[Path] = ()) -> Json:
    """The content, and then the files, as one list."""
    if not (files or images):
        return content
    return [*([] if content is None else [content]), *map(_image, images), *map(_file, files)]


def _file(path: Path) -> File:
    try:
        return File(path)
    except OSError as error:
        raise Stop(f"Cannot read {path}: {error.strerror}.") from None
    except BadAttachment as error:
        raise Stop(str(error)) from None


def _image(path: Path) -> File:
    if AttachmentContent.of((file := _file(path)).read_bytes()).media_type.startswith("image/"):
        return file
    raise Stop(f"{path} is not a PNG, JPEG, GIF or WebP image.")


def budget_of(pairs: Sequence[str]) -> dict[str, Json] | None:
    budget = {}
    for pair in (each for given in pairs for each in given.split(",")):
        key, equals, value = pair.partition("=")
        if not equals:
            raise Stop(f"Give a budget as usd=1.5, tokens=50000, steps=20, seconds=60 or on_limit=ask, not {pair!r}.")
        try:
            budget[key.strip()] = parse(value)
        except BadValue:
            budget[key.strip()] = value.strip()
    return budget or None


def input_of(text: str | None, as_text: bool) -> Json:
    if text == "-":
        try:
            text, _ = decode_text(sys.stdin.buffer.read())
        except NotText as error:
            raise Stop(f"Standard input cannot be read. {error}") from None
    if text is None or as_text or not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return parse(text)
    except BadValue as error:
        if text.lstrip().startswith("["):  # As in "[urgent] Refund order 7".
            return text
        raise Stop(f"The input begins like JSON, but is not: {error}. Mend it, or add --text.") from None
