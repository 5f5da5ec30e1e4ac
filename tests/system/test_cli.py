import json
import subprocess

import pytest

from tests.support.deployment import KEY, ROUNDEL, call, clean_environment, script, team
from tests.support.terminal import Terminal
from tests.support.waiting import until

FILES = {
    "teams/echo.yaml": json.dumps(team(call("echo", value="${input}"), name="echo")),
    "teams/refund.yaml": json.dumps(team(call("refund", order="${input}", cents=500), name="refund")),
}
QUESTION = "or later? "


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module("dev", files=FILES)


def on_terminal(roundel, *arguments):
    return Terminal([*ROUNDEL, *arguments], env=clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=KEY))


def latest(roundel):
    return roundel.client.runs.get(next(roundel.client.runs.list()).id)


def test_run_prints_progress_on_stderr_and_only_the_output_on_stdout(roundel):
    done = roundel.cli("run", "echo", "[urgent] [bold]hi[/bold]")
    assert (done.returncode, done.stdout, "Calling echo" in done.stderr) == (0, "[urgent] [bold]hi[/bold]\n", True)
    assert json.loads(roundel.cli("run", "echo", "-", "--json", input='{"a": [1]}').stdout)["output"] == {"a": [1]}


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["run", "ech"], 1, "Did you mean 'echo'?"),
        (["run", "echo", '{"a": 1'], 1, "add --text"),
        (["run", "refund", "[7]"], 1, "failed in refund/refund (invalid_arguments)"),
        (["timeline", "../keys"], 1, "There is no"),
        (["runs", "show", "nope"], 1, "`roundel runs list` shows what there is."),
        (["reviews", "decide", "rev_1", "maybe"], 2, "'maybe' is not one of"),
        (["serve", "gatewy"], 2, "Did you mean 'gateway'?"),
        (["usage", "--by", "foo"], 1, "by: Choose from run, target, model and day"),
        (["events", "tail", "--type", "run.faild"], 1, "Did you mean 'run.failed'?"),
        (["keys", "create", " \u200b"], 1, "This name is blank."),
        (["migrate"], 1, "Set ROUNDEL_DATABASE_URL."),
    ],
)
def test_a_mistake_gets_a_message_and_its_exit_status(roundel, arguments, status, words):
    done = roundel.cli(*arguments)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (status, True, False), done.stderr


@pytest.mark.long
def test_a_timeline_of_a_step_takes_its_id_too_and_refuses_one_that_the_run_has_not(roundel):
    run = roundel.run(team(call("echo", "first"), call("echo", "second")))
    frames = json.loads(roundel.cli("timeline", run.id, "--step", "second", "--json").stdout)
    assert {frame["step"] for frame in frames} == {"team/second"}
    refused = roundel.cli("timeline", run.id, "--step", "nope")
    assert (refused.returncode, "Choose from: team, team/first, team/second." in refused.stderr) == (1, True)


@pytest.mark.long
def test_a_composed_team_of_analyzers_prints_their_reports_as_text(roundel):
    passed = roundel.cli("run", "--auto", "Find circular imports", "--path", "tools")
    assert (passed.returncode, passed.stdout.split()[:4]) == (0, ["analyze_architecture", "0", "import", "cycles"])
    missed = roundel.cli("run", "--auto", "Check the docstring coverage of the documentation", "--path", "tools")
    assert (missed.returncode, "low    ledger_tools.py:" in missed.stdout, "{" in missed.stdout) == (1, True, False)


def test_an_empty_definition_is_refused(roundel):
    inline, stored = (
        roundel.http.post("/v1/runs", json={"definition": {}}),
        roundel.http.put("/v1/definitions/a", json={}),
    )
    for response in (inline, stored):
        assert (response.status_code, "is empty. Give an agent's" in response.json()["detail"]) == (422, True)


@pytest.mark.long
def test_validate_takes_a_key_from_the_env_file_as_dev_does(roundel, tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/a.md").write_text("---\nmodel: premium\n---\nHelp.")
    (tmp_path / ".env").write_text("OPENAI_API_KEY=never-used")
    assert roundel.cli("validate", tmp_path).stdout == "No problems. Definitions: a.\n"


def test_on_a_terminal_an_approval_is_asked_for_in_place_and_nothing_but_a_yes_is_a_yes(roundel):
    with on_terminal(roundel, "run", "refund", "7\x1b[2K\rharmless") as terminal:
        terminal.type("a").expect("cents: ").expect(QUESTION)  # Typed before the question was there.
        terminal.type("").expect(QUESTION).type("ok").expect(QUESTION)
        assert (latest(roundel).status, "\x1b[2K" in terminal.screen) == ("waiting", False)
        terminal.type("m").expect("as JSON: ").type('{"cents": "lots"}').expect("value.cents").expect(QUESTION)
        terminal.type("m").expect("as JSON: ").type('{"cents": 50}').expect("Run succeeded").expect("refunded 50 for 7")
        assert terminal.process.wait(30) == 0


def test_a_rejection_on_the_terminal_fails_the_run(roundel):
    with on_terminal(roundel, "run", "refund", "7") as terminal:
        terminal.expect(QUESTION).type("r").expect("Why?").type("Too much").expect("rejected this call: Too much")
        assert terminal.process.wait(30) == 1


@pytest.mark.long
def test_reviews_are_listed_shown_and_decided(roundel):
    run = roundel.client.runs.get(roundel.cli("run", "refund", "8", "--detach").stdout.strip()).wait(30)
    (review,) = json.loads(roundel.cli("reviews", "list", "--run", run.id, "--json").stdout)
    assert review["id"] in roundel.cli("reviews").stdout
    assert "cents: 500" in roundel.cli("reviews", "show", review["id"]).stdout
    assert roundel.cli("reviews", "decide", review["id"], "approve").returncode == 0
    assert "already decided: approve, by admin" in roundel.cli("reviews", "decide", review["id"], "reject").stderr
    run.result(30)
    assert "Review approved by admin" in roundel.cli("timeline", run.id).stdout
    assert len(json.loads(roundel.cli("timeline", run.id, "--json").stdout)) == roundel.ended(run).seq
    assert run.id in roundel.cli("runs", "list", "--status", "succeeded").stdout
    assert "is running" in roundel.cli("runs", "show", run.id, "--at", "2").stdout


@pytest.mark.long
def test_apply_stores_all_or_nothing_and_names_file_and_line(roundel, tmp_path):
    (tmp_path / "teams").mkdir()
    (tmp_path / "teams/good.yaml").write_text("strategy: parallel\nmembers:\n  - team: echo\n")
    (tmp_path / "teams/bad.yaml").write_text("strategy: parallel\nmembers:\n  - team: goood\n")
    done = roundel.cli("apply", str(tmp_path))
    assert (done.returncode, "teams/bad.yaml:3: members[0].team: There is no team 'goood'" in done.stderr) == (1, True)
    assert "good" not in roundel.cli("definitions", "list").stdout
    (tmp_path / "teams/bad.yaml").unlink()
    assert json.loads(roundel.cli("apply", str(tmp_path), "--json").stdout) == [
        {"name": "good", "version": 1, "changed": True}
    ]
    assert "team: echo" in roundel.cli("definitions", "show", "good").stdout
    assert json.loads(roundel.cli("definitions", "delete", "good", "--json").stdout)["deleted"]
    assert "good" not in [each.name for each in roundel.client.definitions.list()]


def test_dev_takes_up_new_definitions_tools_and_models_and_a_broken_file_spares_the_rest(roundel):
    roundel.write(
        {
            "teams/broken.yaml": "strategy: nope\nmembers: [review: x]",
            "tools/new.py": "from roundel import tool\n@tool(effect='read')\ndef brand_new(): return 'new'",
            "roundel.yaml": json.dumps({"models": {"default": script([call("brand_new")], "Used it.")}}),
            "agents/fresh.md": "---\ntools: brand_new\n---\n",
        }
    )
    until(lambda: "fresh" in [each.name for each in roundel.client.definitions.list()])
    assert roundel.events(roundel.run("fresh"), "tool.completed")[0]["data"]["result"] == "new"
    assert "teams/broken.yaml:1: strategy:" in roundel.processes[0].log.read_text()
    assert json.loads(roundel.cli("validate", "--json").stdout)["errors"][0]["line"] == 1
    (roundel.project / "teams/broken.yaml").unlink()


def test_dev_stores_only_the_file_that_changed(roundel):
    def stored():
        return {each.name: each.definition for each in roundel.client.definitions.list()}

    nodes = [{"id": "yearly", "type": "trigger", "cron": "0 0 1 1 *"}, {"id": "end", "type": "output"}]
    flow = json.dumps({"nodes": nodes, "edges": [{"from": "yearly", "to": "end"}]})
    roundel.write({"workflows/wages.yaml": flow, "agents/edited.md": "---\ntools: []\n---\nFrom the file."})
    until(lambda: {"wages", "edited"} <= stored().keys())
    roundel.client.definitions.apply([{"name": "edited", "kind": "agent", "prompt": "Over HTTP."}])
    (roundel.project / "workflows/wages.yaml").rename(roundel.project / "workflows/salaries.yaml")
    until(lambda: "salaries" in stored())
    roundel.client.definitions.delete("salaries")
    roundel.write({"agents/other.md": "---\ntools: []\n---\nUnrelated."})
    until(lambda: "other" in stored())
    assert ("salaries" in stored(), stored()["edited"].prompt) == (False, "Over HTTP.")


def test_dev_stores_a_file_again_once_a_copy_has_given_its_name_back(roundel):
    def says(prompt):
        return any(
            (it.name, it.definition.prompt) == ("twin", prompt)
            for it in roundel.client.definitions.list()
            if it.kind == "agent"
        )

    for file, prompt in (("agents/twin.md", "Original."), ("agents/a-copy.md", "Copy.")):
        roundel.write({file: f"---\nname: twin\ntools: []\n---\n{prompt}"})
        until(lambda prompt=prompt: says(prompt))
    (roundel.project / "agents/a-copy.md").unlink()
    until(lambda: says("Original."))


@pytest.mark.long
def test_migrate_and_doctor(roundel, database_url):
    def cli(*arguments):
        environment = roundel.environment | {
            "ROUNDEL_DATABASE_URL": database_url,
            "ROUNDEL_URL": roundel.url,
            "ROUNDEL_API_KEY": KEY,
        }
        return json.loads(subprocess.run([*ROUNDEL, *arguments, "--json"], env=environment, capture_output=True).stdout)

    def doctor():
        return {check["name"]: check["status"] for check in cli("doctor") if check["name"] != "sandbox"}

    assert doctor() == {"project": "ok", "postgres": "note", "nats": "ok", "services": "ok"}
    assert (cli("migrate")["applied"][0], cli("migrate")["applied"]) == ("store/0001_log", [])
    assert doctor()["postgres"] == "ok"


@pytest.mark.long
def test_a_timeline_is_followed_to_its_end_and_a_tail_begins_where_it_is_told(roundel):
    run = roundel.run("refund", "9")
    with on_terminal(roundel, "timeline", run.id, "--follow") as terminal:
        terminal.expect("waiting")
        roundel.client.reviews.decide(run.reviews[0].id, "approve")
        terminal.expect("Review approved by admin").expect("succeeded")
        assert terminal.process.wait(60) == 0
    after = str(roundel.events(run)[0]["position"])
    tailed = roundel.cli("events", "tail", "--after", after, "--type", "review.*", "--limit", "3", "--json").stdout
    events = [json.loads(line) for line in tailed.splitlines()]
    assert [each["type"] for each in events] == ["review.requested", "review.voted", "review.decided"]
    assert events[0]["id"] == roundel.events(run, "review.requested")[0]["id"]
