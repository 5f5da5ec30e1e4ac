"""Attachments in the running product: to each provider, through tools, and in and out of the store."""

import json
import subprocess
from hashlib import sha256

import pytest

from roundel import ApiError, Client, File
from roundel_formats import exports
from roundel_testing.replay import Project
from tests.attachments.samples import pdf, picture, stored
from tests.support.acting_models import MODEL_KEY, staged
from tests.support.deployment import KEY, agent, call, script, team
from tests.support.fake_models import FORMATS, KEY_VARIABLE, Says
from tests.support.waiting import until

SECRET = "sk-a-secret-of-the-project"
TOOLS = """
from hashlib import sha256

from roundel import File, ToolContext, ToolError, tool


@tool(effect="read")
def fetch(ctx: ToolContext, path: str):
    return {"found": File(ctx.path(path))}


@tool(effect="read")
def embed(page: str, url: str):
    return {"in_page": url.startswith("data:") and url in page, "url": url}


@tool(effect="read")
def report(ctx: ToolContext, path: str):
    return f"Chart: {File(ctx.path(path)).url} End."


@tool
def publish(text: str):
    return sha256(text.encode()).hexdigest()


@tool
def archive(document: File, fail: bool = False):
    if fail:
        raise ToolError(f"Cannot archive {document.url}")
    return {"sha256": sha256(document.read_bytes()).hexdigest(), "copy": document}
"""
each_format = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture(scope="module")
def stage():
    with staged() as stage:
        yield stage


@pytest.fixture(scope="module")
def roundel(deploy_for_module, stage):
    models = {format: fake.config() for format, fake in stage.fakes.items()} | {"default": script(*["Seen."] * 3)}
    files = {"tools/documents.py": TOOLS, "agents/reader.md": "---\nmodel: anthropic\n---\nRead."}
    environment = {KEY_VARIABLE: MODEL_KEY, "SHOP_KEY": SECRET}
    configuration = {"models": models, "secrets": ["SHOP_KEY"]}
    roundel = deploy_for_module("dev", configuration=configuration, files=files, environment=environment)
    yield roundel
    assert roundel.logged("error") == []


@pytest.fixture(scope="module")
def other(roundel):
    roundel.client.workspaces.create("other")
    return Client(roundel.url, KEY, "other")


def digest(file):
    return sha256(file.read_bytes()).hexdigest()


def copies(roundel, file):
    return len(roundel.sql("SELECT FROM roundel.attachments WHERE sha256 = $1", digest(file)))


def attached(request):
    return [url for turn in request.messages for url in (*turn.images, *turn.files)]


def refusal(attempt):
    with pytest.raises(ApiError) as refused:
        attempt()
    return refused.value.code, str(refused.value)


@each_format
def test_an_input_and_a_result_reach_the_provider_in_its_own_form(roundel, stage, format):
    scan, receipt, chart, terms = picture(), pdf(pages=2), picture("chart.jpg", format="JPEG"), pdf("terms.pdf")
    for file in (chart, terms):
        (roundel.project / file.name).write_bytes(file.read_bytes())
    calls = [("fetch", {"path": file.name}) for file in (chart, terms)]
    cue = stage.cue(Says(calls=calls, signed=True), Says("Done."))
    run = roundel.run(agent(format, "fetch"), {"cue": cue, "scan": scan, "papers": [receipt]})
    assert (run.output, run.input["papers"]) == ("Done.", [stored(receipt, pages=2)])
    last = stage.heard(cue)[1]
    assert attached(last) == [scan.url, receipt.url, chart.url, terms.url]
    assert (last.messages[1].signed, "base64" in " ".join(turn.text for turn in last.messages)) == (True, False)
    sent = run.prompt(roundel.events(run, "model.requested")[1]["seq"])
    assert sent == last.body | {"stream": True}
    assert "base64" not in json.dumps(roundel.events(run))


@pytest.mark.long
def test_the_command_line_attaches_shows_and_saves_a_file(roundel, stage):
    (roundel.project / "a.pdf").write_bytes((receipt := pdf()).read_bytes())
    done = roundel.cli("run", "reader", cue := stage.cue(Says("42.")), "--file", "a.pdf", "--thread", "cli")
    assert (done.stdout, attached(stage.heard(cue)[0])) == ("42.\n", [receipt.url])
    url = roundel.cli("threads", "show", "cli").stdout.partition("[a.pdf] ")[2].split()[0]
    roundel.cli("runs", "download", url, "-o", "b.pdf")
    assert (roundel.project / "b.pdf").read_bytes() == receipt.read_bytes()


def test_a_steering_message_and_a_sub_agents_task_carry_one(roundel, stage):
    scan = picture()
    inner, held = stage.cue(Says("A square.")), stage.held("Wait.")
    handed_on = Says(calls=[("task", {"agent": "reader", "prompt": f"{inner} {stored(scan)['url']}"})])
    run = roundel.client.runs.start(agent("openai", "task"), cue := stage.cue(held, handed_on, Says("Done.")))
    until(lambda: stage.heard(cue))
    assert run.send(["And this.", scan]).content == ["And this.", stored(scan)]
    held.go.set()
    assert run.result(30) == "Done."
    assert attached(stage.heard(cue)[1]) == attached(stage.heard(inner)[0]) == [scan.url]


def test_a_tool_is_given_the_bytes_and_its_reviewer_the_reference(roundel):
    first, second = pdf(), picture()
    run = roundel.run(team(call("archive", document="${input.it}")), {"it": first})
    (review,) = roundel.pending(run)
    assert review.context["arguments"]["document"] == stored(first, pages=1)
    roundel.client.reviews.decide(review.id, "modify", value={"document": second})
    assert run.result(30) == {"sha256": digest(second), "copy": stored(second)}
    assert roundel.client.download(run.result()["copy"]) == second.read_bytes()
    logged = roundel.sql("SELECT payload FROM roundel.records WHERE stream = ANY ($1)", [run.id, review.id])
    assert not any(b"base64" in payload for (payload,) in logged)
    run.erase()
    assert (copies(roundel, first), copies(roundel, second)) == (0, 0)


def test_a_model_passes_one_to_a_tool_by_its_url_and_is_told_if_it_miscopies_that(roundel, stage):
    url = stored(scan := picture())["url"]
    turns = [Says(calls=[("archive", {"document": each, "fail": True})]) for each in (url[:-8] + "0" * 8, url)]
    run = roundel.run(agent("openai", "archive"), [cue := stage.cue(*turns, Says("No.")), scan])
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "approve")
    assert run.result(30) == "No."
    miscopied, failed = (turn.text for turn in stage.heard(cue)[-1].messages if turn.role == "tool")
    assert ("This workspace has no attachment:" in miscopied, failed) == (True, f"Error: Cannot archive <{url}>")


def test_a_secret_in_a_file_that_a_tool_returns_is_scrubbed(roundel):
    (roundel.project / "notes.txt").write_text(f"The key is {SECRET}.")
    kept = roundel.client.download(roundel.run(team(call("fetch", path="notes.txt"))).output["found"])
    assert (kept.startswith(b"The key is "), SECRET.encode() in kept) == (True, False)


def test_a_file_is_stored_once_and_goes_with_the_last_run_that_holds_it(roundel, shared_postgres):
    scan = picture(side=400)
    members = team(*({"agent": "seer", "id": f"m{nth}"} for nth in range(5)))
    roundel.client.definitions.apply([agent("default", [], name="seer")])
    first, again = (roundel.client.runs.start(members, [scan, scan], idempotency_key="once").wait(30) for _ in "12")
    second = roundel.run("seer", {"the same": stored(scan)})
    fork = first.fork(first.seq // 2).wait(30)
    assert ({each.status for each in (first, second, fork)}, again.id) == ({"succeeded"}, first.id)
    ((logged,),) = roundel.sql("SELECT sum(size) FROM roundel.events WHERE stream = ANY ($1)", [first.id, fork.id])
    assert (copies(roundel, scan), logged < len(scan.read_bytes()) / 5) == (1, True)
    for run in (first, second):
        run.erase()
        assert roundel.client.download(stored(scan)) == scan.read_bytes()
    fork.erase()
    assert refusal(lambda: roundel.client.download(stored(scan)))[0] == "attachment_not_found"
    dump, middle = subprocess.check_output([shared_postgres.bin / "pg_dump", roundel.database_url]), slice(2000, 2040)
    traces = digest(scan), scan.read_bytes()[middle].hex(), scan.url[middle], scan.url[middle].encode().hex()
    assert [trace for trace in traces if trace.encode() in dump] == []
    assert fork.verify().valid


def inline_copies(roundel, file):
    middle = file.url[-60:-20].encode()
    return len(roundel.sql("SELECT FROM roundel.events WHERE position($1 IN payload) > 0", middle))


def test_a_bare_data_url_is_stored_and_is_the_same_to_a_tool_and_a_model(roundel, stage):
    scan, cue = picture(), stage.cue(Says("Seen."))
    embed = {"tool": "embed", "args": {"page": "<img src='${input.scan}'>", "url": "${input.scan}"}}
    run = roundel.run(team(embed), {"scan": scan.url})
    reference = stored(scan)["url"]
    assert run.output == {"in_page": True, "url": reference}
    seen = roundel.run(agent("anthropic", []), {"ask": cue, "scan": scan.url})
    assert (attached(stage.heard(cue)[0]), inline_copies(roundel, scan), copies(roundel, scan)) == ([scan.url], 0, 1)
    for each in (run, seen):
        each.erase()
    assert copies(roundel, scan) == 0


def test_a_data_url_inside_text_is_stored_once_and_a_tool_gets_the_text_as_written(roundel, stage):
    scan, receipt, cue = picture(), pdf(), stage.cue(Says("Seen."))
    text = f'See {scan.url} and <img src="{scan.url}">, <{receipt.url}>, not data:image/png;base64,iVBORw0KGgo...'
    run = roundel.run(team(call("publish", text="${input}")), text)
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "approve")
    assert run.result(30) == sha256(text.encode()).hexdigest()
    seen = roundel.run(agent("anthropic", []), f"{cue} {text}")
    assert attached(stage.heard(cue)[0]) == [scan.url, receipt.url]
    assert (inline_copies(roundel, scan), copies(roundel, scan), copies(roundel, receipt)) == (0, 1, 1)
    for each in (run, seen):
        each.erase()
    assert (copies(roundel, scan), copies(roundel, receipt)) == (0, 0)


def test_a_data_url_inside_a_result_is_stored_and_a_model_can_pass_it_on(roundel, stage):
    (roundel.project / "plot.png").write_bytes((plot := picture()).read_bytes())
    cue = stage.cue(Says(calls=[("report", {"path": "plot.png"})]), Says("Done."))
    roundel.run(agent("openai", "report"), cue)
    assert stage.heard(cue)[1].messages[-1].text == f"Chart: <{stored(plot)['url']}> End."
    assert (inline_copies(roundel, plot), copies(roundel, plot)) == (0, 1)


@pytest.mark.long
def test_a_definition_holds_its_file_until_it_is_deleted_and_is_given_out_whole(roundel):
    scan, definitions = picture(), roundel.client.definitions
    archivist = team({"tool": "embed", "args": {"page": f"See {scan.url}", "url": scan.url}}, name="archivist")
    assert [definitions.apply([archivist])[0].changed for _ in "12"] == [True, False]
    assert definitions.get("archivist").definition.members[0].args == archivist["members"][0]["args"]
    runs = roundel.run("archivist"), roundel.run(archivist | {"name": "inline"})
    assert ({run.output["url"] for run in runs}, inline_copies(roundel, scan)) == ({stored(scan)["url"]}, 0)
    today = {"archivist": definitions.get("archivist").definition}
    assert Project(roundel.project, today).replay(runs[0].export()).same
    for run in runs:
        run.erase()
    assert copies(roundel, scan) == 1
    definitions.delete("archivist")
    assert copies(roundel, scan) == 0


def test_a_schedule_holds_its_file_until_it_is_deleted(roundel):
    roundel.client.definitions.apply([agent("default", [], name="yearly")])
    schedule = roundel.client.schedules.create("rare", "yearly", input=[scan := picture()], cron="0 0 29 2 *")
    assert (schedule.input, inline_copies(roundel, scan), copies(roundel, scan)) == ([stored(scan)], 0, 1)
    assert roundel.client.schedules.update("rare", input=[later := picture()]).input == [stored(later)]
    assert copies(roundel, later) == 1
    roundel.client.schedules.delete("rare")
    assert (copies(roundel, scan), copies(roundel, later)) == (0, 0)


def test_a_signal_holds_its_file_until_it_is_deleted_or_a_run_takes_it(roundel):
    taken, dropped = picture(), picture()
    sent = [roundel.client.signals.send("scanned", {"scan": it}, key=digest(it)) for it in (taken, dropped)]
    assert (copies(roundel, taken), copies(roundel, dropped)) == (1, 1)
    run = roundel.run(team({"wait": "scanned", "key": digest(taken)}))
    roundel.client.signals.delete(sent[1].id)
    assert (run.result(30), inline_copies(roundel, taken)) == ({"scan": stored(taken)}, 0)
    assert (copies(roundel, taken), copies(roundel, dropped)) == (1, 0)
    run.erase()
    until(lambda: not copies(roundel, taken))


def test_a_request_that_is_refused_leaves_nothing(roundel):
    scan = picture()
    assert refusal(lambda: roundel.run("nobody", [scan]))[0] == "definition_not_found"
    broken = {"type": "file", "url": "data:application/pdf;base64,%%%", "name": "a.pdf"}
    code, why = refusal(lambda: roundel.run("reader", [scan, broken]))
    assert (code, "'a.pdf' cannot be read" in why, copies(roundel, scan)) == ("bad_attachment", True, 0)
    code, why = refusal(lambda: roundel.run("reader", File.from_bytes(bytes(7 << 20), "large.pdf")))
    assert (code, "ROUNDEL_MAX_BODY_BYTES" in why) == ("body_too_large", True)


def test_another_workspace_can_neither_read_nor_use_one(roundel, other):
    reference = roundel.run(team(call("echo", value="${input}")), picture()).output
    assert refusal(lambda: other.download(reference))[0] == "attachment_not_found"
    assert refusal(lambda: other.runs.start(agent("default", []), reference))[0] == "bad_attachment"
    assert other.runs.start(agent("default", []), f"See {reference['url']}").wait(30).error.code == "attachment_missing"
    result = other.runs.start(team(call("echo", value="${input}")), reference["url"]).wait(30)
    assert result.error.code == "invalid_arguments"


def test_a_thread_keeps_them_and_an_export_carries_them(roundel, other, stage):
    scan, receipt, cue = picture(), pdf(), stage.cue(Says("Yes."))
    _, run = (roundel.client.runs.start("reader", [cue, it], thread="t").wait(30) for it in (scan, receipt))
    assert attached(stage.heard(cue)[1]) == [scan.url, receipt.url]
    assert next(roundel.client.thread("t")).images == (stored(scan)["url"],)
    export = run.export()
    assert exports.read(export).attachments == {digest(each): each.read_bytes() for each in (scan, receipt)}
    assert Project(roundel.project).replay(export).same
    for damaged in (export[:-30], export[:-30] + b"AAAA" + export[-26:], export + b"{}\n"):
        assert not exports.read(damaged).verification.valid
    assert refusal(lambda: other.runs.import_(export))[0] == "run_exists"
    assert copies(roundel, receipt) == 1
    roundel.sql("DELETE FROM roundel.runs WHERE id = $1", run.id)
    roundel.sql("DELETE FROM roundel.events WHERE stream = $1", run.id)
    roundel.sql("SELECT roundel.release_attachments($1)", [run.id])
    imported = other.runs.import_(export)
    assert (other.download(imported.input[1]), copies(roundel, receipt)) == (receipt.read_bytes(), 1)


@pytest.mark.long
def test_a_file_that_was_changed_in_the_store_is_found_and_is_not_sent(roundel):
    run = roundel.run(agent("default", []), scan := picture())
    roundel.sql("UPDATE roundel.attachments SET content = content || 'x' WHERE sha256 = $1", digest(scan))
    assert (run.verify().first_bad, exports.read(run.export()).verification.first_bad) == (1, 1)
    assert run.fork(1).wait(30).error.code == "attachment_missing"


def test_a_file_that_was_deleted_from_the_store_is_missed(roundel):
    run = roundel.run(agent("default", []), scan := picture())
    for table in ("attachment_holds", "attachments"):
        roundel.sql(f"DELETE FROM roundel.{table} WHERE sha256 = $1", digest(scan))
    assert (run.verify().first_bad, run.verify().reason) == (1, f"Its attachment {digest(scan)} is missing.")
    assert not exports.read(run.export()).verification.valid


@pytest.mark.long
def test_the_run_of_a_schedule_has_a_reference(roundel):
    roundel.client.definitions.apply([agent("default", [], name="timed")])
    roundel.client.schedules.create("soon", "timed", input=[scan := picture()], cron="* * * * * *")
    run = until(lambda: next(roundel.client.runs.list(target="timed", status="succeeded"), None))
    roundel.client.schedules.delete("soon")
    assert roundel.client.runs.get(run.id).input == [stored(scan)]
