"""What holds for every form: it acts once, undoes nobody's change, loses no typing, and its refusal is in sight."""

import pytest
from playwright.sync_api import expect

from tests.support.model_server import hang
from tests.support.planter import unique

PASSWORD = "a long and private phrase"


@pytest.fixture
def tenant_page(admin_page, tenant):
    admin_page.goto(f"{tenant.planter.url}/tenants/{tenant.id}/")
    return admin_page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_double_click_or_a_reload_issues_one_key(tenant_page):
    page = tenant_page
    button(page, "Issue key").dblclick()
    expect(page.locator("#secret")).to_contain_text("plnt_")
    page.reload()
    expect(page.locator("#secret")).to_have_count(0)
    expect(page.get_by_role("button", name="Revoke")).to_have_count(2)  # With the tenant's first.


def test_a_button_that_takes_another_s_place_is_not_pressed(admin_page, tenant, model):
    page, run = admin_page, tenant.start(tenant.agent(), model.script(hang()))
    page.goto(run.page)
    button(page, "Kill run").hover()
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)  # So that no time passes between the two.
    run.kill()
    expect(button(page, "Kill run")).to_have_count(0)
    page.mouse.down(), page.mouse.up()
    expect(page.locator("#actions [aria-disabled=true]")).to_have_count(1)
    assert page.url == run.page and len(tenant.api.get(f"{tenant.path}/runs").json()["runs"]) == 1


def test_a_stale_form_warns_and_then_saves_both_changes(tenant_page, tenant):
    page = tenant_page
    page.get_by_label("Monthly budget").fill("50")
    tenant.planter.admin.patch(tenant.path, json={"daily_microusd": 2_000_000}).raise_for_status()
    button(page, "Save budgets").click()
    expect(page.locator("#meanwhile")).to_contain_text("Daily budget: not set → $2.00 kept")
    button(page, "Save budgets").click()
    expect(page.get_by_text("The budgets are saved.")).to_be_visible()
    stored = tenant.api.get(tenant.path).json()
    assert (stored["daily_microusd"], stored["monthly_microusd"]) == (2_000_000, 50_000_000)


def test_a_draft_that_comes_back_is_still_known_to_be_stale(tenant_page, tenant):
    page = tenant_page
    page.get_by_label("Daily budget").fill("9")
    tenant.planter.admin.patch(
        tenant.path, json={"daily_microusd": 2_000_000, "monthly_microusd": 0}
    ).raise_for_status()
    page.reload()
    expect(page.get_by_label("Daily budget")).to_have_value("9")
    button(page, "Save budgets").click()
    expect(page.locator("#meanwhile .tag")).to_have_text(["your save replaces this", "kept"])


def test_typing_outlives_back_and_another_form_but_not_its_own_save(admin_page, planter, tenant):
    page = admin_page
    page.goto(f"{planter.url}/admin/ceilings/")
    page.get_by_label("run_duration_ms", exact=True).fill("47 min")
    button(page, "Preview changes").click()
    expect(page.get_by_text("not saved yet")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("run_duration_ms", exact=True)).to_have_value("47 min")
    button(page, "Discard it").click()
    expect(page.get_by_label("run_duration_ms", exact=True)).to_have_value("")
    page.goto(f"{planter.url}/tenants/{tenant.id}/")
    page.get_by_label("Folder on the server").fill("/half/typed")
    page.get_by_label("Name of the new key").fill("deploys")
    button(page, "Issue key").click()
    expect(page.locator("#secret")).to_be_visible()
    expect(page.get_by_label("Folder on the server")).to_have_value("/half/typed")
    expect(page.get_by_label("Name of the new key")).to_have_value("")


def test_a_bundle_outlives_the_end_of_a_sign_in_and_a_network_cut(admin_page, admin_cookies, tenant):
    page, name = admin_page, tenant.agent()
    page.expected.append("ERR_")
    page.goto(editor := f"{tenant.planter.url}/bundles/{name}/edit/")
    page.context.clear_cookies(name="planter_session")
    page.get_by_label("prompt.md").fill("An hour's work.")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.context.add_cookies(admin_cookies)
    page.goto(editor)
    expect(page.get_by_label("prompt.md")).to_have_value("An hour's work.")
    page.route(editor, lambda route: route.abort())
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("chrome-error://*/")
    page.unroute(editor)
    page.goto(editor)
    expect(page.get_by_label("prompt.md")).to_have_value("An hour's work.")
    page.get_by_role("button", name="Save").dblclick()
    expect(page.get_by_text(f"Saved {name}.")).to_be_visible()


def test_a_new_member_sets_a_password_and_can_come_back(tenant_page, open_page):
    name = unique("ada")
    tenant_page.get_by_label("User name").fill(name)
    button(tenant_page, "Add member").dblclick()
    member = open_page(tenant_page.locator("#secret").inner_text())
    for field in member.locator("[type=password]").all():
        field.fill(PASSWORD)
    button(member, "Save password").click()
    button(member, "Sign out").click()
    member.get_by_label("Username").fill(name)
    member.get_by_label("Password").fill(PASSWORD)
    button(member, "Sign in").click()
    expect(member.get_by_role("heading", name="Overview")).to_be_visible()


def test_a_refusal_is_in_sight_on_a_phone(tenant_page):
    page = tenant_page
    page.set_viewport_size({"width": 390, "height": 600})
    page.get_by_label("User name").fill("not a name")
    button(page, "Add member").click()
    expect(page.get_by_text("Enter a valid username")).to_be_in_viewport(ratio=1)


def test_a_folder_is_picked_with_all_its_litter_and_the_bundle_deleted(admin_page, planter, tmp_path):
    page, folder = admin_page, tmp_path / unique("picked")
    files = {"Skill.toml": '[workflow]\nentry = "src/flow.py"', "src/flow.py": "async def run(input):\n    return 1\n"}
    for name, text in (files | {f".git/objects/{n}.txt": "x" for n in range(120)}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    page.goto(f"{planter.url}/bundles/")
    page.get_by_label("Its folder").set_input_files(folder)
    button(page, "Upload").click()
    expect(page.locator("h2 code")).to_have_text(["skill.toml", "src/flow.py"])
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Delete this bundle").click()
    expect(page.get_by_text(f"The bundle {folder.name} is deleted.")).to_be_visible()
