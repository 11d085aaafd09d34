import re

from playwright.sync_api import expect

from tests.support.model_server import answer, call, hang, look

PHONE = {"viewport": {"width": 390, "height": 700}, "is_mobile": True, "has_touch": True}


def open_list(page, tenant):
    page.goto(f"{tenant.planter.url}/runs/?tenant={tenant.id}")
    return page.locator(".runs .pill")


def test_the_list_updates_by_itself_and_kills_several(admin_page, tenant, model):
    page, bundle = admin_page, tenant.agent()
    pills = open_list(page, tenant)
    expect(page.get_by_text("No run matches")).to_be_visible()
    live = [tenant.start(bundle, model.script(hang())) for _ in range(2)]
    tenant.start(bundle, model.script(answer())).ended()
    expect(pills).to_have_text(["running", "running", "answered"])
    expect(page.locator(".runs tbody tr").first).to_contain_text("waiting for the model")
    for run in live:
        page.locator(f"#tick-{run.id}").check()
    page.get_by_role("button", name="Kill 2 selected").click()
    expect(page.locator("#notice")).to_contain_text("Killed 2 runs")
    expect(pills).to_have_text(["answered", "killed", "killed"])


def test_rows_stay_still_under_the_pointer_and_a_kill_names_its_run(admin_page, tenant, model):
    page, bundle = admin_page, tenant.agent()
    spared, meant = (tenant.start(bundle, model.script(hang())) for _ in range(2))
    pills = open_list(page, tenant)
    page.locator(f"#kill-{meant.id}").hover()
    newcomer = tenant.start(bundle, model.script(hang()))
    expect(page.get_by_text("1 more when you move away")).to_be_visible()
    page.mouse.down(), page.mouse.up()
    expect(page.locator("#notice")).to_have_text(f"Killed 1 run: {bundle} {meant.id[-8:]} of {tenant.id}.")
    expect(pills).to_have_text(["killed", "running"])
    page.mouse.down(), page.mouse.up()
    page.mouse.move(0, 0)
    expect(pills).to_have_text(["running", "running", "killed"])
    assert spared.kill() and newcomer.kill()


def test_pause_keeps_the_filters_and_a_double_click_does_not_resume(admin_page, tenant):
    page = admin_page
    open_list(page, tenant)
    page.get_by_role("button", name="Pause new runs").dblclick(delay=120)
    expect(page.get_by_text("New runs are paused for everyone. Live ones go on.")).to_be_visible()
    page.get_by_role("button", name="Resume new runs").click()
    expect(page.get_by_text("allowed again")).to_be_visible()
    assert page.url.endswith(f"/runs/?tenant={tenant.id}")


def test_a_stalled_connection_is_shown_as_such(admin_page, tenant):
    page, unanswered = admin_page, []
    page.clock.install()
    open_list(page, tenant)
    page.route("**/runs/?*", lambda route: unanswered.append(route))
    with page.expect_request("**/runs/?*"):
        pass
    page.clock.fast_forward(8000)
    expect(page.get_by_text("Planter is not answering.")).to_be_visible()
    page.unroute("**/runs/?*")
    expect(page.get_by_text("Planter is not answering.")).to_be_hidden()


def test_a_phone_shows_cost_tenant_and_cause_and_asks_before_a_kill(open_page, admin_cookies, tenant, model):
    page, bundle = open_page(f"{tenant.planter.url}/sign-in/", **PHONE), tenant.agent()
    page.context.add_cookies(admin_cookies)
    tenant.start(bundle, model.script(look())).ended()
    live = tenant.start(bundle, model.script(hang()))
    open_list(page, tenant)
    for text in "Loop detector", "unpriced", tenant.id:
        expect(page.locator(".runs tbody tr").last.get_by_text(text, exact=True)).to_be_in_viewport(ratio=1)
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    page.locator(f"#kill-{live.id}").tap()
    expect(page.locator("#notice")).to_contain_text("Killed 1 run")
    assert asked == [f"Kill {bundle} {live.id[-8:]} of {tenant.id}?"]


def test_a_run_that_waits_for_approval_stands_out(admin_page, tenant, model):
    run = tenant.start(tenant.agent({"approve": ["read_file"]}), model.script(call("read_file", {"path": "a.txt"})))
    expect(open_list(admin_page, tenant)).to_have_text(["waiting"])
    expect(admin_page.get_by_role("link", name="Waits for approval")).to_be_visible()
    admin_page.get_by_role("link", name="Overview").click()
    expect(admin_page.get_by_text("Waiting for approval:")).to_be_visible()
    expect(admin_page).to_have_title(re.compile(r"^\(\d+\) Overview"))
    assert run.kill()


def test_the_tab_s_title_counts_the_runs_that_wait(admin_page, planter):
    admin_page.clock.install()
    admin_page.route("**/runs/waiting/", lambda route: route.fulfill(json={"waiting": 2}))
    admin_page.goto(f"{planter.url}/bundles/")
    admin_page.clock.fast_forward(5000)
    expect(admin_page).to_have_title("(2) Bundles · Planter")
    expect(admin_page.get_by_role("link", name="2 waiting")).to_be_visible()
