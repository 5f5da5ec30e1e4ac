from playwright.sync_api import expect

from tests.attachments.samples import pdf, picture
from tests.console.browser.steps import button
from tests.support.deployment import call, team


def test_a_run_shows_its_picture_and_offers_its_file(shop, visit):
    receipt = pdf("<b>receipt.pdf", pages=2)
    run = shop.run(team(call("echo", value="${input.receipt}")), {"scan": picture(side=90), "receipt": receipt})
    page = visit(f"runs/{run.id}")
    expect(page.get_by_role("img", name="scan.png")).to_have_attribute("width", "90")
    shown = page.locator(".attachment", has_text="<b>receipt.pdf").first
    expect(shown).to_contain_text("application/pdf, 2 pages")
    with page.expect_download() as download:
        button(shown, "Download").click()
    assert download.value.path().read_bytes() == receipt.read_bytes()


def test_a_file_is_attached_in_a_chat(shop, visit):
    page, scan = visit("chat/researcher"), picture(side=120)
    page.get_by_label("Attach files").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": scan.read_bytes()}
    )
    page.get_by_label("Message").fill("What is this?")
    button(page, "Send").click()
    expect(page.locator(".bubble")).to_have_text("What is this?")
    expect(page.get_by_role("img", name="a.png")).to_have_attribute("width", "120")
    expect(page.get_by_label("Attach files")).to_have_value("")
