"""Sessions and links over plain HTTP, on a gateway alone."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

import roundel_gateway.console
from tests.support.deployment import KEY

STATIC = Path(roundel_gateway.console.__file__).with_name("static")


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module("gateway")


def sign_in(roundel, authorization=f"Bearer {KEY}", **headers):
    return roundel.http_as("").post("/console/session", headers={"Authorization": authorization, **headers})


def browser(roundel, key=KEY):
    answer = sign_in(roundel, f"Bearer {key}")
    headers = {"Cookie": answer.headers["set-cookie"].partition(";")[0], "Roundel-CSRF": answer.json()["csrf"]}
    return httpx2.Client(base_url=roundel.url, headers=headers, timeout=30)


def code_of(http):
    return http.post("/v1/console/links").json()["path"].partition("#")[2]


def refusal(response):
    return response.status_code, response.json()["code"]


def test_the_cookie_is_http_only_and_same_site_and_is_no_key(roundel):
    cookie = sign_in(roundel).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "Secure" not in cookie and KEY not in cookie
    secret = re.match("roundel_session=([^;]+)", cookie)[1]
    assert refusal(roundel.http_as(secret).get("/v1/members")) == (401, "invalid_key")
    assert refusal(sign_in(roundel, f"Link {secret}")) == (401, "link_spent")


@pytest.mark.parametrize("header", [{"X-Forwarded-Proto": "https"}, {"Origin": "https://roundel.example"}])
def test_the_cookie_is_secure_behind_tls(roundel, header):
    assert "Secure" in sign_in(roundel, **header).headers["set-cookie"]


def test_a_wrong_key_gets_no_cookie(roundel):
    answer = sign_in(roundel, "Bearer rk_wrong")
    assert refusal(answer) == (401, "invalid_key") and "set-cookie" not in answer.headers


def test_a_session_has_the_role_that_its_key_has_now_and_ends_with_it(roundel):
    key = roundel.key("viewer", "ada")
    ada = browser(roundel, key["key"])
    assert refusal(ada.get("/v1/keys")) == (403, "forbidden")
    assert refusal(ada.get("/v1/members", headers={"X-Workspace-Id": "other"})) == (404, "workspace_not_found")
    roundel.http.put("/v1/members/ada", json={"role": "admin"})
    assert ada.get("/v1/keys").status_code == 200
    roundel.http.delete(f"/v1/keys/{key['id']}")
    assert refusal(ada.get("/v1/keys")) == refusal(ada.get("/console/session")) == (401, "signed_out")


def test_a_cookie_is_nothing_without_its_own_token_and_origin(roundel):
    http, member = browser(roundel), "/v1/members/mallory"
    others = {"Roundel-CSRF": browser(roundel).headers["Roundel-CSRF"]}
    for headers in (others, {"Roundel-CSRF": ""}, {"Sec-Fetch-Site": "same-site"}):
        assert refusal(http.put(member, json={"role": "admin"}, headers=headers)) == (403, "csrf_failed")
        assert refusal(http.delete("/console/session", headers=headers)) == (403, "csrf_failed")
    assert refusal(http.get("/console/session", headers={"Sec-Fetch-Site": "cross-site"})) == (403, "csrf_failed")
    del http.headers["Roundel-CSRF"]
    assert refusal(http.put(member, json={"role": "admin"})) == refusal(http.get("/v1/keys")) == (401, "missing_key")


def test_signing_out_ends_the_session_and_its_streams(roundel):
    http = browser(roundel)
    with http.stream("GET", "/v1/events?tail=true", headers={"Accept": "text/event-stream"}) as stream:
        assert http.delete("/console/session").status_code == 204
        assert refusal(http.get("/v1/members")) == (401, "signed_out")
        with pytest.raises(httpx2.RemoteProtocolError):
            for nth, _ in zip(range(2000), stream.iter_raw(), strict=False):
                roundel.key("viewer", f"prod-{nth % 2}")


def test_a_link_survives_a_preview_and_works_once(roundel):
    code = code_of(roundel.http_as(roundel.key("reviewer", "grace")["key"]))
    assert "set-cookie" not in roundel.http.get(f"/console/sign-in?{code}#{code}").headers
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: sign_in(roundel, f"Link {code}"), range(4)))
    assert sorted(answer.status_code for answer in answers) == [200, 401, 401, 401]
    (session,) = [answer.json() for answer in answers if answer.is_success]
    assert (session["principal"], session["role"]) == ("grace", "reviewer")


def test_links_and_sessions_expire(roundel):
    code, http = code_of(roundel.http), browser(roundel)
    roundel.sql("UPDATE roundel.passes SET expires_at = expires_at - interval '10 minutes'")
    assert refusal(sign_in(roundel, f"Link {code}")) == (401, "link_spent")
    assert http.get("/v1/members").status_code == 200
    roundel.sql("UPDATE roundel.passes SET expires_at = expires_at - interval '7 days'")
    assert refusal(http.get("/v1/members")) == (401, "signed_out")


def test_neither_a_session_nor_a_delegate_gets_a_link(roundel):
    assert refusal(browser(roundel).post("/v1/console/links")) == (403, "forbidden")
    assert refusal(roundel.http.post("/v1/console/links", headers={"Roundel-On-Behalf-Of": "ada"})) == (
        403,
        "forbidden",
    )


def test_pages_and_files_come_under_a_strict_policy(roundel):
    page, script = (roundel.http.get(f"/console/{path}") for path in ("runs/anything", "static/main.js"))
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert re.findall("<script[^>]*>[^<]| style=| on[a-z]+=|https?:", page.text) == []
    assert '<link rel="modulepreload" href="/console/static/parts/typed-json.js">' in page.text
    assert script.headers["content-type"] == "text/javascript; charset=utf-8"
    assert roundel.http.get("/console/static/main.js", headers={"If-None-Match": script.headers["etag"]}).content == b""
    assert refusal(roundel.http.post("/console/runs")) == (405, "method_not_allowed")
    assert roundel.http.get("/").headers["location"] == "/console"
    for name in ("nothing.js", "..%2Flayer.py", "%00"):
        assert refusal(roundel.http.get(f"/console/static/{name}")) == (404, "file_not_found")


def test_every_import_of_every_script_is_exported_by_a_file_of_ours():
    for script in STATIC.rglob("*.js"):
        for names, source in re.findall(r'^import \{([^}]+)\} from "(.+)";', script.read_text(), re.MULTILINE):
            exported = (script.parent / source).read_text()
            for name in re.findall(r"\w+", names):
                assert re.search(rf"^export [^=(]*\b{name}\b", exported, re.MULTILINE), f"{script.name}: {name}"


@pytest.mark.long
def test_a_session_works_on_another_replica_until_the_admin_key_changes(roundel):
    admin, member = browser(roundel), browser(roundel, roundel.key("member")["key"])
    (same,), (changed,) = roundel.start("gateway"), roundel.start("gateway", ROUNDEL_ADMIN_KEY=f"not-{KEY}")
    assert admin.get(f"{same.url}/v1/keys").status_code == member.get(f"{changed.url}/v1/members").status_code == 200
    assert refusal(admin.get(f"{changed.url}/v1/keys")) == (401, "signed_out")


@pytest.mark.long
def test_the_cli_prints_a_link_that_works(roundel):
    url, _, code = json.loads(roundel.cli("console", "link", "--json").stdout)["url"].partition("#")
    assert url == f"{roundel.url}/console/sign-in" and sign_in(roundel, f"Link {code}").json()["admin_key"]
