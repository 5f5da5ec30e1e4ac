"""The project that the protocols' tests share, and its model, which does what the last message says."""

import json
import threading
from collections import Counter, defaultdict
from itertools import count

from tests.support.deployment import agent, call, team
from tests.support.fake_models import Refuses, Says
from tests.support.waiting import until

GATES = defaultdict(threading.Event)
"""`slow NAME` gives half of its answer, and the rest once NAME is set."""
ASKED = Counter()
_NUMBERS = count(1)

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
VERDICT = {"type": "object", "properties": {"cents": {"type": "integer"}}, "required": ["cents"]}
LISTS = {"type": "array", "items": {"$ref": "#/$defs/order"}, "$defs": {"order": ORDER}}
DEFINITIONS = [
    agent("default", "refund, send_email, ask_human", name="support", description="Handles refunds."),
    agent("default", "", name="judge", input_schema=ORDER, output_schema=VERDICT),
    agent("default", "", name="checked", breakpoints={"after_result": "final"}),
    agent("default", "", name="hidden"),
    team({"agent": "hidden"}, call("echo", value={"said": "${steps.hidden.output}"}), name="pair"),
    team(call("echo", value="${input}"), name="mirror"),
    team({"agent": "hidden"}, call("echo", value="${steps.hidden.output}"), {"review": "Send it?"}, name="vetted"),
    team(call("echo", value="${input}"), name="lists", input_schema=LISTS),
    agent("default", "", name="counter", output_schema={"$ref": "#/$defs/it", "$defs": {"it": VERDICT}}),
    team(call("send_email", to="${input}"), name="mailer"),
    team(call("refund", "a", order="${input}", cents=1), call("refund", "b", order="${input}", cents=2),
         name="both", strategy="parallel"),
]  # fmt: skip
EXPOSED = [each["name"] for each in DEFINITIONS if each["name"] != "hidden"] + ["synthesizer"]  # Which is built in.
TOOLS = ["refund", "send_email", "look", "echo", "pay", "upsert"]
CONFIGURATION = {
    "expose": {"definitions": [*EXPOSED, "absent"], "tools": TOOLS, "wait_seconds": 1},
    "permissions": {
        "tools": {"send_email": "allow", "upsert": "allow", "pay": "deny"},
        "repeat_writes": ["upsert"],
        "rules": [
            {
                "tool": "refund",
                "when": {"arguments.order": {"$regex": "^large"}},
                "action": "ask",
                "review": {"exclude_requester": True},
            },
            {
                "tool": "refund",
                "when": {"arguments.order": {"$regex": "^huge"}},
                "action": "ask",
                "review": {"quorum": 2},
            },
        ],
    },
}


def unique(word="order"):
    return f"{word}-{next(_NUMBERS)}"


def answer(request):
    last = request.messages[-1]
    ASKED[last.text] += 1
    verb, _, rest = last.text.rpartition("\n")[2].partition(" ")
    if last.role == "tool":
        again = last.text.endswith("ask again")
        return Says(calls=[("ask_human", {"question": "Sure?"})]) if again else Says(f"Done: {last.text}")
    match verb:
        case "refund":
            return Says("Let me see.", calls=[("refund", {"order": rest, "cents": 500})])
        case "mail":
            return Says(calls=[("send_email", {"to": rest})])
        case "ask":
            return Says(calls=[("ask_human", {"question": "Which order?"})])
        case "slow":
            return Says(_slowly(rest, cut=False))
        case "cut" if ASKED[last.text] == 1:
            return Says(_slowly(rest, cut=True), cut=True)
        case "fail":
            return Refuses(400, message="The model will not.")
    return Says(json.dumps({"cents": 7}) if verb.startswith("{") else f"You said: {last.text}")


def _slowly(gate, cut):
    yield "First half, "
    assert GATES[gate].wait(90)
    yield "" if cut else "second half."


def done(roundel, value):
    """The executions of a tool that had this among their arguments."""
    return [entry for entry in roundel.ledger() if value in entry["arguments"].values()]


def runs_about(roundel, word):
    return [run for run in roundel.client.runs.list() if word in json.dumps(run.input).replace('"', " ").split()]


def review_about(roundel, word):
    def pending():
        return [it for it in roundel.client.reviews.list(status="pending") if f'{word}"' in json.dumps(it.context)]

    return until(pending, what=f"a review about {word}")[0]


def decide(roundel, word, decision="approve", **more):
    review = review_about(roundel, word)
    roundel.http.post(f"/v1/reviews/{review.id}/decision", json={"decision": decision, **more}).raise_for_status()
    return review
