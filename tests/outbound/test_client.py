"""Every name here resolves, by an injected resolver, to a server of the test's own."""

import gzip
import ssl
from itertools import repeat

import pytest
import trustme

from roundel_outbound import AddressGuard, HostUnreachable, ResponseError, UrlForbidden, fetch
from tests.support.web import Site, page, redirect


@pytest.fixture
def site():
    with Site({"/": page(b"hello")}) as site:
        yield site


@pytest.fixture
def other():
    with Site({"/": page(b"other")}) as site:
        yield site


def guard(*allow, lookups=None):
    async def resolver(name):
        if lookups is not None:
            lookups.append(name)
        return ["127.0.0.1"]

    return AddressGuard(allow, resolver)


@pytest.mark.parametrize("host", ["127.0.0.1", "site.test", "[::ffff:127.0.0.1]", "listed.test@site.test"])
async def test_nothing_reaches_a_loopback_server_that_is_not_listed(site, host):
    with pytest.raises(UrlForbidden, match="not a public address"):
        await fetch(guard("listed.test"), "GET", f"http://{host}:{site.port}/")
    assert site.asked == []


async def test_the_connection_goes_to_the_address_that_was_judged_and_carries_the_name(site):
    lookups = []
    url = f"http://site.test:{site.port}/"
    answer = await fetch(guard(site.place, lookups=lookups), "GET", url, headers={"Host": "another.test"})
    assert (answer.status, answer.body, answer.url, lookups) == (200, b"hello", url, ["site.test"])
    assert site.asked[0].headers["host"] == f"site.test:{site.port}"


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_redirect_to_an_unlisted_address_is_not_followed(site, other, status):
    site.pages["/away"] = redirect(f"http://other.test:{other.port}/", status)
    with pytest.raises(ResponseError, match=r"redirect.*other\.test is not a public address"):
        await fetch(guard(site.place), "GET", f"{site.url}/away")
    assert other.asked == []


async def test_credentials_follow_a_redirect_only_within_their_origin(site, other):
    site.pages |= {"/a": redirect("/b", 307), "/b": redirect(other.url, 307)}
    headers = {"Authorization": "Bearer k", "X-Api-Key": "k"}
    answer = await fetch(guard(site.place, other.place), "POST", f"{site.url}/a", headers=headers, body=b"sent")
    assert (answer.body, other.asked[0].body, other.asked[0].headers["host"]) == (b"other", b"sent", other.place)
    seen = [{"authorization", "x-api-key"} & asked.headers.keys() for asked in (site.asked[1], other.asked[0])]
    assert seen == [{"authorization", "x-api-key"}, set()]


async def test_redirects_in_a_circle_end(site):
    site.pages["/"] = redirect("/")
    with pytest.raises(ResponseError, match="more than 5 times"):
        await fetch(guard(site.place), "GET", site.url)


async def test_a_proxy_in_the_environment_is_not_used(site, other, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "" if name.lower() == "no_proxy" else other.url)
    assert ((await fetch(guard(site.place), "GET", site.url)).body, other.asked) == (b"hello", [])


@pytest.mark.parametrize(
    "answer",
    [page(lambda: repeat(b"x" * 65536)), page(gzip.compress(b"x" * 20_000_000), content_encoding="gzip")],
    ids=["endless", "compressed"],
)
async def test_a_body_is_cut_at_the_limit(site, answer):
    site.pages["/"] = answer
    fetched = await fetch(guard(site.place), "GET", site.url, max_bytes=1000)
    assert (fetched.body, fetched.cut) == (b"x" * 1000, True)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "no whole answer within 0.3 s"),
        (page(b"short", content_length="100"), "broken"),
        (page(b"not gzip", content_encoding="gzip"), "broken"),
        (page(b"", content_encoding="gzip, gzip"), "compressed more than once"),
        (redirect("ftp://site.test/"), "http:// or https://"),
    ],
)
async def test_an_answer_that_cannot_be_used_says_why(site, answer, cause):
    site.pages["/"] = answer
    with pytest.raises(ResponseError, match=cause):
        await fetch(guard(site.place), "GET", site.url, seconds=30 if answer else 0.3)


@pytest.mark.parametrize(
    "url",
    ["", "site.test/a", "file:///notes.txt", "http://", "http://site.test:x/", "http://[/", "http://a.test:99999"],
)
async def test_what_is_not_a_whole_web_url_is_refused(url):
    with pytest.raises(UrlForbidden, match="URL"):
        await fetch(guard(), "GET", url)


@pytest.mark.parametrize("headers", [{"A": "1\r\nB: 2"}, {"A b": "1"}, {"Ä": "1"}])
async def test_a_malformed_header_is_refused(site, headers):
    with pytest.raises(UrlForbidden, match="malformed"):
        await fetch(guard(site.place), "GET", site.url, headers=headers)
    assert site.asked == []


async def test_a_certificate_is_checked_against_the_name_and_not_the_address(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("site.test", "127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with Site({"/": page(b"hello")}, tls) as site:
        assert (await fetch(guard(site.place), "GET", f"https://site.test:{site.port}/")).body == b"hello"
        with pytest.raises(HostUnreachable, match="certificate"):
            await fetch(guard(site.place), "GET", f"https://other.test:{site.port}/")
