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

    def note_body(sent):
        if sent.resource_type == "xhr":
            bodies.append(sent.response().text())

    page.on("requestfinished", note_body)
    assert serious_findings(page) == []
    choose(page, "openai", model.url)
    page.get_by_label("API key").fill("sk-pasted-0123456789")
    button(page, "gpt-6-luna").click()
    expect(page.get_by_label("Input", exact=True)).not_to_have_value("")
    page.get_by_label("Model name").press("Enter")
    expect(page.get_by_text("openai:gpt-6-luna works.")).to_be_visible()
    assert serious_findings(page) == []
    assert bodies and not any("sk-pasted" in body for body in [*bodies, page.content()])
    page.remove_listener("requestfinished", note_body)

    button(page, "Save and open the playground").click()
    expect(page).to_have_url(f"{planter.url}/playground/?model=gpt-6-luna")
    expect(page.get_by_text("Each run has a cost ceiling of $2.00.")).to_be_visible()
    expect(page.locator("#model")).to_have_value("gpt-6-luna")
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
    expect(page.get_by_text("Runs have no cost ceiling, and can have none while tiny has no prices.")).to_be_visible()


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


def test_typed_work_outlasts_a_look_at_another_provider(admin_page, planter, model):
    page = admin_page
    page.goto(f"{planter.url}/admin/models/+new/")
    choose(page, "deepseek", model.url)
    page.get_by_label("Paste it").check()
    typed = {"API key": "sk-for-deepseek-alone", "Model name": "mine", "Input": "1.5", "Deadline": "45 s"}
    for label, text in typed.items():
        page.get_by_label(label, exact=True).fill(text)
    page.locator("#provider-groq").check()
    expect(page.get_by_label("Address")).to_have_value("")
    expect(page.get_by_label("Model name")).to_have_value("mine")
    page.locator("#provider-deepseek").check()
    for label, text in (typed | {"Address": model.url}).items():
        expect(page.get_by_label(label, exact=True)).to_have_value(text)
    page.locator("#provider-vllm").check()
    expect(page.locator("#key-of-vllm")).to_be_attached()
    page.reload()
    expect(page.locator("#key-of-vllm")).to_be_attached()
    for label, text in {"Model name": "mine", "Address": model.url, "Deadline": "45 s"}.items():
        expect(page.get_by_label(label, exact=True)).to_have_value(text)


def test_a_passed_check_is_taken_back_when_the_key_changes_and_a_double_save_saves_once(admin_page, planter, model):
    page = admin_page
    model.script(sound)
    page.goto(f"{planter.url}/admin/models/main/")
    button(page, "Check").click()
    expect(page.get_by_text("works.")).to_be_visible()
    page.get_by_label("API key").fill("sk-another-key")
    expect(page.get_by_text("works.")).to_have_count(0)
    expect(page.get_by_text("changed since the check")).to_be_visible()
    button(page, "Save").dblclick()
    expect(page.get_by_text("Saved main")).to_have_count(1)
    assert "Not saved yet" not in page.content()


def test_a_key_pasted_as_a_variable_is_gone_from_the_page_and_the_tab(admin_page, planter):
    page, stray = admin_page, "gsk_" + "Qm7xT2" * 8
    page.goto(f"{planter.url}/admin/models/main/")
    page.get_by_label("A variable", exact=True).check()
    page.get_by_label("Variable in Planter's environment").fill(stray)
    page.get_by_label("Model name").fill(stray)
    button(page, "Save").click()
    expect(page.get_by_text("That looked like the key itself")).to_be_visible()
    expect(page.get_by_label("Variable in Planter's environment")).to_have_value("[hidden]")
    wait_for(lambda: stray not in page.evaluate("JSON.stringify(sessionStorage)") + page.content())
