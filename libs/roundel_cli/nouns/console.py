"""The commands on the web console."""

from roundel_cli.nouns import AsJson, noun

console = noun("console", "Sign in to the web console.")


@console.command("link")
def print_link(as_json: AsJson = False) -> None:
    """Print a link that signs one browser in as your key. It works once, within ten minutes."""
    from roundel_cli.commands import console

    console.print_link(as_json)
