"""What a gateway answers about all that is stored, and whether a later version answers the same."""

LAST_PROMPTS = "SELECT stream, max(seq) FROM roundel.events WHERE type = 'model.requested' AND size > 0 GROUP BY 1"
WORDING = ("summary", "why")
"""A frame's fields that are for people to read, and may get better."""


def answers(roundel, paths, prompts=LAST_PROMPTS):
    """Fetch the given paths, each run's view, chain and timeline, and the prompts that the query names."""
    paths = list(paths)
    for run in roundel.client.runs.list():
        paths += [f"/v1/runs/{run.id}{part}" for part in ("", "/verify", "/timeline?limit=10000")]
    paths += [f"/v1/runs/{run}/prompts/{seq}?neutral=true" for run, seq in roundel.sql(prompts)]
    return {path: roundel.http.get(path).raise_for_status().json() for path in paths}


def as_much_as(old, new):
    """`new` without what was added since, be it keys or later items."""
    if isinstance(old, dict) and isinstance(new, dict):
        kept = [key for key in old if key in new]
        return {
            key: old[key] if "decision" in old and key in WORDING else as_much_as(old[key], new[key]) for key in kept
        }
    if isinstance(old, list) and isinstance(new, list):
        return [as_much_as(*pair) for pair in zip(old, new, strict=False)]
    return new


def _but_for_an_inherited_duration(step, fork):
    spans_the_fork = step["started_at"] < fork["created_at"] <= (step["ended_at"] or "")
    return {key: value for key, value in step.items() if not (key == "duration" and spans_the_fork)}


def assert_it_answers_as_it_did(roundel, notes):
    for path, answer in notes["answers"].items():
        now = roundel.http.get(path).json()
        if answer.get("forked_from"):  # 0.1.0 counted the time since the parent was left.
            answer = answer | {"steps": [_but_for_an_inherited_duration(it, answer) for it in answer["steps"]]}
        if path.startswith("/v1/events"):
            answer = {"items": answer["items"]}
        if path.startswith("/v1/webhooks?"):  # Each has moved past the events that give definitions their origins.
            answer = {"items": [{key: it[key] for key in it.keys() - {"position"}} for it in answer["items"]]}
        assert as_much_as(answer, now) == answer, path
