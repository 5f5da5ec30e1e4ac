"""Text has a contrast of 4.5 to 1 on every page and in every dialog, in each state of both themes."""

import pytest
from playwright.sync_api import expect

from tests.console.browser.axe import faint_text
from tests.console.browser.shop import DEFINITIONS
from tests.console.browser.steps import PHONE, button, settled
from tests.support.deployment import call, team
from tests.support.plugins import OWN, enabled, new_workspace

TALL = {"viewport": {"width": 1360, "height": 1800}}
PAGES = [
    *("runs", "runs/{waiting}", "runs/{ended}", "runs/{failed}", "runs/{ended}/compare/{failed}"),
    *("inbox", "inbox/{review}", "inbox/{decided}", "chat", "chat/support?thread=thread", "nowhere", "health"),
    *("definitions", "definitions/damaged_parcel", "definitions/damaged_parcel/design", "definitions/chain/design"),
    *("memory/search?q=refunds", "memory/documents", "memory/memories", "memory/graph", "memory/snapshots"),
    *("plugins/installed", "plugins/marketplace"),
    *(f"workspace/{view}" for view in ("members", "keys", "grants", "webhooks", "schedules")),
]


@pytest.fixture(scope="module")
def ids(shop):
    """Fills a workspace, so that no page is empty."""
    client = new_workspace(shop, "contrast")
    enabled(client, "network", files=OWN, skills=["tidy"], workflows=["own"])
    client.definitions.apply([*DEFINITIONS, {"name": "chain", "steps": [call("probe__echo"), {"review": "Well?"}]}])
    waiting = client.runs.start("damaged_parcel", "Order 1042").wait(90)
    ended = client.runs.start("support", "Refund 1042", thread="thread").wait(90)
    client.reviews.decide(decided := ended.reviews[0].id, "approve", remember="run")
    failed = client.runs.start(team(call("calculator", expression="1 / 0"))).wait(90)
    client.documents.add([{"id": "handbook", "text": "Ada Lovelace decided that Parcel Post refunds take five days."}])
    client.memories.remember("Refunds go by email.", tags=["money"])
    client.snapshots.take("Before")
    client.keys.revoke(client.keys.create("ada").id)
    client.keys.create("ada", can_delegate=True)
    client.webhooks.create(f"{shop.url}/healthz", "schedule.missed")
    client.schedules.create("yearly", "chain", cron="0 9 1 7 *")
    runs = {"waiting": waiting.id, "ended": ended.id, "failed": failed.id}
    return {**runs, "review": waiting.reviews[0].id, "decided": decided}


def with_each_button_pressed(page):
    """The faint text of the page, and of what its buttons open."""
    faint, pressed, address = faint_text(settled(page)), set(), page.url
    controls = page.locator("main :is(button:enabled, .node, [role=treeitem]):visible")
    while left := [(nth, name) for nth, name in enumerate(controls.all_text_contents()) if name not in pressed]:
        nth, name = left[0]
        pressed.add(name)
        controls.evaluate_all("(all, nth) => all[nth]?.dispatchEvent(new MouseEvent('click', {bubbles: true}))", nth)
        faint += faint_text(settled(page))
        page.evaluate("document.querySelector('dialog')?.close()")
        if page.url != address:
            page.goto(address)
            settled(page)
        assert len(pressed) < 100
    return faint


def refuse_changes(route):
    """Refuse each change, so that any button may be pressed. This also shows what a refusal looks like."""
    if route.request.method == "GET" or route.request.url.endswith(("/search", "/recall", "/validate", "/presence")):
        return route.continue_()
    return route.fulfill(status=409, json={"detail": "Not now."})


@pytest.mark.timeout(900)
def test_every_page_and_dialog(visit, ids):
    page, faint = visit("runs?workspace=contrast", reduced_motion="reduce", **TALL), []
    page.add_init_script("addEventListener('beforeunload', (event) => event.stopImmediatePropagation())")
    page.add_init_script("window.confirm = () => true")
    settled(page).route("**/v1/**", refuse_changes)
    for path in PAGES:
        page.goto(f"/console/{path.format(**ids)}")
        faint += (f"{path}, {each}" for each in with_each_button_pressed(page))
    assert not faint, "\n".join(faint)


def test_a_phone_an_outage_and_signing_in(visit, ids):
    page = visit("workspace/schedules?workspace=contrast", reduced_motion="reduce", **PHONE)
    assert faint_text(settled(page)) == []
    page.context.set_offline(True)
    expect(page.locator(".offline")).to_be_visible()
    assert faint_text(page) == []
    page.context.set_offline(False)
    button(page, "Sign out").click()
    page.get_by_label("Your key").fill("wrong")
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).not_to_be_empty()
    assert faint_text(page) == []


def test_white_on_white_under_the_pointer_is_found(visit):
    page = settled(visit("workspace/keys"))
    page.evaluate("document.styleSheets[0].insertRule('button.primary:hover { background: #fff !important }')")
    assert any(each.startswith("light hover: 1.00") for each in faint_text(page))
