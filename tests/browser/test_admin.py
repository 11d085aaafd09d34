import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_findings
from tests.support.model_server import answer, hang

PAGES = [
    *("", "ceilings/", "ceilings/document/", "runs/hostpolicy/1/change/", "runs/controls/", "runs/run/"),
    *("runs/run/{run}/change/", "auth/user/add/"),
]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 390)])
def test_the_pages_are_accessible_and_fit_the_screen(planter, tenant, model, admin_page, scheme, width):
    run = tenant.start(tenant.agent(), model.script(answer()))
    run.ended()
    admin_page.emulate_media(color_scheme=scheme)
    admin_page.set_viewport_size({"width": width, "height": 800})
    for path in PAGES:
        assert admin_page.goto(f"{planter.url}/admin/{path.format(run=run.id)}").ok
        assert serious_findings(admin_page) == [], path
        assert admin_page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_a_run_is_killed_from_the_list(planter, tenant, model, admin_page):
    run = tenant.start(tenant.agent(), model.script(hang()))
    admin_page.goto(f"{planter.url}/admin/runs/run/?state=live")
    admin_page.locator(f"[value='{run.id}']").check()
    admin_page.get_by_label("Action:").select_option("kill")
    admin_page.get_by_role("button", name="Run", exact=True).click()
    expect(admin_page.get_by_text("Killed 1 run.")).to_be_visible()
    assert run.ended()["error"]["message"] == "Killed by admin."
