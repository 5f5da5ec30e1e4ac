"""A project whose refunds need finance, and whose people come from a provider."""

from tests.support.deployment import agent, call, script, team

ROLES = [
    {"group": "finance", "role": "reviewer"},
    {"group": "legal", "role": "reviewer"},
    {"group": "staff", "role": "viewer"},
    {"group": "support", "role": "member"},
    {"group": "operators", "role": "admin"},
    {"group": "finance", "workspace": "acme", "role": "member"},
    {"group": "staff", "workspace": "mine", "role": "viewer"},
]
REFUND = team(call("refund", order="1042", cents=4999))


def start(deploy, *services, environment=None, **oidc):
    rule = {"tool": "refund", "action": "ask", "review": {"group": "finance", "exclude_requester": True}}
    configuration = {
        "auth": {"oidc": {"client_id": "roundel", "roles": ROLES, "recheck_seconds": 1, **oidc}},
        "permissions": {"rules": [rule]},
        "models": {"default": script("Hello.")},
        "expose": {"definitions": ["agent"]},
    }
    roundel = deploy(*services, configuration=configuration, environment=environment)
    roundel.client.definitions.apply([agent("default", tools=[])])
    roundel.client.workspaces.create("acme")
    return roundel


def vote(http, review, **ballot):
    return http.post(f"/v1/reviews/{review.id}/decision", json={"decision": "approve", **ballot})


def verdict(response):
    return response.status_code, response.json().get("code")


def event_stream(http):
    return http.stream("GET", "/v1/events?tail=true", headers={"Accept": "text/event-stream"}, timeout=14)
