import asyncio

import pytest
from pydantic import ValidationError

from roundel import ToolError
from roundel_contracts.configuration import Configuration
from roundel_tools.builtin.web import http_request
from tests.support.waiting import until
from tests.support.web import Site, page, redirect

HIT = {"title": "Tea & cake", "url": "https://tea.test/", "snippet": "All about tea"}


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def request_page(use, site):
    async def request_page(answer, http=None, **arguments):
        site.pages["/"] = answer
        configured = {"http": {"allow": [site.place], **(http or {})}}
        return await use("http_request", {"url": site.url, **arguments}, configured=configured)

    return request_page


@pytest.fixture
def search(use, site, monkeypatch):
    monkeypatch.setenv("SEARCH_KEY", "the-key")

    async def search(backend, answer, **arguments):
        site.pages["/web/search" if backend == "brave" else "/search"] = answer
        config = {"backend": backend, "base_url": site.url, "api_key_env": "SEARCH_KEY" if backend == "brave" else None}
        return await use("web_search", {"query": "tea & é", **arguments}, configured={"web_search": config})

    return search


async def test_a_server_that_keeps_failing_is_left_alone(request_page, site):
    answers = [await request_page(page(status=503), {"breaker": {"failures": 2}}, method="POST") for _ in range(3)]
    assert ([each.result["status"] for each in answers[:2]], len(site.asked)) == ([503, 503], 2)
    assert "Nothing was sent. That server keeps failing" in answers[2].error.message


async def test_a_post_sends_json_with_the_calls_key_and_shows_no_cookie(request_page, site):
    result = (await request_page(page(b"made", 201, set_cookie="a=b", etag="7"), method="POST", body={"n": 1})).result
    assert (result["status"], result["body"], result["headers"]["etag"]) == (201, "made", "7")
    assert "set-cookie" not in result["headers"]
    (asked,) = site.asked
    assert (asked.method, asked.body) == ("POST", b'{"n": 1}')
    assert (asked.headers["content-type"], asked.headers["idempotency-key"]) == ("application/json", "eff_1")


async def test_an_unlisted_address_is_refused_with_the_entry_that_would_allow_it(use, site):
    message = (await use("http_request", {"url": site.url})).error.message
    assert (message.startswith("Nothing was sent."), f"list {site.place} under" in message) == (True, True)
    assert site.asked == []


async def test_a_post_whose_redirect_is_refused_has_an_unknown_outcome(request_page):
    with Site() as unlisted:
        answer = await request_page(redirect(unlisted.url), method="POST")
    assert (answer.answer, unlisted.asked) == ("unknown", [])


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (page("чай".encode("koi8-r"), content_type="text/plain; charset=koi8-r"), "чай"),
        (page("thé".encode(), content_type="text/plain; charset=nonsense"), "thé"),
        (page("thé".encode("cp1252")), "thé"),
        (page(b"\x89PNG\0\0\0\0\0"), "[9 bytes of binary data]"),
        (page("ééééééé".encode()), "ééééé\n[Cut: these are the first 11 bytes (http.max_bytes).]"),
    ],
)
async def test_a_body_is_given_as_text_or_marked(request_page, answer, text):
    assert (await request_page(answer, {"max_bytes": 11})).result["body"] == text


async def test_a_note_names_an_encoding_that_was_guessed(request_page):
    assert "taken to be cp1252" in (await request_page(page("thé".encode("cp1252")))).result["note"]
    assert "note" not in (await request_page(page("thé".encode()))).result


async def test_a_cancelled_request_stops_waiting(context, site):
    site.pages["/"] = None
    ctx = context(http={"allow": [site.place]})
    waiting = asyncio.create_task(http_request(ctx, site.url))
    await asyncio.to_thread(until, lambda: site.asked)
    ctx.cancelled = True
    with pytest.raises(ToolError, match="cancelled"):
        await waiting


async def test_searxng_is_asked_for_json(search, site):
    hit = {"title": "Tea & cake", "url": "https://tea.test/", "content": "All about tea", "engine": "a"}
    assert (await search("searxng", page({"results": [hit] * 3}), limit=2)).result == [HIT] * 2
    assert site.asked[0].query == {"q": "tea & é", "format": "json"}


async def test_brave_is_given_its_key_and_its_markup_is_removed(search, site):
    hit = {"title": "Tea &amp; cake", "url": "https://tea.test/", "description": "All about <strong>tea</strong>"}
    assert (await search("brave", page({"type": "search", "web": {"results": [hit]}}))).result == [HIT]
    (asked,) = site.asked
    assert (asked.query, asked.headers["x-subscription-token"]) == ({"q": "tea & é", "count": "8"}, "the-key")


@pytest.mark.parametrize(("backend", "nothing"), [("brave", {"type": "search"}), ("searxng", {"results": []})])
async def test_a_search_may_find_nothing(search, backend, nothing):
    assert (await search(backend, page(nothing))).result == []


@pytest.mark.parametrize(
    ("backend", "answer", "cause"),
    [
        ("searxng", page(status=403), "add `json` to `search.formats`"),
        ("searxng", page(b"<html>"), "not searxng's list"),
        ("searxng", page({"results": [], "unresponsive_engines": [["a", "timeout"]]}), "a: timeout"),
        ("brave", page(status=429), "quota"),
        ("brave", page(status=422), "its key"),
        ("brave", page({"type": "ErrorResponse", "error": {}}), "not brave's list"),
    ],
)
async def test_a_search_that_fails_is_never_taken_for_an_empty_one(search, backend, answer, cause):
    assert cause in (await search(backend, answer)).error.message


async def test_after_five_failures_in_a_row_the_back_end_is_left_alone(search, site):
    said = [(await search("searxng", page(status=503))).error.message for _ in range(6)]
    assert (["breaker is open" in each for each in said], len(site.asked)) == ([False] * 5 + [True], 5)


async def test_a_search_names_the_back_end_or_key_that_is_missing(use, search, monkeypatch):
    assert "No search back end" in (await use("web_search", {"query": "tea"})).error.message
    monkeypatch.delenv("SEARCH_KEY")
    assert "SEARCH_KEY is not set" in (await search("brave", page())).error.message


def test_a_back_end_needs_its_key_which_counts_as_a_secret():
    assert Configuration(web_search={"backend": "brave", "api_key_env": "KEY"}).secret_names() == {"KEY"}
    with pytest.raises(ValidationError, match="brave needs `api_key_env`"):
        Configuration(web_search={"backend": "brave"})
