import re

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_findings
from tests.support.model_server import answer, failure, hang, look
from tests.support.rig import KEY
from tests.support.sound_model import listing_server, sound
from tests.support.waiting import wait_for


@pytest.fixture
def newcomer(start_planter, open_page):
    """The first administrator of a new installation, on the page that connects a model."""
    planter = start_planter(GROQ_API_KEY=KEY)
    page = open_page(planter.sign_in_link())
    page.goto(f"{planter.url}/connect/")
    return planter, page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, provider, url):
    page.locator(f"#provider-{provider}").check()
    expect(page.locator(f"#key-of-{provider}")).to_be_attached()
    page.get_by_label("Address").fill(url)


def test_a_newcomer_pastes_a_key_once_and_gets_a_real_answer(newcomer, model):
    planter, page = newcomer
    probe, bodies = model.script(sound), []
    page.on("requestfinished", lambda sent: sent.resource_type == "xhr" and bodies.append(sent.response().text()))
    assert serious_findings(page) == []
    choose(page, "openai", model.url)
    page.get_by_label("API key").fill("sk-pasted-0123456789")
    button(page, "gpt-5-mini").click()
    expect(page.get_by_label("Input", exact=True)).not_to_have_value("")
    page.get_by_label("Model name").press("Enter")
    expect(page.get_by_text("openai:gpt-5-mini works.")).to_be_visible()
    assert serious_findings(page) == []
    assert bodies and not any("sk-pasted" in body for body in [*bodies, page.content()])

    button(page, "Save and open the playground").click()
    expect(page).to_have_url(f"{planter.url}/playground/?model=gpt-5-mini")
    expect(page.locator("#model")).to_have_value("gpt-5-mini")
    run = model.script(look("cart.py"), answer("The cart forgets its discount."))
    page.get_by_label("Message").fill("Review the cart.")
    button(page, "Send").click()
    expect(page.locator("#turns")).to_contain_text("The cart forgets its discount.")
    assert {heard.headers["authorization"] for heard in probe.heard + run.heard} == {"Bearer sk-pasted-0123456789"}


def test_a_failed_check_names_the_fix_and_can_be_saved_on_purpose(newcomer, model):
    planter, page = newcomer
    model.script(failure(401, {"error": {"message": "Incorrect API key <img src=x>"}}))
    expect(page.locator("#provider-groq")).to_be_checked()
    expect(page.get_by_text("Set now: ")).to_contain_text("GROQ_API_KEY")
    page.get_by_label("Address").fill(model.url)
    button(page, "Check").click()
    expect(page.get_by_label("Model name")).to_be_focused()
    page.keyboard.type("tiny")
    page.keyboard.press("Enter")
    expect(page.locator(".report")).to_contain_text("Set GROQ_API_KEY to a valid key")
    expect(page.locator(".report")).to_contain_text("<img src=x>")
    assert serious_findings(page) == []
    button(page, "Save anyway").click()
    expect(page).to_have_url(f"{planter.url}/playground/?model=tiny")


def test_a_pasted_key_is_not_carried_to_another_provider(admin_page, planter, model):
    admin_page.goto(f"{planter.url}/admin/models/+new/")
    choose(admin_page, "deepseek", model.url)
    admin_page.get_by_label("Paste it").check()
    admin_page.get_by_label("API key").fill("sk-for-deepseek-alone")
    choose(admin_page, "openrouter", model.url)
    expect(admin_page.get_by_label("API key")).to_have_value("")


def test_a_local_server_offers_its_models_and_typing_a_name_fills_its_price(admin_page, planter, model):
    page = admin_page
    page.goto(f"{planter.url}/admin/models/+new/")
    with listing_server("Qwen/Qwen3-8B") as url:
        choose(page, "vllm", url)
        button(page, "List the server's models").click()
        button(page, "Qwen/Qwen3-8B").click()
    expect(page.get_by_label("Model name")).to_have_value("Qwen/Qwen3-8B")
    choose(page, "anthropic", model.url)
    expect(page.get_by_label("Output", exact=True)).to_have_value("")
    page.get_by_label("Model name").fill("claude-haiku-4-5")
    expect(page.get_by_label("Output", exact=True)).to_have_value(re.compile(r"^[1-9]"))


def test_a_slow_check_shows_progress_blocks_nothing_and_ends_when_its_reader_leaves(admin_page, planter, model):
    script = model.script(hang())
    admin_page.goto(f"{planter.url}/admin/models/")
    button(admin_page, "Check main").click()
    expect(admin_page.get_by_role("progressbar")).to_be_visible()
    wait_for(lambda: script.heard)
    assert serious_findings(admin_page) == []
    assert admin_page.request.get(f"{planter.url}/admin/models/main/").ok
    admin_page.expected.append("htmx:")
    admin_page.get_by_role("link", name="Edit main").click()
    wait_for(lambda: script.heard[0].hung_up_at)


def test_a_model_is_checked_edited_and_removed(admin_page, planter, model):
    page = admin_page
    model.script(sound)
    page.goto(f"{planter.url}/admin/models/")
    button(page, "Check main").click()
    expect(page.locator(".checks li")).to_have_count(6)
    assert serious_findings(page) == []
    page.get_by_role("link", name="Edit main").click()
    page.get_by_label("Deadline").fill("soon")
    button(page, "Save").click()
    expect(page.get_by_label("Deadline")).to_have_attribute("aria-invalid", "true")
    assert serious_findings(page) == []
    page.get_by_label("Deadline").fill("45 s")
    page.get_by_label("Address").fill(f"{model.origin}/moved")
    button(page, "Save").click()
    expect(page.locator(":focus")).to_contain_text("paste it again")
    page.keyboard.press("Tab")
    page.keyboard.type("sk-for-the-new-address")
    page.get_by_label("Open to visitors").check()
    button(page, "Save").click()
    expect(page.get_by_role("region", name="main")).to_contain_text("open to visitors")
    page.get_by_role("link", name="Remove main").click()
    assert serious_findings(page) == []
    button(page, "Remove").click()
    expect(page.get_by_text("No model is installed")).to_be_visible()
