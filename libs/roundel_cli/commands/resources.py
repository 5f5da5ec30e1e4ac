"""The commands that list, show and change one kind of thing over HTTP."""

from itertools import islice
from typing import Literal, cast

from roundel import Client
from roundel_cli.terminal import absences, reviewing, showing
from roundel_cli.terminal.output import out, print_json, print_table, readable, safe, warn
from roundel_contracts.base import Instant
from roundel_contracts.grants import Scope
from roundel_contracts.reviews import Decision
from roundel_contracts.values import as_text, shorten
from roundel_contracts.views import RunView


def connect() -> Client:
    return Client(retry_seconds=3)


def list_runs(status: str | None, target: str | None, thread: str | None, limit: int, as_json: bool) -> None:
    runs = list(islice(connect().runs.list(status=status, target=target, thread=thread), limit))
    if as_json:
        print_json(runs)
        return
    rows = ((run.id, run.target, run.status, _local(run.created_at), run.started_by) for run in runs)
    print_table(("RUN", "TARGET", "STATUS", "STARTED", "BY"), rows, "No runs.")


def show_run(id: str, at: int | None, as_json: bool) -> None:
    _print_run(connect().runs.get(id, at=at), as_json)


def tell_run(id: str, verb: Literal["cancel", "pause", "resume"], as_json: bool) -> None:
    _print_run(getattr(connect().runs.get(id, at=1), verb)(), as_json)


def send_message(id: str, content: str, priority: int, step: str | None, as_json: bool) -> None:
    message = connect().runs.get(id, at=1).send(content, priority=priority, step=step)
    print_json(message) if as_json else out.print(f"{message.id} is {message.status}.")


def show_prompt(id: str, seq: int) -> None:
    print_json(connect().runs.get(id, at=1).prompt(seq))


def list_models(as_json: bool) -> None:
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


def show_thread(id: str, as_json: bool) -> None:
    messages = connect().thread(id)
    if as_json:
        print_json(list(messages))
        return
    for message in messages:
        calls = [f"calls {call.name} {as_text(call.arguments)}" for call in message.tool_calls]
        lines = "\n".join(filter(None, [message.text, *calls])).split("\n")
        out.print(safe(f"{message.role:>9}: " + "\n           ".join(lines)))


def list_handoffs(status: str | None, run: str | None, limit: int, as_json: bool) -> None:
    handoffs = list(islice(connect().handoffs(status=status, run=run), limit))
    rows = ((each.run, each.source, each.target, each.status, shorten(each.reason, 60)) for each in handoffs)
    print_json(handoffs) if as_json else print_table(("RUN", "FROM", "TO", "STATUS", "WHY"), rows, "No handoffs.")


def list_reviews(status: str | None, run: str | None, limit: int, as_json: bool) -> None:
    reviews = list(islice(connect().reviews.list(status=status, run=run), limit))
    if as_json:
        print_json(reviews)
        return
    rows = (
        (r.id, r.run, r.decision or r.status, shorten(f"{r.message} {as_text(r.context.get('arguments', ''))}", 90))
        for r in reviews
    )
    print_table(("REVIEW", "RUN", "STATUS", "QUESTION"), rows, f"No {status + ' ' if status else ''}reviews.")


def show_review(id: str, as_json: bool) -> None:
    review = connect().reviews.get(id)
    if as_json:
        print_json(review)
        return
    showing.show(review, out)
    out.print(f"\n{review.status.capitalize()}. Options: {', '.join(review.options)}. Run: {review.run}")
    out.print(f"Digest: {review.digest}")


def decide_review(
    id: str,
    decision: str,
    feedback: str | None,
    value: str | None,
    remember: str | None,
    digest: str | None,
    as_json: bool,
) -> None:
    reviews = connect().reviews
    changed = None if value is None else reviewing.value_for(reviews.get(id), value)
    review = reviews.decide(
        id, cast(Decision, decision), feedback=feedback, value=changed, remember=cast(Scope, remember), digest=digest
    )
    print_json(review) if as_json else out.print(showing.standing(review))
    if remember and not review.grant:
        warn("Nothing was remembered: a grant never stands in for a quorum.")


def list_grants(as_json: bool) -> None:
    grants = list(connect().grants.list())
    if as_json:
        print_json(grants)
        return
    rows = ((g.id, g.tool, g.run if g.scope == "run" else g.scope, g.granted_by, _local(g.expires_at)) for g in grants)
    print_table(("GRANT", "TOOL", "FOR", "BY", "UNTIL"), rows, "No grants.")


def revoke_grant(id: str, as_json: bool) -> None:
    grant = connect().grants.revoke(id)
    print_json(grant) if as_json else out.print(f"{grant.id} is revoked.")


def list_tools(as_json: bool) -> None:
    tools = list(connect().tools())
    if as_json:
        print_json(tools)
        return
    rows = (
        (t.name, t.effect, t.pool or "", ", ".join(t.parameters.get("properties", ())), shorten(t.description, 60))
        for t in tools
    )
    print_table(("TOOL", "EFFECT", "POOL", "ARGUMENTS", "DESCRIPTION"), rows, "No tools.")


def _print_run(run: RunView, as_json: bool) -> None:
    if as_json:
        print_json(run)
        return
    out.print(
        safe(f"{run.id} of {run.target} is {run.status}. {run.started_by} started it at {_local(run.created_at)}.\n")
    )
    rows = ((step.path, step.kind, step.status, step.error.message if step.error else "") for step in run.steps)
    print_table(("STEP", "KIND", "STATUS", "ERROR"), rows, "No steps yet.")
    for notice in absences.notices(run):
        out.print(f"\n{notice}")
    if run.output is not None:
        out.print(f"\n{readable(run.output)}")


def _local(instant: Instant) -> str:
    return f"{instant.astimezone():%F %T}"
