import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.console.browser.shop import MARKUP, SlowWriter
from tests.console.browser.steps import button, run_shown, status, submit
from tests.support.deployment import KEY, call, new_database, team
from tests.support.waiting import until


def test_a_key_signs_in_and_stays_out_of_the_browser(shop, visit):
    page = visit("runs")
    button(page, "Sign out").click()
    page.get_by_label("Your key").fill("wrong")
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("unknown, expired or revoked")
    page.get_by_label("Your key").fill(f" {KEY} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    assert page.evaluate("document.cookie") == ""
    assert KEY not in page.url + str(page.context.storage_state())


def test_the_link_that_dev_prints_signs_in_once(deploy_for_module, shared_postgres, browser):
    with ThreadPoolExecutor(1) as apart:  # Playwright's event loop has this thread.
        url = apart.submit(new_database, shared_postgres).result()
    fresh = deploy_for_module("dev", database_url=url)  # A link lasts ten minutes, and the shop may be older.
    link = until(lambda: re.search(r"Console: (\S+)", fresh.processes[0].log.read_text()))[1]
    with browser.new_context() as preview, browser.new_context() as person:
        early, page = preview.new_page(), person.new_page()
        early.goto(link)
        expect(early.get_by_text("It works once")).to_be_visible()
        page.goto(link)
        button(page, "Sign in").click()
        expect(page.get_by_role("heading", name="Runs")).to_be_visible()
        assert "#" not in page.url
        button(early, "Sign in").click()
        expect(early.get_by_role("alert")).to_contain_text("has been used")


@pytest.mark.smoke
def test_a_run_is_started_and_watched_as_it_writes(shop, visit):
    SlowWriter.may_finish.clear()
    runs, page = visit("runs?target=storyteller"), visit("runs")
    expect(runs.get_by_text("No run matches")).to_be_visible()
    button(page, "Start a run").click()
    page.get_by_label("What to run").select_option("storyteller")
    submit(page, "Start", Input="A story, please")
    expect(page.locator(".writing")).to_have_text("Once upon a time")
    expect(page.locator(".awaited")).to_have_text("Waiting for the model slow in storyteller.")
    expect(runs.locator("tbody .badge")).to_have_text("running")
    SlowWriter.may_finish.set()
    expect(status(page)).to_have_text("succeeded")
    expect(page.locator(".inspector")).to_contain_text("Once upon a time, the parcel came.")
    expect(runs.locator("tbody .badge")).to_have_text("succeeded")


def test_a_run_is_paused_steered_and_cancelled(shop, visit):
    run = shop.client.runs.start(team(call("look", gate="steering"), {"agent": "support"}))
    page = visit(f"runs/{run.id}")
    button(page, "Pause").click()
    expect(button(page, "Resume")).to_be_visible()
    button(page, "Steer").click()
    submit(page, "Send", Message="Be brief.")
    expect(page.locator(".notice").get_by_text("not read yet")).to_be_visible()
    shop.open_gate("steering")
    expect(status(page)).to_have_text("paused")
    button(page, "Resume").click()
    expect(status(page)).to_have_text("waiting")
    button(page, "Cancel").click()
    submit(page, "Cancel the run")
    expect(status(page)).to_have_text("cancelled")
    assert [each.status for each in shop.client.runs.get(run.id).messages] == ["delivered"]


def test_a_step_shows_its_prompt_stages_packet_and_retries(shop, visit):
    page = visit(f"runs/{shop.run('damaged_parcel', 'It came broken').id}")
    inspector, steps = page.locator(".inspector"), page.get_by_role("option")
    expect(steps.filter(has=page.get_by_title("1 retry"))).to_contain_text("carrier")
    steps.filter(has_text="warehouse").click()
    expect(inspector).to_contain_text(re.compile("Arguments.*12 - 1.*Pipeline.*authorize.*Context packet.*objective"))
    steps.filter(has_text="researcher").click()
    expect(inspector).to_contain_text("Find the facts.")
    button(page, "Exactly as sent").click()
    expect(inspector).to_contain_text('"purpose": "turn"')


def test_a_run_is_scrubbed_forked_and_compared_with_its_fork(shop, visit):
    run = shop.run("support", "Refund 1042")
    shop.client.reviews.decide(run.reviews[0].id, "approve")
    shop.ended(run)
    looked = shop.events(run, "tool.completed")[0]["seq"]
    page = visit(f"runs/{run.id}")
    refunds = page.get_by_role("option").filter(has=page.get_by_text("refund", exact=True))
    expect(refunds).to_have_count(1)
    page.get_by_role("slider").fill(str(looked + 1))
    page.keyboard.press("ArrowLeft")
    expect(status(page)).to_have_text("running")
    expect(page.locator(".scrubber")).to_contain_text("look returned")
    expect(refunds).to_have_count(0)
    button(page, "Fork from here").click()
    submit(page, "Fork", Another_result_of_look="The parcel is fine")
    expect(page.get_by_text("forked from", exact=False).first).to_be_visible()
    expect(page.locator("article.review")).to_be_visible()
    assert run_shown(page, shop).forked_from == run.id
    assert len(shop.ledger(tool="refund", run=run)) == 1
    page.get_by_role("option").filter(has_text="→ look").click()
    expect(page.locator(".inspector")).to_contain_text(re.compile("Inherited from.*You run a shop's desk"))
    button(page, "Compare").click()
    submit(page, "Compare")
    expect(page.get_by_role("heading", name="They first differ in a result of support")).to_be_visible()
    expect(page.locator(".diff .added").first).to_contain_text("The parcel is fine")


def test_markup_in_an_output_is_text_and_loads_nothing(shop, visit):
    run = shop.client.runs.start("hostile", MARKUP, thread="hostile").wait()
    for path in (f"runs/{run.id}", "chat/hostile?thread=hostile"):
        page = visit(path)
        output = page.locator(".prose")
        expect(output).to_contain_text(MARKUP)
        expect(output.locator("strong")).to_have_text("bold")
        expect(page.locator("main :is(script, img)")).to_have_count(0)
        expect(output.locator("a")).to_have_attribute("href", "https://example.com")


def test_only_the_rows_in_sight_are_drawn(shop, visit):
    run = shop.run(team({**call("calculator", expression="1 + 1"), "for_each": list(range(150))}))
    page = visit(f"runs/{run.id}")
    button(page, "Events").click()
    expect(page.locator(".event").last).to_contain_text("Run succeeded")
    assert page.locator(".event").count() < 50 < 500 < run.seq
    page.get_by_role("listbox", name="Events").press("Home")
    expect(page.locator(".event").first).to_contain_text("Run of team started")
    for top, first in ((600, 13), (690, 16), (540, 11)):  # Each overlaps the rows that were there.
        page.get_by_role("listbox", name="Events").evaluate("(list, top) => (list.scrollTop = top)", top)
        expect(page.locator(".event > :first-child").first).to_have_text(str(first))
        shown = [int(each) for each in page.locator(".event > :first-child").all_inner_texts()]
        assert shown == list(range(first, first + len(shown)))


def test_a_page_outlives_its_gateway(deploy, visit):
    with ThreadPoolExecutor() as apart:  # Playwright holds this thread's event loop.
        roundel = apart.submit(deploy, "orchestrator", "tools", "gateway").result()
    (gateway,) = roundel.of("gateway")
    run = roundel.client.runs.start(team(call("look", gate="restart"), call("calculator", expression="6 * 7")))
    page = visit(f"runs/{run.id}", url=roundel.url)
    expect(page.locator(".awaited")).to_contain_text("the tool look")
    gateway.kill()
    expect(page.get_by_text("Disconnected")).to_be_visible()
    roundel.open_gate("restart")
    gateway.start().ready()
    expect(status(page)).to_have_text("succeeded")
    expect(page.get_by_text("Disconnected")).to_be_hidden()
    events = len(roundel.events(run))
    expect(page.locator(".scrubber")).to_contain_text(f"Event {events} of {events}")
    roundel.of("tools")[0].kill()
    page.get_by_role("link", name="Health").click()
    expect(page.locator(".tile").filter(has_text="tools").locator(".badge")).to_have_text("down")
    expect(page.locator(".tile").filter(has_text="gateway").locator(".badge")).to_have_text("up")
