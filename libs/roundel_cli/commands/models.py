"""`roundel models`."""

from roundel_cli.client import connect
from roundel_cli.options import AsJson, group
from roundel_cli.terminal.output import print_json, print_table

app = group()


@app.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List the models, with their windows, prices and health."""
    models = list(connect().models())
    if as_json:
        print_json(models)
        return
    rows = (
        (m.name, m.provider, m.model or "", m.tier or "", m.context_window or "?",
         f"{m.price.input:g}/{m.price.output:g}" if m.price else "?", m.health, m.breaker)
        for m in models
    )  # fmt: skip
    heads = ("NAME", "PROVIDER", "MODEL", "TIER", "WINDOW", "USD/MTOK", "HEALTH", "BREAKER")
    print_table(heads, rows, "No models. List some in roundel.yaml, or set a provider's usual key variable.")
