"""Holds the log against what the tools, the reviewers and the subscribers noted outside Roundel."""

from collections import Counter, defaultdict

from pydantic_core import from_json

from roundel_contracts.records import Record
from tests.chaos import long_lived
from tests.chaos.load import HOOKED
from tests.support.chains import first_broken
from tests.support.jetstream import event_ids

WRITES = ("send_email", "refund", "pay", "post.post", "book", "book.compensate")
TALLIED = ("run.succeeded", "run.failed", "run.cancelled", "timer.fired", "signal.received", "compensation.completed")
NOT_RUN = ("cancelled", "rejected", "denied", "plugin_unavailable")


def check(roundel, load, offered, nats_url):
    """The violations, and a tally of what there was to check."""
    log = [Record(*row[:-2]) for row in roundel.sql("SELECT * FROM roundel.records ORDER BY position")]
    streams = defaultdict(list)
    for record in log:
        streams[record.stream].append(record)
    ledger, ids = load.ledger(), [record.id for record in log]
    ticked, triggered = (long_lived.started_by_itself(log, key) for key in ("tick", "event"))
    violations = [
        *runs_ended(streams, load, offered, ticked.keys() | triggered.keys()),
        *long_lived.each_tick_and_event_started_one_run(log),
        *long_lived.timers_ended_once_and_never_early(log),
        *long_lived.signals_were_taken_once_and_in_order(log),
        *long_lived.writes_were_undone_last_first(log, ledger),
        *writes_ran_once(log, ledger),
        *decisions_were_made(log, ledger, load),
        *subscribers_got_the_log(ids, streams, load),
        *the_webhook_got_each_in_order([record.id for record in log if record.type in HOOKED], load.hooked),
        *memories_were_kept_once(log, [row[0] for row in roundel.sql("SELECT run FROM roundel.memories")]),
        *(f"the chain of {name} breaks" for name, records in streams.items() if first_broken(records)),
        *(f"JetStream lacks the event {id}" for id in set(ids) - event_ids(nats_url, set(ids))),
        *(f"a user failed: {crash}" for crash in load.crashes),
        *(f"a service logged an error: {entry}" for entry in roundel.logged("error")),
    ]
    tally = Counter(record.type for record in log if record.type in TALLIED)
    tally += Counter({"scheduled runs": len(ticked), "triggered runs": len(triggered)})
    tally += Counter(f"{data['kind']} reviews" for data in _of(log, "review.requested"))
    tally += Counter({"events": len(log), "writes": sum(entry["tool"] in WRITES for entry in ledger)})
    tally["writes found by reconcile"] = sum(data["result"] == "found paid" for data in _of(log, "tool.completed"))
    return violations, tally


def runs_ended(streams, load, offered, by_themselves):
    runs = {name for name in streams if name.startswith("run_")}
    if runs - by_themselves != set(load.accepted) or len(load.accepted) != offered:
        yield f"{offered} runs were offered, {len(load.accepted)} accepted and {len(runs)} stored"
    for name in runs:
        last = streams[name][-1]
        if last.type not in ("run.succeeded", "run.failed", "run.cancelled"):
            yield f"{name} did not end: its last event is {last.type}"
        elif last.type == "run.failed" and (code := from_json(last.payload)["error"]["code"]) != "rejected":
            yield f"{name} failed with {code}"


def writes_ran_once(log, ledger):
    executions = Counter(entry["key"] for entry in ledger if entry["tool"] in WRITES)
    doubted = {data["id"]: data["effect"] for data in _of(log, "review.requested") if data["kind"] == "unknown_outcome"}
    retries = Counter(doubted[data["id"]] for data in _of(log, "review.decided") if data["decision"] == "retry")
    yield from (f"{key} ran {count} times" for key, count in executions.items() if count > 1 + retries[key])
    repeats = {data["id"]: data for data in _of(log, "review.requested") if data["kind"] == "repeat"}
    meant = {
        repeats[it["id"]]["effect"]
        for it in _of(log, "review.decided")
        if it["id"] in repeats and it["decision"] == "approve"
    }
    unasked = {(entry["run"], entry["key"]) for entry in ledger if entry["tool"] == "pay" and entry["key"] not in meant}
    yield from (f"{run} paid twice unasked" for run, count in Counter(run for run, _ in unasked).items() if count > 1)
    outcomes = [*_of(log, "tool.completed"), *_of(log, "tool.failed")]
    counts = Counter(data["effect"] for data in outcomes)
    for key in {data["effect"] for data in _of(log, "tool.requested")} | executions.keys():
        if counts[key] != 1:
            yield f"{key} has {counts[key]} outcomes"
    for data in (data for data in outcomes if data["tool"] in WRITES):
        if "error" not in data and not executions[data.get("adopted") or data["effect"]]:
            yield f"{data['effect']} is recorded as done, and never ran"
        if "error" in data and data["error"]["code"] in NOT_RUN and executions[data["effect"]]:
            yield f"{data['effect']} is recorded as {data['error']['code']}, and ran"


def decisions_were_made(log, ledger, load):
    asked = {data["id"]: data for data in _of(log, "review.requested")}
    decided, approved = {}, {}
    for data in _of(log, "review.decided"):
        if data["id"] in decided or (data["decision"], data["value"]) not in load.ballots[data["id"]]:
            yield f"{data['id']} was decided twice, or as nobody asked"
        decided[data["id"]], review = data["decision"], asked[data["id"]]
        if (
            review["kind"] == "tool_approval"
            and review["context"]["tool"] == "refund"
            and data["decision"] in ("approve", "modify")
        ):
            approved[review["effect"]] = (data["value"] or review["context"]["arguments"])["cents"]
    withdrawn = {data["id"] for data in _of(log, "review.withdrawn")}
    for id, decision in load.confirmed.items():
        if decided.get(id) != decision and id not in withdrawn:
            yield f"{id} was answered as {decision}, and its run took {decided.get(id)}"
    for entry in ledger:
        if entry["tool"] == "refund" and approved.get(entry["key"]) != entry["arguments"]["cents"]:
            yield f"{entry['key']} ran without an approval of its arguments"


def subscribers_got_the_log(ids, streams, load):
    for seen in load.seen_of_log:
        if seen != ids:
            yield f"a subscriber got {len(seen)} events, which are not the {len(ids)} of the log"
    for name, seen in load.seen_of_runs.items():
        if seen != [record.id for record in streams[name]]:
            yield f"a subscriber of {name} did not get its events"


def the_webhook_got_each_in_order(due, got):
    """Check a webhook's deliveries. Delivery is at least once, so some may come again."""
    if list(dict.fromkeys(got)) != due:
        yield f"the webhook got {len(set(got))} events, which are not the {len(due)} of the log in their order"


def memories_were_kept_once(log, runs):
    told = {it.stream for it in log if it.type == "tool.completed" and from_json(it.payload)["tool"] == "remember"}
    yield from (f"{run} has {count} memories" for run, count in Counter(runs).items() if count > 1)
    yield from (f"{run} was told of a memory that is not there" for run in told - set(runs))


def _of(log, type):
    """A plugin's action is a call like any other."""
    return [from_json(record.payload) for record in log if record.type.replace("plugin.", "tool.") == type]
