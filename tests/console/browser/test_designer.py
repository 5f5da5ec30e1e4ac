from playwright.sync_api import expect

from tests.console.browser.steps import button, run_shown, status, submit
from tests.support.deployment import call, team


def node(page, name):
    return page.locator(f".node[aria-label='{name}']")


def test_a_workflow_is_built_checked_saved_and_run(shop, visit):
    page = visit("definitions")
    button(page, "New definition").click()
    submit(page, "Open the designer", Name="doubling")
    node(page, "start").click()
    button(page, "Add tool").click()
    expect(node(page, "tool")).to_contain_class("flawed")
    page.get_by_label("Name", exact=True).fill("double")
    page.get_by_label("Tool", exact=True).select_option("calculator")
    page.get_by_label("Arguments").fill('{"expression": ')
    expect(page.get_by_text("Arguments is not valid JSON")).to_be_visible()
    page.get_by_label("Arguments").fill('{"expression": "2 * ${input.n}"}')
    page.locator(".canvas").click(position={"x": 5, "y": 5})
    button(page, "Add output").click()
    page.get_by_label("Value").fill('{"twice": "${steps.double.output}"}')
    expect(status(page)).to_contain_text("problem")
    node(page, "double").locator(".port").drag_to(node(page, "output"))
    expect(status(page)).to_have_text("Valid")
    button(page, "Save and run").click()
    submit(page, "Start", Input='{"n": 21}')
    expect(status(page)).to_have_text("succeeded")
    assert run_shown(page, shop).output == {"twice": 42}


def test_a_team_is_edited_and_an_older_version_restored(shop, visit):
    shop.client.definitions.apply([team(call("look"), call("calculator", expression="1"), name="pair")])
    page = visit("definitions/pair/design")
    node(page, "calculator").click()
    button(page, "Remove").click()
    expect(node(page, "calculator")).to_have_count(0)
    button(page, "Undo").click()
    node(page, "calculator").click()
    button(page, "Move earlier").click()
    button(page, "Save").click()
    expect(page.locator(".crumbs")).to_contain_text("Saved as version 2")
    assert [each.tool for each in shop.client.definitions.get("pair").definition.members] == ["calculator", "look"]
    page.goto("/console/definitions/pair")
    expect(page.get_by_text("Changes since version 1")).to_be_visible()
    page.get_by_role("link", name="Version 1").click()
    button(page, "Restore this version").click()
    submit(page, "Restore")
    expect(page.get_by_role("link", name="Version 3")).to_be_visible()
    assert shop.client.definitions.get("pair").definition.members[0].tool == "look"


def test_a_chain_of_steps_opens_as_a_valid_graph(shop, visit):
    steps = [{"agent": "researcher"}, {"review": "Fine?"}, {"team": "large_refund"}]
    shop.client.definitions.apply([{"name": "chain", "steps": steps}])
    page = visit("definitions/chain/design")
    expect(status(page)).to_have_text("Valid")
    expect(page.locator(".node .name")).to_have_text(["start", "researcher", "review", "large_refund"])


def test_a_python_workflow_is_not_opened_in_the_designer(shop, visit):
    page = visit("definitions/coded/design")
    expect(page.get_by_text("Edit workflows/coded.py.")).to_be_visible()
    expect(button(page, "Save")).to_have_count(0)
