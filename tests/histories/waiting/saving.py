"""Saves an encrypted database of runs that wait half-way through their writes, and how this version ends them."""

from tests.histories.answers import answers
from tests.histories.releases import dump_of, write
from tests.histories.waiting import definitions
from tests.histories.waiting.finishing import SIGNALLED, finish, ledger
from tests.support.deployment import ENDED, Deployment, new_database
from tests.support.waiting import until

APPROVE, REJECT = {"decision": "approve"}, {"decision": "reject", "feedback": "No."}
DECIDED = {
    "one-by-one": [APPROVE, APPROVE],
    "three-at-once": [APPROVE, APPROVE],
    "item-rejected": [APPROVE, REJECT],
    "teams-for-each": [APPROVE],
    "loop": [APPROVE],
    "otherwise": [REJECT],
    "forked": [APPROVE],
    "thread-failing": [APPROVE],
    "edited-call": [{"decision": "modify", "value": {"to": "edited-call-0", "cents": 5}}],
    "edited-review": [{"decision": "modify", "value": "edited-review-0"}],
    "edited-input": [{"decision": "modify", "value": "edited-input-0"}],
    "sent-back": [{"decision": "retry", "feedback": "Once more."}, APPROVE],
}
"""What people decide before the database is saved, by target. Each is about the latest review that is pending."""
AGENTS = ("two-writes", "parent", "forked", "thread-failing", "edited-call", "ended-parent")
WORKFLOWS = ("branches", "saga", "durable_agent")
NAP_SECONDS = 10
"""Long enough to pause the run meanwhile, or its timer would fire as soon as the database is opened."""
ENVIRONMENT = {"ROUNDEL_ENCRYPTION_KEYS": "B" * 42 + "A="}
LISTS = [f"/v1/{each}?limit=200" for each in ("runs", "reviews", "handoffs")] + ["/v1/threads/invoice/messages"]
ALL_PROMPTS = "SELECT stream, seq FROM roundel.events WHERE type = 'model.requested'"


def save(scratch, postgres, folder):
    files = definitions.files()
    with Deployment(scratch, new_database(postgres), files=files, environment=ENVIRONMENT) as roundel:
        (scratch / "payments.log").touch()
        [dev] = roundel.start("dev")
        ids = _leave_waiting(roundel)
        statuses = {name: roundel.client.runs.get(id).status for name, id in ids.items()}
        notes = {"runs": ids, "statuses": statuses, "answers": answers(roundel, LISTS, ALL_PROMPTS)}
        dev.stop()
        dump, paid = dump_of(roundel, postgres), ledger(scratch)
        dev.start().ready()
        notes |= {"environment": ENVIRONMENT}
        notes |= {"endings": finish(roundel, ids), "ledger_at_the_end": ledger(scratch)}
    write(folder, dump, notes=notes, project=files, ledger=paid)


def _leave_waiting(roundel):
    """Gives the ids of the runs by name, those that have ended too."""
    client, runs = roundel.client, {}
    for name in (*definitions.TEAMS, *AGENTS, *WORKFLOWS):
        runs[name] = run = client.runs.start(name, "Go", thread="invoice" if name == "thread-failing" else None)
        for decision in DECIDED.get(name, ()):
            if reviews := _at_rest(roundel, run):
                client.reviews.decide(reviews[-1].id, **decision)
        _at_rest(roundel, run)
    runs["paused"].pause()
    runs["fork"] = runs["forked"].fork(roundel.events(runs["forked"], "tool.completed")[0]["seq"])
    _at_rest(roundel, runs["fork"])
    for name in SIGNALLED:
        runs[name] = client.runs.start("callback", name)
    runs["nap"] = client.runs.start("nap", NAP_SECONDS)
    resting = dict(zip((*SIGNALLED, "nap"), ("sleeping", "queued", "sleeping"), strict=True))
    until(lambda: {name: client.runs.get(runs[name].id).status for name in resting} == resting)
    runs["nap"].pause()
    return {name: run.id for name, run in runs.items()}


def _at_rest(roundel, run):
    """Waits until the run has ended or needs a person, and gives its pending reviews."""

    def resting():
        now = roundel.client.runs.get(run.id)
        listed = list(roundel.client.reviews.list(run=run.id, status="pending"))
        pending = [review for review in now.reviews if review.status == "pending"]
        settled = now.status == "waiting" and {it.id for it in listed} == {it.id for it in pending}
        return (now.status in ENDED or settled) and [pending]

    return until(resting, what=f"{run.target} ends or waits")[0]
