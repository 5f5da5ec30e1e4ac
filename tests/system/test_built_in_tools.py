import pytest

from tests.support.deployment import agent, call, script, team
from tests.support.sleepers import Sleepers
from tests.support.waiting import until
from tests.support.web import Site, page

pytestmark = pytest.mark.long

FOUND = {"results": [{"title": "Prices", "url": "https://prices.test/", "content": "Tea costs 7."}]}


@pytest.fixture(scope="module")
def site():
    with Site({"/search": page(FOUND), "/price": page(b"7")}) as site:
        yield site


@pytest.fixture(scope="module")
def roundel(deploy_for_module, site):
    turns = [
        call("web_search", query="price of tea"),
        call("http_request", url=f"{site.url}/price"),
        call("shell", command="cat .env; env | grep -c -e ROUNDEL -e SHOP_KEY; echo 'price = 5' >$OUT/tea.txt"),
        call("edit_file", path="tea.txt", old_string="5", new_string="7"),
        call("python_repl", code="int(open('tea.txt').read().split()[-1]) * 6"),
    ]
    configuration = {
        "models": {"buyer": script(*([turn] for turn in turns), "Done.")},
        "permissions": {"tools": {"http_request": "allow", "shell": "allow", "edit_file": "allow"}},
        "http": {"allow": [site.place]},
        "web_search": {"backend": "searxng", "base_url": site.url},
    }
    roundel = deploy_for_module("dev", configuration=configuration, files={".env": "SHOP_KEY=s3cret"})
    yield roundel
    assert roundel.logged("error") == []


def test_an_agent_searches_fetches_runs_and_edits_and_its_python_waits_for_approval(roundel):
    run = roundel.run(agent("buyer"))
    (review,) = run.reviews
    assert review.context["tool"] == "python_repl"
    roundel.client.reviews.decide(review.id, "approve")
    assert run.result(60) == "Done."
    found, fetched, ran, edited, computed = (each["data"]["result"] for each in roundel.events(run, "tool.completed"))
    assert (found[0]["snippet"], fetched["body"]) == ("Tea costs 7.", "7")
    assert (ran["stdout"], ran["saved"]) == ("0\n", ["tea.txt"])
    assert (edited, computed["stdout"]) == ("Replaced 1 occurrence in tea.txt.", "42\n")


def test_cancelling_a_run_ends_its_commands_processes_and_saves_nothing(roundel):
    sleepers = Sleepers()
    run = roundel.client.runs.start(team(call("shell", command=f">$OUT/half; {sleepers.command} & {sleepers.command}")))
    until(lambda: sleepers.count() == 2)
    run.cancel()
    assert (roundel.ended(run).status, sleepers.count()) == ("cancelled", 0)
    assert "call was cancelled" in roundel.events(run, "tool.failed")[0]["data"]["error"]["message"]
    assert not (roundel.project / "half").exists()
