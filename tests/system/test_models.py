"""Whole runs on the three wire formats, each against its strict fake."""

import itertools
import json
import random
from types import SimpleNamespace

import openai
import pytest

from roundel import Delta
from roundel_cli.terminal.progress import AnswerPrinter
from roundel_contracts.conversation import WITHDRAWN
from roundel_stack.ports import free_port
from tests.support.acting_models import MODEL_KEY, staged
from tests.support.deployment import KEY, ROUNDEL, agent, clean_environment
from tests.support.fake_models import FORMATS, KEY_VARIABLE, Refuses, Says
from tests.support.terminal import Terminal
from tests.support.waiting import until

QUICKLY = {"retries": {"first_seconds": 0.01}, "breaker": {"failures": 1000}}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
each_format = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture(scope="module")
def stage():
    with staged(window=8000) as stage:
        yield stage


@pytest.fixture(scope="module")
def roundel(deploy_for_module, stage):
    models = {}
    for format, fake in stage.fakes.items():
        models[format] = fake.config(**QUICKLY)
        models[f"{format}-8000"] = fake.config(context_window=8000, max_output_tokens=500)
        models[f"{format}-wrong-key"] = fake.config(api_key_env="WRONG_KEY")
        models[f"{format}-unknown"] = fake.config(model="nothing")
        models[f"{format}-away"] = fake.config(base_url=f"http://127.0.0.1:{free_port()}/v1", **QUICKLY)
    models |= dict.fromkeys(("drafting", "drafting-too"), stage.fakes["openai-compatible"].config())
    models["flaky"] = stage.fakes["openai"].config(
        fallback=["anthropic"], retries={"first_seconds": 0.01}, breaker={"seconds": 0.2}
    )
    files = {
        "agents/talker.md": "---\nmodel: anthropic\ntools: ask_human\n---\nTalk.",
        ".claude/agents/theirs.md": "---\ndescription: Use when: asked\ntools: Read, Jira\nmodel: openai\n---\nHelp.",
    }
    environment = {KEY_VARIABLE: MODEL_KEY, "WRONG_KEY": "sk-the-wrong-key"}
    configuration = {"models": models, "expose": {"definitions": ["drafter"]}}
    roundel = deploy_for_module("dev", configuration=configuration, files=files, environment=environment)
    yield roundel
    told = roundel.processes[0].log.read_text() + str(roundel.sql("SELECT payload FROM roundel.records"))
    assert (MODEL_KEY in told, "sk-the-wrong-key" in told, roundel.logged("error")) == (False, False, [])


def prompts(roundel, run):
    return [run.prompt(event["seq"]) for event in roundel.events(run, "model.requested")]


@each_format
def test_a_prompt_is_exactly_what_was_sent(roundel, stage, format):
    cue = stage.cue(Says(calls=[("echo", {"value": "é\0"}), ("echo", "{not json")], signed=True), Says('{"n": 1}'))
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    run = roundel.run(agent(format, "echo", output_schema=schema, prompt="Be exact."), cue)
    assert (run.output, run.usage.input_tokens) == ({"n": 1}, sum(each.billed[0] for each in stage.heard(cue)))
    assert prompts(roundel, run) == [request.body for request in stage.heard(cue)]
    assert "must be a JSON object" in stage.heard(cue)[1].messages[-1].text


@each_format
@pytest.mark.parametrize(
    ("fault", "code", "advice", "tries"),
    [
        ("-wrong-key", "model_authentication", "Check the key", 1),
        ("-unknown", "model_not_found", "Check model and base_url", 1),
        ("-away", "model_unreachable", "Check that the server runs", 4),
        ("", "model_refusal", "Change what the agent is asked", 1),
    ],
)
def test_a_fault_ends_in_an_error_that_says_what_to_do(roundel, stage, format, fault, code, advice, tries):
    run = roundel.run(agent(format + fault, []), stage.cue(Says("No.", stop="refusal")))
    assert (run.error.code, advice in run.error.message, len(roundel.events(run, "model.failed"))) == (
        code,
        True,
        tries,
    )


@each_format
def test_a_stream_that_is_cut_inside_a_call_executes_nothing_and_is_asked_again(roundel, stage, format):
    cue = stage.cue(Says("Looking", calls=[("look", {"seconds": 0})], cut=True), Refuses(429, 0.05), Says("Done."))
    run = roundel.run(agent(format, "look"), cue)
    assert (run.output, roundel.ledger(run), [retry.model for retry in run.retries]) == ("Done.", [], [format] * 2)


@each_format
def test_cancel_stops_the_stream_and_the_timeline_keeps_its_50_tokens(roundel, stage, format):
    turn = stage.held(*["word "] * 50)
    run = roundel.client.runs.start(agent(format, []), stage.cue(turn))
    next(each for each in run.stream() if isinstance(each, Delta) and each.offset + len(each.text) == 250)
    assert (run.cancel().status, turn.gone.wait(30)) == ("cancelled", True)
    (frame,) = run.timeline(type="model.failed")
    assert frame.output == {"partial": True, "text": "word " * 50}


def test_a_subscriber_that_comes_late_gets_the_answer_from_its_start_and_a_retry_replaces_it(roundel, stage):
    turn = stage.held("Hé", "llo \ud83d", "\ude00 ", then=["and ", "more"])
    cue = stage.cue(Says("Wrong start", cut=True), turn)
    run = roundel.client.runs.start(agent("openai-compatible", []), cue)
    until(lambda: len(stage.heard(cue)) == 2)
    texts = {}
    for each in run.stream():
        if isinstance(each, Delta):
            assert each.offset == len(texts.setdefault(each.request_seq, ""))
            texts[each.request_seq] += each.text
            if texts[each.request_seq] == "Héllo 😀 ":
                turn.go.set()
    assert texts[max(texts)] == run.result() == "Héllo 😀 and more"
    assert not any("delta" in event["type"] for event in roundel.events(run))


@each_format
@pytest.mark.long
def test_300_turns_fit_a_window_of_8000_tokens(roundel, stage, format):
    turns = 300 if format == "anthropic" else 60
    reads = [Says(calls=[("filler", {"size": 300 + n})] * (1 + n % 3), signed=True) for n in range(turns)]
    refused, cue = len(stage.fakes[format].refused), stage.cue(*reads, Says("Done."))
    run = roundel.run(agent(f"{format}-8000", "filler", max_iterations=400), cue)
    assert (run.output, stage.fakes[format].refused[refused:]) == ("Done.", [])
    assert (len(stage.heard(cue)), max(each.tokens for each in stage.heard(cue)) <= 7500) == (turns + 1, True)
    assert {event["data"]["method"] for event in roundel.events(run, "context.compressed")} == {"model"}
    assert run.prompt(roundel.events(run, "model.requested")[-1]["seq"]) == stage.heard(cue)[-1].body


@each_format
def test_a_window_that_nobody_configured_is_learnt_from_the_provider(roundel, stage, format):
    cue = stage.cue(*[Says(calls=[("filler", {"size": 4000 + n})]) for n in range(20)], Says("Done."))
    run = roundel.run(agent(format, "filler"), cue)
    assert (run.output, len(roundel.events(run, "model.failed"))) == ("Done.", 1)


@pytest.mark.long
def test_200_runs_succeed_though_their_first_model_fails_half_of_its_calls(roundel, stage):
    chance = random.Random(1)

    def turn(request):
        if "input" in request.body and chance.random() < 0.5:
            return chance.choice([Refuses(500), Refuses(429, 0), Says("Half", cut=True)])
        return Says("Done.") if request.replies else Says(calls=[("echo", {})], signed=True)

    runs = [roundel.client.runs.start(agent("flaky", "echo"), stage.cue(turn)) for _ in range(200)]
    assert {run.result(90) for run in runs} == {"Done."}
    sequels = set()
    for run in runs:
        frames = list(run.timeline(type="model.*,retry.*"))
        sequels |= {
            after.summary.partition("the model ")[2]
            for frame, after in itertools.pairwise(frames)
            if frame.type == "model.failed"
        }
    assert sequels == {"flaky scheduled", "anthropic, as a fallback"}
    assert {model.name: model.health for model in roundel.client.models()}["flaky"] != "healthy"


@each_format
def test_an_image_reaches_the_model(roundel, stage, format):
    roundel.client.definitions.apply([agent(format, [], name="viewer")])
    (roundel.project / "a.png").write_bytes(PNG)
    done = roundel.cli("run", "viewer", cue := stage.cue(Says("A square.")), "--image", "a.png", "--budget", "steps=1")
    assert (done.stdout, len(stage.heard(cue)[0].messages[0].images)) == ("A square.\n", 1)


@each_format
def test_a_model_that_thinks_at_length_answers_under_a_budget(roundel, stage, format):
    cue = stage.cue(Says(""), Says(["<thi", "nk>Perhaps 5000.</th", "ink>", "\n50"], output_tokens=20_000))
    run = roundel.client.runs.start(agent(format, []), cue, budget={"tokens": 500_000})
    assert (run.result(30), [each.max_tokens for each in stage.heard(cue)]) == ("50", [16_384, 16_384, 65_536])


def test_a_draft_that_turns_out_to_be_reasoning_is_withdrawn_from_a_subscriber(roundel, stage):
    answer = stage.held("It is 50, ", "after the fee.")
    draft = stage.held("Perhaps 5000.")
    cue = stage.cue(lambda it: Says(itertools.chain(draft(it).text, ["</thi", "nk>"], answer(it).text)))
    run, text, revisions = roundel.client.runs.start(agent("drafting", []), cue), "", {}
    for each in run.stream():
        if isinstance(each, Delta):
            revisions[each.revision] = text = text[: each.offset] + each.text
            if text.endswith("."):
                (answer if each.revision else draft).go.set()
    assert revisions == {0: "Perhaps 5000.", 1: run.result()} == {0: "Perhaps 5000.", 1: "It is 50, after the fee."}


@pytest.mark.long
def test_a_chat_completion_marks_a_draft_and_ends_with_the_whole_answer(roundel, stage):
    roundel.client.definitions.apply([agent("drafting-too", [], name="drafter")])
    draft, text = stage.held("Perhaps 5000.", then=["</think>", "It is 50."]), ""
    with openai.OpenAI(base_url=f"{roundel.url}/openai/v1", api_key=KEY) as client:
        messages = [{"role": "user", "content": stage.cue(draft)}]
        for chunk in client.chat.completions.create(model="drafter", messages=messages, stream=True):
            if text := text + (chunk.choices[0].delta.content or ""):
                draft.go.set()
    assert text == f"Perhaps 5000.\n\n{WITHDRAWN}\n\nIt is 50."


def test_the_terminal_ends_with_the_whole_answer_after_reasoning_that_was_streamed(capsys):
    printer, message = AnswerPrinter("a", to_stdout=True), {"text": "It is 50.", "tool_calls": []}
    printer.on_delta(Delta(step="a", request_seq=1, offset=0, text="Perhaps it is 5000."))
    printer.finish(SimpleNamespace(type="model.completed", step="a", data={"request_seq": 1, "message": message}))
    assert capsys.readouterr().out == f"Perhaps it is 5000.\n{WITHDRAWN}\nIt is 50.\n"


@pytest.mark.long
def test_an_agent_that_was_written_for_another_tool_runs(roundel, stage):
    assert roundel.run("theirs", cue := stage.cue(Says("Hi."))).output == "Hi."
    assert stage.heard(cue)[0].tools == ["read_file"]
    assert "lacks: Jira" in roundel.cli("apply").stderr


@pytest.mark.long
def test_a_chat_streams_asks_and_remembers(roundel, stage):
    slow, endless = stage.held("One ", "moment", then=["."]), stage.held("On and on")
    question = Says(calls=[("ask_human", {"question": "Which colour?"})])
    cue = stage.cue(slow, question, Says("Red it is."), endless, Says("Still here."))
    environment = clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=KEY)
    with Terminal([*ROUNDEL, "chat", "talker", "--thread", "a/b c"], env=environment) as terminal:
        terminal.expect("> ").type(cue).expect("One moment")
        slow.go.set()
        terminal.expect("> ").type("Paint it").expect("Which colour?").expect("Your answer").type("Red")
        terminal.expect("Red it is.").expect("> ").type("Go on").expect("On and on")
        terminal.process.send_signal(2)
        terminal.expect("cancelled").expect("> ").type("Hello?").expect("Still here.").expect("> ")
        assert terminal.screen.count("One moment.") == 1
    said = [cue, "One moment.", "Paint it", "", "Red", "Red it is.", "Go on", "Hello?", "Still here."]
    assert [message.text for message in roundel.client.thread("a/b c")] == said
    assert "assistant: Still here." in roundel.cli("threads", "show", "a/b c").stdout
    assert roundel.cli("chat", "talker", "--thread", "a/b c", input="More\r\n\r\n").stdout == "Still here.\n"


@pytest.mark.long
def test_a_chat_in_json_prints_a_line_for_each_run_and_nothing_else(roundel, stage, tmp_path):
    cue = stage.cue(Says("One."), Says("Two."))
    runs = list(map(json.loads, roundel.cli("chat", "talker", "--json", input=f"{cue}\nMore\n").stdout.splitlines()))
    assert [(run["input"], run["output"]) for run in runs] == [(cue, "One."), ("More", "Two.")]
    assert runs[0]["thread"] == runs[1]["thread"]

    file, environment = tmp_path / "runs", clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=KEY)
    into_the_file = ["sh", "-c", 'exec "$@" > "$0"', str(file)]
    with Terminal([*into_the_file, *ROUNDEL, "chat", "talker", "--json"], env=environment) as terminal:
        terminal.expect("> ").type(stage.cue(Says("Three."))).expect("> ")
    assert json.loads(file.read_text())["output"] == "Three."
