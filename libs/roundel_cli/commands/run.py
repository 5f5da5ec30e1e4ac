"""`roundel run` and `roundel chat`."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Annotated

import typer
from typer import Argument, Option

from roundel import ApiError, RunFailed
from roundel_cli.client import connect
from roundel_cli.options import AsJson, Budget, Files, Metadata, Thread
from roundel_cli.parsers import attach_files, parse_budget, parse_input, parse_metadata
from roundel_cli.terminal.output import print_error, print_result, print_status
from roundel_cli.terminal.progress import QUIET, default_review_handler, follow, follow_and_print
from roundel_values.json_values import clean_text, parse

_SCALAR = re.compile(r"\s*(true|false|null|-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,99})?([eE][+-]?[0-9]{1,2})?)\s*")
_HIDDEN_IN_CHAT = (*QUIET, "run.", "step.", "model.requested", "model.completed")


def run(
    target: Annotated[str, Argument(help="An agent, a skill, a team or a workflow; with --auto, a task in words.")],
    input: Annotated[str | None, Argument(help="Text, JSON, or - for standard input.")] = None,
    text: Annotated[bool, Option("--text", help="Take the input as text, even if it is JSON.")] = False,
    file: Files = None,
    image: Annotated[
        list[Path] | None, Option(exists=True, dir_okay=False, help="As --file, for images alone.")
    ] = None,
    thread: Thread = None,
    budget: Budget = None,
    metadata: Metadata = None,
    detach: Annotated[bool, Option("--detach", help="Print the run's id, and do not wait.")] = False,
    auto: Annotated[bool, Option("--auto", help="Compose a team for the task, as `roundel plan` does.")] = False,
    review: Annotated[bool, Option("--review", help="With --auto: ask before the plan runs.")] = False,
    path: Annotated[str | None, Option(help="With --auto: the folder that the task is about.")] = None,
    as_json: AsJson = False,
) -> None:
    """Approvals are asked for in place on a terminal. Progress goes to standard error."""
    if auto:
        if input is not None or file or image or thread or metadata:
            raise typer.BadParameter(
                "--auto takes one task, in quotes, and no --file, --image, --thread or --metadata."
            )
        from roundel_cli.commands.plans import run_auto

        run_auto(target, path, review, parse_budget(budget), detach, as_json)
        return
    if review or path:
        raise typer.BadParameter("--review and --path go with --auto.")
    client, content = connect(), attach_files(parse_input(input, text), file or (), image or ())
    start = partial(
        client.runs.start, target, thread=thread, budget=parse_budget(budget), metadata=parse_metadata(metadata) or None
    )
    try:
        started = start(content)
    except ApiError as error:  # `2` or `true` is text, unless the target takes no such text.
        if error.code != "invalid_input" or text or not (isinstance(content, str) and _SCALAR.fullmatch(content)):
            raise
        started = start(parse(content))
    follow_and_print(client, started, detach=detach, as_json=as_json)


def chat(
    agent: str,
    thread: Thread = None,
    budget: Budget = None,
    as_json: Annotated[bool, Option("--json", help="Print each run as a line of JSON, once it has ended.")] = False,
) -> None:
    """Each line is a run on one thread, with a budget of its own. Ctrl-C cancels an answer."""
    client, thread = connect(), thread or f"chat-{token_hex(4)}"
    limits, all_succeeded = parse_budget(budget), True
    client.definitions.get(agent)
    print_status(f"The thread is {thread}; --thread continues it later. Ctrl-D ends the chat.")
    for line in filter(str.strip, _lines(as_json)):
        started, streamed = client.runs.start(agent, line, thread=thread, budget=limits), None
        try:
            streamed = follow(client, started, default_review_handler(), to_stdout=not as_json, quiet=_HIDDEN_IN_CHAT)
        except KeyboardInterrupt:
            with suppress(ApiError):  # It has just ended.
                started.cancel()
        ended = client.runs.get(started.id)
        if as_json:
            print(ended.to_bytes().decode(), flush=True)
        if ended.status != "succeeded":
            print_error(str(RunFailed(ended)))
            all_succeeded = False
        elif not as_json and (streamed is None or ended.output != streamed):
            print_result(ended.output)
    if not all_succeeded and not sys.stdin.isatty():
        raise typer.Exit(1)


def _lines(as_json: bool) -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from parse_input("-", as_text=True).replace("\r\n", "\n").split("\n")
        return
    with suppress(ImportError):
        import readline  # noqa: F401 - importing it is what gives `input` editing and history
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if as_json:  # `input` would put its prompt among the data.
                print("> ", end="", file=sys.stderr, flush=True)
            yield clean_text(input("" if as_json else "> "))
    print(file=sys.stderr if as_json else sys.stdout)
