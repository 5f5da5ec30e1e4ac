"""The code flow, in Chromium."""

import signal
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

import httpx2
import pytest
from playwright.sync_api import expect

from tests.console.browser.steps import button
from tests.sign_in.project import REFUND, event_stream, verdict, vote
from tests.sign_in.real.provider import log_in
from tests.support.deployment import KEY
from tests.support.waiting import until


def with_provider(page):
    return page.get_by_role("button", name="Sign in with localhost")


def leave_for_provider(page, path="runs"):
    page.goto(f"/console/{path}")
    with_provider(page).click()
    return page


@pytest.fixture
def sign_in(provider, new_page):
    def sign_in(name, *groups, path="runs"):
        provider.put(name, *groups)
        log_in(page := leave_for_provider(new_page(), path), name)
        expect(page.locator(".who")).to_contain_text(f"oidc:{name}@example.com")
        return page

    return sign_in


def http_of(page, url):
    """A client with the page's session."""
    (cookie,) = [each for each in page.context.cookies() if each["name"] == "roundel_session"]
    http = httpx2.Client(base_url=url, cookies={cookie["name"]: cookie["value"]}, timeout=30)
    http.headers["Roundel-CSRF"] = http.get("/console/session").json()["csrf"]
    return http


def test_a_link_to_a_review_leads_through_the_provider_to_a_vote(roundel, provider, sign_in):
    (review,) = roundel.pending(run := roundel.client.runs.start(REFUND))
    page = sign_in("ada", "finance", path=f"inbox/{review.id}?workspace=default")
    expect(page.get_by_text("Only members of finance may vote")).to_be_visible()
    button(page, "Approve").click()
    button(page, "Confirm: Approve").click()
    assert roundel.ended(run).status == "succeeded"
    (cast,) = roundel.client.reviews.get(review.id).votes
    assert (cast.principal, cast.issuer, cast.subject) == ("oidc:ada@example.com", provider.url, "ada")
    http = http_of(page, roundel.url)
    assert verdict(roundel.http_as(http.cookies["roundel_session"]).get("/v1/runs")) == (401, "invalid_key")
    button(page, "Sign out").click()
    expect(with_provider(page)).to_be_visible()
    assert verdict(http.get("/v1/runs")) == (401, "signed_out")


def test_a_person_has_each_workspaces_own_role(sign_in):
    page = sign_in("bea", "finance")
    expect(page.locator(".who")).to_contain_text("reviewer · default")
    button(page, "Switch workspace").click()
    page.get_by_role("dialog").get_by_label("Workspace").select_option("acme")
    button(page, "Switch").click()
    expect(page.locator(".who")).to_contain_text("member · acme")


@pytest.mark.parametrize("refresh", [True, False])
def test_who_leaves_the_group_loses_the_vote_and_then_the_console(roundel, provider, sign_in, refresh):
    provider.set(refresh=refresh)
    (review,) = roundel.pending(roundel.client.runs.start(REFUND))
    page = sign_in("cy", "finance", "legal", path=f"inbox/{review.id}")
    expect(button(page, "Approve")).to_be_visible()
    with event_stream(http := http_of(page, roundel.url)) as stream:
        assert stream.status_code == 200
        provider.put("cy", "legal")
        stream.read()
    assert verdict(vote(http, review)) == (403, "not_eligible")
    expect(page.get_by_text("signed in as members of finance can decide")).to_be_visible()
    provider.put("cy")
    expect(page.get_by_role("alert")).to_contain_text("There is no group")
    assert verdict(http.get("/v1/runs")) == (401, "no_role")


def test_a_session_ends_for_good_with_its_account(roundel, provider, sign_in):
    http = http_of(page := sign_in("dee", "staff"), roundel.url)
    provider.set(people={"dee": None})
    expect(with_provider(page)).to_be_visible()
    provider.put("dee", "staff")
    assert verdict(http.get("/v1/runs")) == (401, "signed_out")


def test_a_person_with_no_role_is_told_so(provider, new_page):
    provider.put("eli", "choir")
    log_in(page := leave_for_provider(new_page()), "eli")
    expect(page.get_by_role("alert")).to_contain_text("None of your groups")


def test_a_sign_in_that_is_called_off_says_so(new_page):
    page = leave_for_provider(new_page())
    page.get_by_role("link", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("access_denied")


def test_an_address_that_the_provider_would_not_return_to_is_named(roundel, new_page):
    page = new_page()
    page.goto(f"{roundel.url}/console")
    with_provider(page).click()
    expect(page.get_by_role("alert")).to_contain_text(f"{roundel.public}/console")


def test_a_code_works_once_and_only_in_the_browser_that_asked_for_it(provider, new_page):
    provider.put("fay", "staff")
    page, other = leave_for_provider(new_page()), new_page()
    page.locator("[name=login]").wait_for()
    attempt = [each for each in page.context.cookies() if each["name"] == "roundel_sign_in"]
    log_in(page, "fay")
    expect(page.locator(".who")).to_be_visible()
    callback = page.evaluate("performance.getEntriesByType('navigation')[0].name")
    leave_for_provider(other).locator("[name=login]").wait_for()
    other.goto(callback)
    expect(other.get_by_role("alert")).to_contain_text("not begun in this browser")
    other.context.add_cookies(attempt)
    other.goto(callback)
    expect(other.get_by_role("alert")).to_contain_text("invalid_grant")
    assert "roundel_session" not in [each["name"] for each in other.context.cookies()]
    expect(with_provider(page)).to_be_visible()  # The provider revokes what it gave for a code that comes twice.


def test_two_gateways_never_spend_one_refresh_token_twice(roundel, sign_in):
    page = sign_in("gus", "staff")
    clients, seen = [http_of(page, url) for url in (roundel.url, roundel.public) * 3], set()
    checked = "SELECT checked_at FROM roundel.person_sessions WHERE principal = 'oidc:gus@example.com'"
    with ThreadPoolExecutor(len(clients)) as pool:
        while len(seen) < 6:
            assert set(pool.map(lambda http: http.get("/v1/members").status_code, clients)) == {200}
            seen.add(pool.submit(roundel.sql, checked).result()[0][0])


def test_a_session_outlasts_a_change_of_signing_keys(roundel, provider, sign_in):
    http = http_of(sign_in("hal", "staff"), roundel.url)
    provider.set(keys=["second"], people={"hal": ["staff", "operators"]})
    until(lambda: http.get("/v1/keys").is_success, 10)
    sign_in("hal", "staff")


def test_a_provider_that_is_down_shuts_people_out_and_no_key(roundel, provider, sign_in):
    http = http_of(page := sign_in("ida", "staff"), roundel.url)
    with event_stream(http) as stream:
        provider.set(down=True)
        stream.read()
    assert verdict(http.get("/v1/runs")) == (503, "provider_unavailable")
    provider.set(down=False)
    until(lambda: http.get("/v1/runs").is_success, 10)
    provider.set(down=True)
    until(lambda: http.get("/v1/runs").is_error, 10)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Keys still work")
    page.get_by_label("Your key").fill(KEY)
    button(page, "Use this key").click()
    expect(page.locator(".who")).to_contain_text("admin")


def test_a_provider_that_hangs_is_not_waited_for(roundel, provider, sign_in):
    provider.set(refresh=False)
    http, began = http_of(sign_in("jo", "staff"), roundel.url), monotonic()
    provider.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: http.get("/v1/runs").status_code == 503, 20)
        assert monotonic() - began < 20 and roundel.http.get("/v1/runs").is_success
    finally:
        provider.process.send_signal(signal.SIGCONT)
    until(lambda: http.get("/v1/runs").is_success, 20)
