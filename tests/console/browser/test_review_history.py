"""A review's card shows the writes that came before it. The gateway's answer is replaced, to have every shape."""

import pytest
from playwright.sync_api import expect

from tests.console.browser.shop import MARKUP
from tests.console.browser.steps import button
from tests.support.reviews import EARLIER, about_a_call, barring, ended_badly, offering_retry


@pytest.fixture
def card(visit):
    def card(review, *key):
        page = visit("runs", *key)
        page.route(f"**/v1/reviews/{review['id']}", lambda route: route.fulfill(json=review))
        page.goto(f"/console/inbox/{review['id']}")
        return page.locator("article.review")

    return card


def test_a_repeat_shows_the_earlier_call_and_says_what_each_button_does(card):
    shown = card(about_a_call(result=MARKUP))
    expect(shown.locator(".choices button")).to_have_text(["Run it again", "Use the earlier result", "Stop the run"])
    earlier = shown.locator(".earlier")
    assert earlier.get_by_role("link").get_attribute("href").startswith(f"/console/runs/{EARLIER['run']}?step=")
    expect(earlier.locator("time")).to_have_attribute("datetime", EARLIER["time"])
    expect(earlier).to_contain_text(MARKUP)
    button(shown, "Run it again").click()
    expect(button(shown, "Confirm: Run it again")).to_be_visible()
    expect(shown.get_by_label("Next time")).to_have_count(0)


def test_an_approval_shows_that_the_call_was_rejected_before(card):
    shown = card(about_a_call("tool_approval", **ended_badly("rejected", MARKUP)))
    expect(shown.locator(".earlier")).to_contain_text("A person rejected it.")
    expect(shown.locator(".earlier")).to_contain_text(MARKUP)
    expect(shown.get_by_text("made already")).to_have_count(0)
    expect(button(shown, "Modify")).to_be_visible()


def test_a_review_that_offers_a_retry_lists_what_is_already_done(card):
    shown = card(offering_retry("refund 1042", MARKUP))
    expect(shown.locator("h3")).to_have_text(["Output", "Writes so far"])
    expect(shown.locator(".writes li")).to_have_text(["refund 1042", MARKUP])


def test_whoever_started_a_related_run_is_offered_no_vote(shop, card):
    grace, lin = (shop.key("reviewer", name)["key"] for name in ("grace", "lin"))
    shown = card(barring("Grace"), grace)
    expect(shown.locator("footer")).to_have_text("You started a related run, so others must decide.")
    shown = card(barring("Grace"), lin)
    expect(shown).to_contain_text("Nor may Grace")
    expect(button(shown, "Run it again")).to_be_visible()
