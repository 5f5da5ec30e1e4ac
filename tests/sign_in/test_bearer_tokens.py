"""JWTs as bearer tokens. The provider here only publishes keys; `make test-sign-in` has a real one."""

import subprocess
import sys
import time
import warnings

import httpx2
import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet, OctKey
from pydantic import ValidationError

from roundel import Client
from roundel_contracts.sign_in import OidcConfig
from roundel_gateway.oidc.tokens import identity_in, name_in
from tests.access.test_every_route import LADDER, Route, meant
from tests.sign_in import project
from tests.sign_in.project import REFUND, event_stream, verdict, vote
from tests.support.deployment import team
from tests.support.waiting import until
from tests.support.web import Site, page

KEY = ECKey.generate_key("P-256", auto_kid=True)
LEAST = {"issuer": "https://id.example", "client_id": "roundel", "roles": project.ROLES}


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        site.pages["/.well-known/openid-configuration"] = page({"issuer": site.url, "jwks_uri": f"{site.url}/keys"})
        site.pages["/keys"] = page(KeySet([KEY]).as_dict())
        yield site


@pytest.fixture(scope="module")
def roundel(deploy_for_module, site):
    roundel = project.start(deploy_for_module, "dev", issuer=site.url, recheck_seconds=60)
    yield roundel
    assert roundel.logged("error") == []


@pytest.fixture(scope="module")
def token(site):
    def token(name, *groups, alg="ES256", key=KEY, **claims):
        now = time.time()
        usual = {"iss": site.url, "aud": "roundel", "sub": f"id-{name}", "iat": now, "exp": now + 3600}
        usual |= {"email": f"{name}@example.com", "email_verified": True, "groups": groups}
        given = {name: value for name, value in (usual | claims).items() if value is not None}
        with warnings.catch_warnings(action="ignore"):
            return jwt.encode({"alg": alg, "kid": KEY.kid}, given, key, algorithms=[alg])

    return token


@pytest.fixture(scope="module")
def person(roundel, token):
    return lambda *arguments, **claims: roundel.http_as(token(*arguments, **claims))


def started_by(http):
    return http.post("/v1/runs", json={"target": "agent", "input": "Hi"}).json()["started_by"]


def test_only_a_person_of_the_group_who_did_not_ask_approves_a_refund(roundel, token, person):
    run = Client(roundel.url, token("ada", "support", "finance")).runs.start(REFUND)
    (review,) = roundel.pending(run)
    bot = roundel.http_as(roundel.key("owner", "bot", can_delegate=True)["key"])
    bot.headers["Roundel-On-Behalf-Of"] = "oidc:grace@example.com"
    assert verdict(vote(bot, review)) == (422, "invalid_request")
    namesake = roundel.http_as(roundel.key("owner", "grace@example.com")["key"])
    for voter in (roundel.http, namesake, person("lin", "legal"), person("ada", "finance", email="new@example.com")):
        assert verdict(vote(voter, review)) == (403, "not_eligible")
        assert voter.get("/v1/reviews?decidable_by=me").json()["items"] == []
    assert verdict(roundel.http.get("/v1/reviews?decidable_by=oidc:grace@example.com")) == (422, "invalid_request")
    assert [it["id"] for it in person("grace", "finance").get("/v1/reviews?decidable_by=me").json()["items"]] == [
        review.id
    ]
    assert vote(person("grace", "finance"), review).is_success
    assert roundel.ended(run).status == "succeeded" and len(roundel.ledger(run, "refund")) == 1
    (cast,) = roundel.events(run, "review.decided")[0]["data"]["votes"]
    assert (cast["principal"], cast["subject"]) == ("oidc:grace@example.com", "id-grace")
    assert cast["issuer"].startswith("http://127.0.0.1:")


def test_a_grant_does_not_cover_a_run_of_its_maker_under_a_key(roundel, person):
    (review,) = roundel.pending(roundel.client.runs.start(REFUND))
    grant = vote(person("max", "finance"), review, remember="workspace").json()["grant"]
    until(lambda: list(roundel.client.grants.list()))
    assert roundel.run(REFUND).status == "succeeded"
    assert Client(roundel.url, roundel.key("member", "max@example.com")["key"]).runs.start(REFUND).wait(60).reviews
    roundel.client.grants.revoke(grant)


def test_a_subject_keeps_its_first_name_and_nobody_else_gets_it(person):
    assert started_by(person("kim", "support")) == "oidc:kim@example.com"
    assert started_by(person("kim", "support", email=None)) == "oidc:kim@example.com"
    assert started_by(person("other", "support", email="KIM@example.com")).startswith("oidc:KIM@example.com#")
    assert started_by(person("eve", "support", email="boss@example.com", email_verified=False)) == "oidc:id-eve"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"aud": "another"}, "'aud'"),
        ({"aud": None}, "aud"),
        ({"iss": "https://another.example"}, "'iss'"),
        ({"exp": 1}, "expired"),
        ({"exp": None}, "exp"),
        ({"iat": 1}, "max_token_age_seconds"),
        ({"iat": 2**40}, "future"),
        ({"nbf": 2**40}, "not yet valid"),
        ({"sub": "a\0b"}, "sub"),
        ({"key": ECKey.generate_key("P-256")}, "bad_signature"),
        ({"alg": "none"}, "algorithm"),
        ({"alg": "HS256", "key": OctKey.generate_key()}, "algorithm"),
    ],
)
def test_a_token_with_a_fault_is_refused_with_its_cause(person, fault, cause):
    answer = person("ada", "finance", **fault).get("/v1/reviews")
    assert verdict(answer) == (401, "invalid_token") and cause in answer.json()["detail"]


@pytest.mark.parametrize("text", ["..", "a.b.c", "e30.e30.", "W10.W10.W10", "eyJhbGciOltdfQ.e30.AA", "%.%.%"])
def test_what_only_looks_like_a_token_is_refused(roundel, text):
    assert verdict(roundel.http_as(text).get("/v1/runs")) == (401, "invalid_token")


def test_groups_give_the_highest_of_their_roles_in_each_workspace(roundel, person):
    roundel.client.workspaces.create("mine", kind="personal", owner="grace")
    ada, run = person("ada", "staff", "finance"), {"definition": team({"review": "Well?"})}
    assert verdict(ada.post("/v1/runs", json=run)) == (403, "forbidden")
    assert ada.post("/v1/runs", json=run, headers={"X-Workspace-Id": "acme"}).is_success
    assert [each["id"] for each in person("ada", "finance").get("/v1/workspaces").json()["items"]] == [
        "acme",
        "default",
    ]
    assert verdict(ada.get("/v1/runs", headers={"X-Workspace-Id": "mine"})) == (403, "personal_workspace")
    assert person("lin", "legal").get("/v1/runs", headers={"X-Workspace-Id": "acme"}).status_code == 404
    assert verdict(person("lin", "choir").get("/v1/runs")) == (403, "no_role")


def test_an_admin_of_the_provider_is_no_admin_key_and_leaves_nothing_that_outlasts_the_token(roundel, person):
    admin = person("root", "operators")
    assert admin.post("/v1/keys", json={"principal": "cron"}).status_code == 201
    assert admin.post("/v1/keys", json={"principal": "oidc:ada@example.com"}).status_code == 422
    for path, body in (
        ("keys", {"principal": "a", "role": "owner"}),
        ("workspaces", {"id": "w"}),
        ("console/links", {}),
    ):
        assert verdict(admin.post(f"/v1/{path}", json=body)) == (403, "forbidden")
    assert verdict(admin.post("/console/session")) == (403, "forbidden")
    assert verdict(admin.get("/v1/runs", headers={"Roundel-On-Behalf-Of": "ada"})) == (403, "forbidden")
    run, old = roundel.run("agent", "Hi"), person("root", "operators", iat=time.time() - 299)
    read, spent = (http.post(f"/v1/runs/{run.id}/tokens").json()["token"] for http in (admin, old))
    until(lambda: httpx2.get(f"{roundel.url}/v1/runs/{run.id}?token={spent}").status_code == 401, 10)
    assert httpx2.get(f"{roundel.url}/v1/runs/{run.id}?token={read}").is_success


@pytest.mark.long
def test_a_group_gets_into_the_routes_of_its_role_and_workspace_and_no_other(roundel, person):
    paths = roundel.http.get("/openapi.json").json()["paths"]
    routes = [Route(verb.upper(), path, it) for path, verbs in paths.items() for verb, it in verbs.items()]
    for group, role in {"staff": "viewer", "legal": "reviewer", "support": "member", "operators": "admin"}.items():
        http = person("ada", group)
        statuses = {str(route): route.ask(http).status_code for route in routes}
        above = {str(route) for route in routes if LADDER.index(meant(route)) > LADDER.index(role)}
        assert {route for route, status in statuses.items() if status in (401, 403)} == above | {
            "POST /v1/console/links"
        }
        assert max(statuses.values()) < 500
    assert {route.ask(http, headers={"X-Workspace-Id": "acme"}).status_code for route in routes} == {404}


@pytest.mark.long
def test_the_library_is_not_imported_before_somebody_signs_in():
    program = "import sys, roundel_gateway.service; print({'authlib', 'joserfc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_protocol_takes_a_token(person):
    request = {"model": "agent", "messages": [{"role": "user", "content": "Hi"}]}
    answer = person("ada", "support").post("/openai/v1/chat/completions", json=request)
    assert answer.json()["choices"][0]["message"]["content"] == "Hello."
    refused = person("ada", "support", aud="another").post("/openai/v1/chat/completions", json=request)
    assert refused.json()["error"]["type"] == "authentication_error"


@pytest.mark.long
def test_a_token_that_a_model_was_given_approves_nothing_and_its_person_still_does(roundel, person):
    (review,) = roundel.pending(roundel.client.runs.start(REFUND))
    assistant, request = person("ada", "support", "finance"), {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert assistant.post("/mcp", json=request, headers={"Accept": "application/json, text/event-stream"}).is_success
    assert verdict(vote(assistant, review)) == (403, "model_key")
    assert vote(person("ada", "support", "finance"), review).is_success


@pytest.mark.long
def test_a_vote_whose_body_comes_after_its_token_has_expired_does_not_count(roundel, person):
    (review,) = roundel.pending(roundel.client.runs.start(REFUND))
    http, began = person("ada", "finance", exp=time.time() + 3), time.monotonic()

    def slowly():
        yield b'{"decision": '
        until(lambda: time.monotonic() > began + 3.1)
        yield b'"approve"}'

    assert verdict(http.post(f"/v1/reviews/{review.id}/decision", content=slowly())) == (401, "invalid_token")


@pytest.mark.long
def test_a_stream_ends_when_its_token_grows_too_old(person):
    with event_stream(http := person("ada", "staff", iat=time.time() - 297)) as stream:
        assert stream.status_code == 200
        stream.read()
    assert verdict(http.get("/v1/runs")) == (401, "invalid_token")


@pytest.mark.parametrize(
    ("claim", "claims", "groups"),
    [
        ("groups", {"groups": "finance"}, ("finance",)),
        ("groups", {"groups": {"finance": False}}, ()),
        ("groups", {"groups": ["b", 7, None, ["c"], "a"]}, ("a", "b")),
        ("realm_access.roles", {"realm_access": {"roles": ["a"]}}, ("a",)),
        ("https://example.com/groups", {"https://example.com/groups": ["a"]}, ("a",)),
    ],
)
def test_groups_are_read_as_providers_write_them(claim, claims, groups):
    assert identity_in({"sub": "1", **claims}, OidcConfig(**LEAST, groups_claim=claim)).groups == groups


def test_the_operator_may_choose_the_claim_that_names_a_person():
    assert name_in({"sub": "1", "upn": "ada"}, OidcConfig(**LEAST, name_claim="upn")) == "ada"


@pytest.mark.parametrize("issuer", ["http://id.example", "http://localhost.example", "http://127.0.0.1@id.example"])
def test_a_provider_that_is_not_on_loopback_needs_tls(issuer):
    with pytest.raises(ValidationError):
        OidcConfig(**LEAST | {"issuer": issuer})
