"""Each limit: at it, just past it and far past it, against a Roundel whose memory is capped.

A refusal must be quick and name its setting, and the same process must still do work afterwards.
"""

import json
import resource
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

from roundel import ApiError, Client
from tests.support.deployment import KEY, ROUNDEL, call, clean_environment, script, team
from tests.support.waiting import until

pytestmark = pytest.mark.long

MIB = 1024 * 1024
MEMORY = 2048 * MIB
SECONDS = 10
TOOLS = """
from roundel import tool

@tool(effect="read")
def nest(levels: int):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value

@tool(effect="read")
def repeat(times: int):
    return [["x" * 1000] * times] * times
"""
STRATEGY = """
from itertools import repeat
from roundel import strategy
from roundel_core.strategies.tasks import Assignment

@strategy
def endless(team, task):
    return team.run_each(repeat(Assignment(team.members[0], task, "key", "")))[0]
"""
HANDING_ON = [json.dumps({"tasks": [{"to": f"m{nth + 1}", "task": "Go on."}]}) for nth in range(18)]
MODELS = {
    "default": script("Done."),
    "spawning": script([call("task", agent="spawner", prompt="Go on.")], "Done."),
    **{f"filling-{size}": script([call("filler", size=size)], "Done.") for size in (MIB, 32 * MIB)},
    **{
        f"m{nth}": {
            "provider": "rules",
            "rules": [
                {"when": {"first.text": {"$contains": "what you handed on"}}, "text": "Done."},
                {"when": {}, "text": answer},
            ],
        }
        for nth, answer in enumerate(HANDING_ON)
    },
}
DEFAULTS = {
    "BODY_BYTES": 8 * MIB,
    "UPLOAD_BYTES": 64 * MIB,
    "DEPTH": 64,
    "DEFINITION_BYTES": MIB,
    "RESULT_BYTES": 32 * MIB,
    "NESTING": 3,
    "RUN_EVENTS": 200_000,
    "FAN_OUT": 1000,
}
CHANGED = {
    "BODY_BYTES": 4 * MIB,
    "UPLOAD_BYTES": 5 * MIB,
    "DEPTH": 20,
    "DEFINITION_BYTES": 3 * MIB,
    "RESULT_BYTES": MIB,
    "NESTING": 16,
    "RUN_EVENTS": 15_000,
    "FAN_OUT": 1100,
}


def cap_memory(pid=0):
    """Cap a process's data segment, since threads and shared libraries reserve addresses that they never use."""
    resource.prlimit(pid, resource.RLIMIT_DATA, (MEMORY, MEMORY))


@pytest.fixture(scope="module", params=[{}, CHANGED], ids=["defaults", "changed"])
def roundel(request, deploy_for_module):
    variables = {f"ROUNDEL_MAX_{name}": str(value) for name, value in request.param.items()}
    configuration = {"models": MODELS, "permissions": {"tools": {"task": "allow"}}}
    files = {"tools/large.py": TOOLS, "strategies/endless.py": STRATEGY}
    roundel = deploy_for_module("dev", configuration=configuration, files=files, environment=variables)
    roundel.limits, roundel.variables = request.param or DEFAULTS, variables
    for pid in (roundel.processes[0].popen.pid, *roundel.processes[0].descendants()):
        with suppress(ProcessLookupError):
            cap_memory(pid)
    yield roundel
    roundel.processes[0].kill()


@pytest.fixture(autouse=True)
def it_lives_on(roundel):
    yield
    assert roundel.run(team(call("echo", value="alive"))).output == "alive"
    assert roundel.logged("error") == []


@contextmanager
def quickly():
    began = time.monotonic()
    yield
    assert time.monotonic() - began < SECONDS


def names(roundel, limit, message):
    return f"ROUNDEL_MAX_{limit}" in message and str(roundel.limits[limit]) in message


def refused(roundel, limit, status, path, **request):
    with quickly():
        response = roundel.http.post(path, **request)
    return response.status_code == status and names(roundel, limit, response.json()["detail"])


def fails(roundel, limit, definition, input=None):
    with quickly():
        run = roundel.run(definition, input)
    return run.status == "failed" and names(roundel, limit, run.error.message)


def padded(size, document):
    """JSON of exactly that size, with its one "…" drawn out."""
    text = json.dumps(document, separators=(",", ":"), ensure_ascii=False)
    return text.replace("…", "x" * (size - len(text) + 1))


def endless_body(head=b""):
    yield head
    for _ in range(4096):  # Twice the memory that Roundel may have.
        yield b"x" * MIB


def validate(roundel, folder, text):
    (folder / "teams").mkdir(exist_ok=True)
    (folder / "teams/team.yaml").write_text(text)
    options = {"env": clean_environment(**roundel.variables), "capture_output": True, "text": True}
    return subprocess.run([*ROUNDEL, "validate", folder], preexec_fn=cap_memory, timeout=3 * SECONDS, **options)


def test_a_request_body(roundel):
    most, new = roundel.limits["BODY_BYTES"], {"definition": team(call("echo")), "input": "…"}
    started = roundel.http.post("/v1/runs", content=padded(most, new))
    assert roundel.client.runs.get(started.json()["id"]).wait(60).status == "succeeded"
    assert refused(roundel, "BODY_BYTES", 413, "/v1/runs", content=padded(most + 1, new))
    assert refused(roundel, "BODY_BYTES", 413, "/v1/runs", content=endless_body())


def test_an_uploaded_document(roundel):
    head = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.txt"\r\n\r\nkettle'
    tail, headers = b"\r\n--b--\r\n", {"Content-Type": "multipart/form-data; boundary=b"}
    at_it = head + b"\n" * (roundel.limits["UPLOAD_BYTES"] - len(head) - len(tail)) + tail
    assert roundel.http.post("/v1/documents", content=at_it, headers=headers).is_success
    assert [hit.text for hit in roundel.client.documents.search("kettle").items] == ["kettle"]
    for body in (at_it + b"\n", endless_body(head)):
        assert refused(roundel, "UPLOAD_BYTES", 413, "/v1/documents", content=body, headers=headers)


def test_nesting_in_a_request(roundel):
    def body(levels):
        new = json.dumps({"definition": team(call("echo")), "input": None})
        return new.replace("null", "[" * (levels - 1) + "]" * (levels - 1))

    most = roundel.limits["DEPTH"]
    started = roundel.http.post("/v1/runs", content=body(most))
    assert roundel.client.runs.get(started.json()["id"]).wait(60).status == "succeeded"
    for levels in (most + 1, 200_000):
        assert refused(roundel, "DEPTH", 400, "/v1/runs", content=body(levels))


def test_nesting_in_a_result(roundel):
    most = roundel.limits["DEPTH"]
    assert json.dumps(roundel.run(team(call("nest", levels=most))).output) == "[" * most + "]" * most
    for levels in (most + 1, 100_000):
        assert fails(roundel, "DEPTH", team(call("nest", levels=levels)))


def test_nesting_in_a_file(roundel, tmp_path):
    def text(levels):
        member = json.dumps(team(call("calculator", expression=None)))
        return member.replace("null", "[" * (levels - 4) + "]" * (levels - 4))

    assert validate(roundel, tmp_path, text(roundel.limits["DEPTH"])).returncode == 0
    for levels in (roundel.limits["DEPTH"] + 1, 400_000):
        done = validate(roundel, tmp_path, text(levels))
        assert done.returncode == 1 and names(roundel, "DEPTH", done.stderr), done.stderr


def test_a_definition(roundel, tmp_path):
    most, definition = roundel.limits["DEFINITION_BYTES"], team(call("calculator"), kind="team", description="…")
    definition["members"][0]["args"] = {"expression": "1"}
    assert roundel.http.put("/v1/definitions/team", content=padded(most, definition)).is_success
    assert validate(roundel, tmp_path, padded(most, definition)).returncode == 0
    for size in (most + 1, roundel.limits["BODY_BYTES"] - 100):
        assert refused(
            roundel, "DEFINITION_BYTES", 422, "/v1/runs", content=f'{{"definition": {padded(size, definition)}}}'
        )
    for size in (most + 1, 100 * MIB):
        done = validate(roundel, tmp_path, padded(size, definition))
        assert done.returncode == 1 and names(roundel, "DEFINITION_BYTES", done.stderr), done.stderr


@pytest.mark.parametrize("doubling", ["[*a{0}, *a{0}]", "{{x: *a{0}, y: *a{0}}}", "{{<<: [*a{0}, *a{0}]}}"])
def test_aliases_that_double_again_and_again(roundel, tmp_path, doubling):
    bomb = "\n".join(["a0: &a0 {laugh: ha}", *(f"a{n + 1}: &a{n + 1} {doubling.format(n)}" for n in range(60))])
    assert names(roundel, "DEFINITION_BYTES", validate(roundel, tmp_path, bomb).stderr)
    (log := roundel.processes[0].log).write_text("")
    roundel.write({"teams/bomb.yaml": bomb})
    until(lambda: names(roundel, "DEFINITION_BYTES", log.read_text()), SECONDS)
    (roundel.project / "teams/bomb.yaml").unlink()


def test_a_tools_result(roundel):
    most = roundel.limits["RESULT_BYTES"]
    run = roundel.run({"name": "filled", "model": f"filling-{most}", "tools": "filler"})
    assert len(roundel.events(run, "tool.completed")[0]["data"]["result"]) == most
    seen = run.prompt(roundel.events(run, "model.requested")[-1]["seq"])["messages"][-1]["text"]
    assert seen.endswith(f"[Cut: these are the first 50000 of {most} characters.]")
    for member in (call("filler", size=most + 1), call("filler", size=512 * MIB), call("repeat", times=100_000)):
        assert fails(roundel, "RESULT_BYTES", team(member))


def test_named_teams_inside_each_other(roundel):
    def chain(levels):
        teams = [team({"team": f"t{nth + 1}"}, name=f"t{nth}") for nth in range(levels)]
        return {"definition": teams[0], "uses": [*teams[1:], team(call("echo", value="deep"), name=f"t{levels}")]}

    most = roundel.limits["NESTING"]
    assert roundel.client.runs.get(roundel.http.post("/v1/runs", json=chain(most)).json()["id"]).result(60) == "deep"
    for levels in (most + 1, 1000):
        assert refused(roundel, "NESTING", 422, "/v1/runs", json=chain(levels))


def test_sub_agents_that_never_stop_starting_more(roundel):
    with quickly():
        run = roundel.run({"name": "spawner", "model": "spawning", "tools": "task"})
    (failed,) = roundel.events(run, "tool.failed")
    assert (run.output, len(run.subagents)) == ("Done.", roundel.limits["NESTING"])
    assert names(roundel, "NESTING", failed["data"]["error"]["message"])


def test_delegation(roundel):
    def chain(handings):
        models = [*(f"m{nth}" for nth in range(handings)), "default"]
        roundel.client.definitions.apply([{"name": f"m{nth}", "model": each} for nth, each in enumerate(models)])
        return team(*({"agent": f"m{nth}"} for nth in range(handings + 1)), strategy="delegation_chain")

    assert roundel.run(chain(roundel.limits["NESTING"]), "Go.").output == "Done."
    for handings in (roundel.limits["NESTING"] + 1, len(HANDING_ON)):
        assert fails(roundel, "NESTING", chain(handings), "Go.")


def test_a_fan_out(roundel):
    most, fan = roundel.limits["FAN_OUT"], team(call("echo", value="${item}") | {"for_each": "${input}"})
    assert [each["output"] for each in roundel.run(fan, list(range(most))).output] == list(range(most))
    for items in (most + 1, 200_000):
        assert fails(roundel, "FAN_OUT", fan, [0] * items)
    assert fails(roundel, "FAN_OUT", team(call("echo"), strategy="endless"))


def test_teams_that_would_start_a_million_members_at_once(roundel):
    roundel.client.definitions.apply([team(*[call("echo")] * 1000, name="wide", strategy="parallel")])
    vast = team(*[{"team": "wide"}] * 1000, strategy="parallel")
    assert refused(roundel, "FAN_OUT", 422, "/v1/runs", json={"definition": vast})
    patient = Client(roundel.url, KEY, retry_seconds=120)  # Its first commit takes seconds.
    run = patient.runs.start(team({"team": "wide", "for_each": "${input}"}), [0] * 50).wait(90)
    assert names(roundel, "FAN_OUT", run.error.message)


def test_members_written_out(roundel):
    assert len(roundel.run(team(*[call("echo")] * 1000, strategy="parallel")).output) == 1000
    for count in (1001, 30_000):
        with quickly(), pytest.raises(ApiError, match="at most 1000"):
            roundel.run(team(*[call("echo")] * count, strategy="parallel"))


@pytest.mark.timeout(900)
def test_a_run_that_would_have_billions_of_events(roundel):
    member = call("echo")
    for _ in range(3):
        member = {"strategy": "sequential", "members": [member | {"for_each": list(range(1000)), "concurrency": 10}]}
    run = roundel.client.runs.start(team(member)).wait(800)
    assert run.error.code == "too_many_events" and names(roundel, "RUN_EVENTS", run.error.message)
    assert roundel.limits["RUN_EVENTS"] <= run.seq < 2 * roundel.limits["RUN_EVENTS"]
