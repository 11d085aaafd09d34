import re

from playwright.sync_api import expect

from tests.support.axe import serious_findings
from tests.support.model_server import answer, hang
from tests.support.pages import Person
from tests.support.planter import unique
from tests.support.rig import PRICED, agent_files


def variant(page, letter):
    return page.get_by_label(f"Variant {letter}", exact=True)


def test_a_newcomer_compares_two_drills_on_a_phone_in_the_dark(planter, admin_page):
    page = admin_page
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{planter.url}/compare/")
    page.get_by_role("button", name="Compare two drills").press("Enter")
    expect(variant(page, "B")).to_contain_text("Worse than A", timeout=60_000)
    expect(page.locator("#grid tbody tr").first).to_contain_text("▼ worse")
    expect(page.get_by_role("img", name="B: 0 of 8 passed")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert serious_findings(page) == []
    page.locator("#grid td a").first.press("Enter")
    expect(page).to_have_url(re.compile("/runs/"))


def test_one_message_goes_to_two_prompts_and_the_better_is_promoted(planter, model, admin_page):
    planter.configure(**PRICED)
    page, tenant = admin_page, planter.tenant()
    name = tenant.install(agent_files())
    script = model.script(lambda body: answer("It is 499." if "exact" in str(body["messages"][0]) else "It is five."))
    page.goto(f"{planter.url}/compare/new/?tenant={tenant.id}&variant={name}")
    page.get_by_label("Message", exact=True).fill(script.cue)
    page.get_by_label("Cost cap").fill("0.75")
    expect(page.locator("#size")).to_contain_text(re.compile(r"2 runs\.\s+They can cost \$0\.75 at most"))
    variant(page, "B").get_by_text("Try another prompt").click()
    variant(page, "B").get_by_role("button", name="Start from its prompt").click()
    expect(page.get_by_label("Prompt of B")).to_have_value("You review code.")
    page.get_by_label("Prompt of B").fill("Be exact.")
    page.get_by_role("button", name="Start", exact=True).dblclick()
    expect(page.locator("#difference pre ins")).to_have_text("499")
    expect(variant(page, "A")).to_contain_text("It is five.")
    page.get_by_text("How the prompt of B differs").click()
    expect(page.locator(".prompt-change pre ins")).to_have_text("Be exact")
    page.get_by_role("button", name="Promote B").click()
    expect(page.get_by_role("status").first).to_contain_text("is pinned")
    assert len(script.heard) == 2 and tenant.start(name, script).ended()["answer"] == "It is 499."
    page.get_by_role("button", name="Roll back").press("Enter")
    expect(page.get_by_role("status").first).to_contain_text("Rolled back")

    script.turns = (hang(),)
    page.get_by_role("link", name="Compare again").click()
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator(".side-by-side [data-meter=cost]", has_text="reserved")).to_have_count(2)
    page.get_by_role("button", name="Kill all").click()
    expect(page.locator(".side-by-side .pill", has_text="killed")).to_have_count(2)


def test_the_playground_s_picks_come_along_and_none_is_swapped_for_another(planter, admin_page, tmp_path):
    page, name = admin_page, unique("folder")
    Person(planter, planter.sign_in_link()).submit("/playground/workspaces/", do="add", name=name, location=tmp_path)
    page.goto(f"{planter.url}/playground/?workspace={name}")
    page.get_by_role("main").get_by_role("link", name="Compare", exact=True).click()
    expect(page.get_by_label("Workspace").locator(":checked")).to_have_text(name)

    page.goto(f"{planter.url}/compare/new/?workspace=gone&model=retired&message=Hello")
    expect(page.get_by_label("Workspace").locator(":checked")).to_have_text("gone (not available)")
    expect(variant(page, "A").get_by_label("Model")).to_have_value("retired")
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.get_by_role("alert").first).to_contain_text("No workspace is called gone")
    expect(page.get_by_label("Workspace")).to_have_value("gone")


def test_a_run_is_saved_as_a_task_and_a_set_goes_out_and_in(planter, tenant, model, admin_page, tmp_path):
    page, script = admin_page, model.script(answer("It is 499."))
    run = tenant.start(tenant.agent(), f"=SUM(A1) <b>bold</b> {script.cue}")
    run.ended()
    page.goto(run.page)
    page.get_by_role("link", name="Save as task").click()
    page.get_by_label("Kind of check 1").select_option("matches")
    page.get_by_label("Value of check 1").fill("(499")
    page.get_by_role("button", name="Save task").click()
    expect(page.get_by_role("alert").first).to_contain_text("not a valid pattern")
    page.get_by_label("Value of check 1").fill("499")
    page.get_by_role("button", name="Save task").click()
    listed = page.get_by_label("Tasks", exact=True)
    expect(listed).to_contain_text(re.compile(r"<b>bold</b>.*work.*matches 499", re.DOTALL))
    saved = listed.inner_text()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    download.value.save_as(tmp_path / "tasks.csv")
    page.get_by_role("link", name="Import a file").click()
    page.get_by_label("File").set_input_files(tmp_path / "tasks.csv")
    page.get_by_label("Set", exact=True).fill("copy")
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("heading", name="copy")).to_be_visible()
    assert listed.inner_text() == saved


def test_an_edit_is_kept_as_a_candidate_and_an_install_is_pinned_to_it(planter, tenant, admin_page):
    page, name = admin_page, tenant.agent()
    page.goto(f"{planter.url}/bundles/{name}/edit/")
    page.get_by_label("prompt.md").fill("Be exact.")
    page.get_by_role("button", name="Compare first").click()
    candidate = variant(page, "B").get_by_label("Bundle").input_value().partition("@")[2]
    current = next(each["digest"] for each in tenant.api.get("/bundles").json()["bundles"] if each["name"] == name)
    assert candidate not in ("", current)
    page.goto(f"{planter.url}/bundles/{name}/install/?tenant={tenant.id}")
    page.get_by_label("Version").select_option(candidate)
    page.get_by_role("button", name="Set the version").click()
    expect(page.locator(".tag", has_text="pinned")).to_be_visible()
    page.get_by_role("link", name="Settings of").click()
    page.get_by_role("button", name="Save settings").click()
    expect(page.get_by_role("status").first).to_contain_text(f"pinned to version {candidate[:8]}")
