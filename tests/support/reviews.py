"""Reviews about earlier writes, as the API gives them, for testing how they are shown."""

EARLIER = {
    "run": "run_00000000000000a1b2c3d4",
    "step": "desk/support",
    "time": "2030-01-07T08:30:00Z",
    "arguments": {"order": "1042", "cents": 4999},
    "outcome": "completed",
    "result": "refunded 4999 for 1042",
}


def review(kind, options, context, **keys):
    return {
        "id": "rev_0000000000000000000001",
        "run": "run_0000000000000000000002",
        "step": "desk/support",
        "kind": kind,
        "message": "May it go on?",
        "context": context,
        "options": options,
        "policy": {"quorum": 1, "role": "reviewer"},
        "digest": "d" * 64,
        "requested_by": "ada",
        "status": "pending",
        "votes": [],
        "created_at": "2030-01-07T08:31:00Z",
    } | keys


def about_a_call(kind="repeat", **earlier):
    options = ["approve", "reject", "abort"] if kind == "repeat" else ["approve", "reject", "modify", "abort"]
    return review(kind, options, {"tool": "refund", "arguments": EARLIER["arguments"], "earlier": EARLIER | earlier})


def ended_badly(outcome, message):
    return {"outcome": outcome, "result": None, "time": None, "error": {"code": outcome, "message": message}}


def offering_retry(*writes):
    return review("manual", ["approve", "reject", "retry", "abort"], {"output": "A draft.", "writes": list(writes)})


def barring(*names):
    return about_a_call() | {"policy": {"quorum": 1, "role": "reviewer", "exclude_requester": True}, "barred": names}
