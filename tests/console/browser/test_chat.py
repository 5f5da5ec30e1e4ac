"""A chat shows whose words are whose, and loses none of them."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from roundel import Client
from tests.attachments.samples import picture
from tests.console.browser.network import hear_nothing_of, lose_the_answer
from tests.console.browser.shop import SlowWriter
from tests.console.browser.steps import PHONE, button
from tests.repository.test_layout import STARTER
from tests.support.deployment import agent, call, new_database, team


@pytest.fixture
def thread():
    return f"t{secrets.token_hex(4)}"


def say(page, text):
    page.get_by_label("Message").fill(text)
    button(page, "Send").click()


def test_only_what_a_person_wrote_is_shown_as_theirs(shop, visit, thread):
    nagged = agent("refunding", "look, refund", reminders={"repeats": {"times": 1}})
    run = shop.client.runs.start(nagged, "Refund 1042", thread=thread, breakpoints={"before_task": True}).wait(30)
    shop.client.reviews.decide(run.reviews[0].id, "modify", value="Refund 1043")
    (review,) = shop.pending(run)
    Client(shop.url, shop.key("member", "pia")["key"]).runs.get(run.id).send("Be brief.")
    shop.client.reviews.decide(review.id, "approve")
    page = visit(f"chat/support?thread={thread}")
    expect(page.locator(".prose")).to_have_text("Order 1042 is refunded.")
    expect(page.locator(".sent")).to_have_text(["Refund 1042", "piaBe brief."])
    expect(page.locator(".aside summary").first).to_have_text("As a reviewer edited itRefund 1043")
    expect(page.locator(".aside summary").nth(1)).to_contain_text("Roundel reminded the agent")


def test_a_conversation_is_listed_however_many_newer_runs_there_are(space, thread):
    space.client.definitions.apply([team(call("echo", value=1), name=thread)])
    space.client.runs.start(thread, "An old question", thread=thread).wait(30)
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda nth: space.client.runs.start(thread, thread=f"{thread}-{nth}" if nth < 55 else None), range(205)
            )
        )
    page = space.visit(f"chat/{thread}")
    button(page, "Show more").click()
    expect(page.locator("a.item")).to_have_count(56)
    page.locator("a.item", has_text="An old question").click()
    expect(page.locator(".bubble")).to_have_text("An old question")


def test_an_agent_that_does_not_exist_is_not_offered_for_a_talk(visit):
    expect(visit("chat/nobody").locator(".talk")).to_contain_text("There is no agent named nobody")


def test_a_workspace_with_no_agent_of_its_own_chats_with_a_built_in_one(space):
    page = space.visit("chat")
    expect(page.get_by_label("Agent").locator(":checked")).to_have_text("generic_agent (built in)")
    say(page, "Hello")
    expect(page.locator(".prose")).to_contain_text("arrived damaged")


def test_a_draft_and_its_files_survive_back_and_reload(shop, visit):
    page = visit("chat/researcher")
    message = page.get_by_label("Message")
    message.fill("What is this?")
    scan = {"name": "a.png", "mimeType": "image/png", "buffer": picture(side=120).read_bytes()}
    page.get_by_label("Attach files").set_input_files([scan, scan | {"name": "b.png"}])
    button(page, "Remove b.png").click()
    page.get_by_role("link", name="Health").click()
    for again in (page.go_back, page.reload):
        again()
        expect(message).to_have_value("What is this?")
        expect(page.locator(".picked .clip")).to_have_text(["a.png"])
    button(page, "Send").click()
    expect(page.get_by_role("img", name="a.png")).to_have_attribute("width", "120")
    page.reload()
    expect(page.locator(".bubble")).to_have_text("What is this?")
    expect(message).to_have_value("")
    expect(page.locator(".picked li")).to_have_count(0)


@pytest.mark.parametrize("sends_again", [True, False])
def test_a_message_whose_answer_is_lost_is_not_sent_twice(shop, visit, thread, sends_again):
    page = visit("chat/researcher")
    lose_the_answer(page, "**/v1/runs")
    hear_nothing_of(page, "**/v1/runs?*")
    say(page, f"Hello {thread}")
    expect(page.get_by_role("alert")).to_contain_text("It is not known whether this message arrived")
    if not sends_again:
        page.unroute_all()
    page.reload()
    if sends_again:
        expect(page.get_by_label("Message")).to_have_value(f"Hello {thread}")
        button(page, "Send").click()
    expect(page.get_by_label("Message")).to_have_value("")
    assert len(list(shop.client.runs.list(q=thread))) == 1


def test_a_reply_does_not_arrive_out_of_sight(space, thread):
    SlowWriter.may_finish.set()
    space.client.definitions.apply([agent("slow", "", name="storyteller")])
    space.client.runs.start("storyteller", "line\n" * 80, thread=thread).wait(30)
    page = space.visit(f"chat/storyteller?thread={thread}", **PHONE)
    replies, messages = page.locator(".prose"), page.get_by_role("log")
    expect(replies).to_be_in_viewport()
    messages.evaluate("(log) => log.scrollTo(0, -1000)")
    expect(button(page, "Go to the latest")).to_be_visible()
    say(page, "Another")
    expect(replies.nth(1)).to_have_text("Once upon a time, the parcel came.")
    expect(replies.nth(1)).to_be_in_viewport()
    messages.evaluate("(log) => log.scrollTo(0, -1000)")

    def finish_meanwhile(route):  # So that the reply is drawn while its run seems open, and then drawn again.
        SlowWriter.may_finish.set()
        third.wait(30)
        route.continue_()

    expect(page.get_by_role("link", name="See the run")).to_have_count(2)
    SlowWriter.may_finish.clear()
    page.route("**/messages?*", finish_meanwhile, times=1)
    third = space.client.runs.start("storyteller", "A third", thread=thread)
    expect(page.get_by_role("link", name="See the run")).to_have_count(3)
    expect(page.locator(".writing")).to_have_count(0)
    messages.evaluate("(log) => log.scrollBy(0, -10)")
    button(page, "New reply").tap()
    expect(replies.nth(2)).to_be_in_viewport()
    expect(button(page, "New reply")).to_be_hidden()


def test_the_starter_project_answers_a_tenth_message(deploy_for_module, shared_postgres, visit):
    files = {str(file.relative_to(STARTER)): file.read_text() for file in STARTER.rglob("*.*") if file.suffix != ".pyc"}
    with ThreadPoolExecutor(1) as apart:  # Playwright's event loop has this thread.
        url = apart.submit(new_database, shared_postgres).result()
    starter = deploy_for_module("dev", database_url=url, files=files | {"tools/ledger_tools.py": ""})
    page = visit("chat/support", url=starter.url)
    say(page, "Refund order 1042")
    button(page, "Approve").click()
    button(page, "Confirm: Approve").click()
    for nth in range(1, 10):
        expect(page.get_by_role("log").locator(".prose")).to_have_count(nth)
        expect(page.get_by_label("Message")).to_have_value("")
        say(page, "Thank you")
    expect(page.locator(".prose").nth(9)).to_contain_text("I am only a script")
    assert len((starter.project / "refunds.log").read_text().splitlines()) == 1
