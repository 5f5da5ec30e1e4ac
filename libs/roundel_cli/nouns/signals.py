"""The commands on signals."""

from typing import Annotated

from typer import Argument, Option

from roundel_cli.nouns import AsJson, noun

signals = noun("signals", "Send the signals that runs wait for.")


@signals.command("send")
def send_signal(
    name: str,
    data: Annotated[str | None, Argument(help="Text, JSON, or - for standard input.")] = None,
    key: Annotated[str | None, Option(help="The key that a run waits for.")] = None,
    run: Annotated[str | None, Option(help="The only run that may take it.")] = None,
    idempotency_key: Annotated[str | None, Option(help="Under one key, a signal is sent once.")] = None,
    text: Annotated[bool, Option("--text", help="DATA is text, even if it looks like JSON.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give a signal to the run that waits for it, or have it kept until one does."""
    from roundel_cli.commands import running, signals

    signals.send(name, running.input_of(data, text), key, run, idempotency_key, as_json)


@signals.command("list")
def list_signals(as_json: AsJson = False) -> None:
    """List the signals that no run has taken."""
    from roundel_cli.commands import signals

    signals.list_all(as_json)


@signals.command("delete")
def delete_signal(id: str, as_json: AsJson = False) -> None:
    """Drop a signal that no run has taken."""
    from roundel_cli.commands import signals

    signals.delete(id, as_json)
