"""Takes the waiting runs to their ends through the public API, under the release that saved them or a later one."""

from tests.support.deployment import ENDED
from tests.support.waiting import until

REPEATING = ("fork", "thread-next")
"""The runs that come to a payment already made. It is rejected, and no other run may ask about a repeat."""
SIGNALLED = ("callback", "queued-callback")
"""Each waits for a signal whose key is its name."""
APPROVED = ("manual", "tool_approval", "before_task", "unknown_outcome")


def ledger(folder):
    return (folder / "payments.log").read_text().splitlines()


def finish(roundel, ids):
    """Gives how each run ended, by name, with the kinds of the reviews that were decided on the way."""
    client = roundel.client
    for name in ids.keys() & {"paused", "nap"}:
        client.runs.get(ids[name]).resume()
    for name in ids.keys() & SIGNALLED:
        client.signals.send("payee", f"{name}-1", key=name)
    ids = ids | {"thread-next": client.runs.start("thread-next", "Pay, please.", thread="invoice").id}
    names, asked = {id: name for name, id in ids.items()}, {name: [] for name in ids}

    def all_have_ended():
        for review in list(client.reviews.list(status="pending")):
            asked[names[review.run]].append(review.kind)
            _decide(client, names[review.run], review)
        return all(run.status in ENDED for run in client.runs.list())

    until(all_have_ended, 120, "every run ends")
    return {name: {"status": client.runs.get(id).status, "asked": sorted(asked[name])} for name, id in ids.items()}


def _decide(client, name, review):
    if name in REPEATING:
        assert review.kind in ("tool_approval", "repeat"), (name, review)
        client.reviews.decide(review.id, "reject", feedback="It is paid.")
    elif name == "edit-to-come":
        assert review.kind == "manual", (name, review)
        client.reviews.decide(review.id, "modify", value="edited-later-0")
    else:
        assert review.kind in APPROVED, (name, review)
        client.reviews.decide(review.id, "approve")
