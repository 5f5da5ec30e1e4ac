"""The root of the command line. Exit 0 for success, 1 for a failed run or invalid input, 2 for usage.

A module in `commands/` is imported only when one of its commands is used, so that `roundel --help` is quick.
"""

import gc
import inspect
import sys
from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup
from typer.main import get_command, get_group

from roundel_cli.options import group

_COMMANDS = {
    "init": ("project:init", "Make a project that runs as it is."),
    "dev": ("dev:dev", "Run all of Roundel here, and watch the project."),
    "serve": ("deployment:serve", "Run one service, set up by ROUNDEL_* variables."),
    "mcp": ("mcp:mcp", "Serve what roundel.yaml exposes to an MCP client, over standard input and output."),
    "migrate": ("deployment:migrate", "Bring the database's schema up to date."),
    "encrypt": ("deployment:encrypt", "Encrypt all that is stored with the first of ROUNDEL_ENCRYPTION_KEYS."),
    "validate": ("project:validate", "Check a project."),
    "apply": ("project:apply", "Store a project's definitions: all or none."),
    "run": ("run:run", "Start a run, follow it, and print its output."),
    "plan": ("plans:plan", "Compose a team for a task, and show it with its reasons and an estimate."),
    "chat": ("run:chat", "Talk with an agent."),
    "timeline": (
        "timeline:timeline",
        "Print all that happened in a run, as a tree of its steps with their durations and cost.",
    ),
    "replay": ("replay:replay", "Run today's definitions against recorded runs, and show what differs first."),
    "diff": ("replay:diff", "Show where two runs part."),
    "usage": ("usage:usage", "Add up model calls, tokens and cost."),
    "graph": ("definitions:graph", "Print a stored definition as a Mermaid flowchart."),
    "login": ("login:login", "Sign in with the identity provider of the gateway at ROUNDEL_URL."),
    "logout": ("login:logout", "End the session that `roundel login` began."),
    "doctor": ("doctor:doctor", "Check the project, the servers and the gateway."),
    "batches": ("batches:app", "Retry, cancel, pause, resume or erase all the runs that a filter finds."),
    "console": ("console:app", "Sign in to the web console."),
    "definitions": ("definitions:app", "See, export, import and delete agents, skills, teams and workflows."),
    "events": ("timeline:app", "Follow the workspace's log."),
    "grants": ("reviews:grants_app", "See and revoke standing approvals."),
    "handoffs": ("threads:handoffs_app", "See the work that members passed to each other."),
    "keys": ("access:keys_app", "Make and revoke API keys."),
    "log": ("log:log_app", "Take signed checkpoints of the whole log, and verify it against them."),
    "marketplace": ("marketplace:app", "Share plugins, workflows and teams as bundles."),
    "members": ("access:members_app", "Say who belongs to the workspace, and in which role."),
    "memory": ("memory:app", "Documents and their search, long-term memories and the knowledge graph."),
    "models": ("models:app", "See the configured models."),
    "plans": ("plans:app", "See, edit, accept and reject what `roundel plan` composed."),
    "plugins": ("plugins:app", "Write, install and run plugins."),
    "presence": ("access:presence_app", "See who is looking at a run or a review."),
    "projections": ("log:projections_app", "Rebuild what the services derive from the log."),
    "reviews": ("reviews:reviews_app", "See and decide what waits for a person. Alone, on a terminal, it is an inbox."),
    "runs": ("runs:app", "Find, show, steer, cancel, retry, fork, export, verify and erase runs."),
    "schedules": ("schedules:app", "Start runs at set times."),
    "signals": ("signals:app", "Send the signals that runs wait for."),
    "strategies": ("teams:strategies_app", "See the ways in which a team can work."),
    "teams": ("teams:teams_app", "Find the teams that worked, and run them again."),
    "templates": ("templates:app", "See the agents that the composer makes teams of, and add your own."),
    "threads": ("threads:threads_app", "List threads, and see their conversations."),
    "tokens": ("access:tokens_app", "Let a browser read one run."),
    "tools": ("tools:app", "See the tools, and call one."),
    "webhooks": ("webhooks:app", "Send events to other systems."),
    "workspaces": ("access:workspaces_app", "Make workspaces, and set their limits."),
}
"""Each top-level command's function or group in `commands/`, and its summary. A function's docstring adds details."""


class _LazyCommands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        location, summary = _COMMANDS[name]
        found = resolve_name(f"roundel_cli.commands.{location}")
        if isinstance(found, typer.Typer):
            command = get_group(found)
            command.name, command.help = name, summary
            return command
        single = group()
        single.command(help=f"{summary}\n\n{inspect.getdoc(found) or ''}".strip())(found)
        return get_command(single)

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)


class _LazyGroup(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = _LazyCommands()
        super().__init__(**options)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


app = typer.Typer(
    cls=_LazyGroup,
    help="Run teams of LLM agents, with approvals and a replayable log. Begin with `roundel init`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"roundel {version('roundel')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(100_000)  # Importing makes many objects and no garbage. A service sets its own once it is ready.
    try:
        app(prog_name="roundel")
    except Exception as error:
        from roundel_cli.errors import is_expected, message_of
        from roundel_cli.terminal.output import print_error

        if not is_expected(error):
            raise
        print_error(message_of(error))
        sys.exit(1)
