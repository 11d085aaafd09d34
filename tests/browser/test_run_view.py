import re

from playwright.sync_api import expect

from tests.support.model_server import Turn, answer, call, hang, look
from tests.support.rig import PRICED, workflow_files
from tests.support.waiting import wait_for

HOSTILE = '<img src=x onerror="document.title=1"><b id=owned hx-get="/audit/" hx-trigger=load>{{7}}<i>'
KEEP_SOCKETS = """window.sockets = [];
window.WebSocket = class extends WebSocket { constructor(...args) { super(...args); sockets.push(this); } };"""


def many_reads(count, **more):
    return [call("read_file", {"path": "a.txt", "start": 1, "end": n + 1}, **more) for n in range(count)]


def rows_of(page):
    return page.locator(".row").evaluate_all("rows => rows.map(row => row.id + ' ' + row.textContent)")


def test_after_dropped_sockets_the_timeline_has_no_gap_or_repeat(admin_page, tenant, model):
    page = admin_page
    page.add_init_script(KEEP_SOCKETS)
    run = tenant.start(tenant.agent({"max_steps": 60}), model.script(*many_reads(40, delay=0.12), hang()))
    page.goto(run.page)
    for opened in 1, 2:
        wait_for(lambda: page.evaluate("sockets.filter(socket => socket.readyState == 1).length"))
        page.wait_for_timeout(300)
        page.evaluate("sockets.at(-1).close(4000)")
        wait_for(lambda opened=opened: page.evaluate("sockets.length") > opened)
    expect(page.locator(".row.tool_call")).to_have_count(40)
    run.kill()
    expect(page.locator("#status .pill")).to_have_text("killed")
    live = rows_of(page)
    page.reload()
    assert live == rows_of(page)


def test_a_live_call_shows_its_reservation_and_then_its_receipt(admin_page, tenant, model):
    page = admin_page
    tenant.planter.configure({"llm_cost_microusd": 100_000}, **PRICED)
    run = tenant.start(tenant.agent(), model.script(look(usage=(1000, 100)), hang()))
    page.goto(run.page)
    cost = page.locator("[data-meter=cost]")
    expect(cost).to_contain_text(re.compile(r"reserved\s+\$0\.003 of \$0\.10"))
    expect(cost.locator(".held")).to_have_count(1)
    page.locator(".row.model_call").first.click()
    expect(page.locator("#inspector .receipt tr", has_text="Charged")).to_contain_text("$0.003")
    page.get_by_role("button", name="Kill run").click()
    expect(cost).to_contain_text("upper bound")
    expect(page.locator("#verdict")).to_contain_text("Killed by admin.")
    page.get_by_text("Where the money went").click()
    expect(page.locator("details[open] tr", has_text="read_file a.txt")).to_contain_text("1×")


def test_the_verdict_leads_to_the_step_and_to_the_setting(admin_page, tenant, model):
    page, bundle = admin_page, tenant.agent({"require_tool": "read_file"})
    run = tenant.start(bundle, model.script(answer("One."), answer("Two.")))
    run.ended()
    page.goto(run.page)
    page.get_by_role("link", name="See the step").click()
    expect(page.locator("#inspector .withheld")).to_have_text("Two.")
    page.goto(page.url)  # Its permalink.
    expect(page.locator(".row.selected")).to_contain_text("answer refused")
    page.get_by_role("link", name="Change runtime.require_tool").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Edit {bundle}")


def test_search_covers_what_the_rows_do_not_show_and_the_keyboard_moves_through_them(admin_page, tenant, model):
    page = admin_page
    run = tenant.start(tenant.agent(), model.script(look("a.txt"), look("b.txt"), look("c.txt"), answer()))
    run.ended()
    page.goto(run.page)
    page.keyboard.press("/")
    page.keyboard.type("THIS IS FILE B")
    expect(page.locator(".row:visible")).to_have_text([re.compile("read_file b.txt")])
    page.get_by_label("Search every step").blur()
    page.keyboard.press("j")
    expect(page.locator("#inspector")).to_contain_text("This is file b.")
    page.keyboard.press("Escape")
    expect(page.locator("#inspector")).to_be_hidden()


def test_following_pauses_when_the_reader_scrolls_up(admin_page, tenant, model):
    page, bundle = admin_page, tenant.agent({"max_steps": 120}, limits={"normal_event_count": 1000})
    reads = many_reads(100)
    run = tenant.start(
        bundle, model.script(*reads[:30], *(Turn(calls=read.calls, delay=0.3) for read in reads[30:]), hang())
    )
    page.goto(run.page)
    scrolled = "document.getElementById('scroller').scrollTop"
    wait_for(lambda: page.evaluate(scrolled) > 300)
    page.evaluate(f"{scrolled} = 0")
    expect(page.locator("#follow")).to_be_visible()
    rows = page.locator(".row").count()
    wait_for(lambda: page.locator(".row").count() > rows + 2)
    assert page.evaluate(scrolled) == 0
    page.locator("#follow").click()
    wait_for(lambda: page.evaluate(scrolled) > 300)
    run.kill()


def test_a_program_is_highlighted_with_its_calls_beneath_it(admin_page, tenant):
    source = "async def run(input):\n    return await evaluate(\"for name in 'ab':\\n    read_file(name + '.txt')\")"
    run = tenant.start(tenant.install(workflow_files(source, runtime={"tools": ["read_file"]})))
    run.ended()
    admin_page.goto(run.page)
    expect(admin_page.locator(".row.evaluation .program .py-k")).to_have_text("for")
    expect(admin_page.locator(".row.evaluation ~ .row.nested")).to_have_text([re.compile("a.txt"), re.compile("b.txt")])
    admin_page.locator(".row.evaluation").click()
    expect(admin_page.locator("#inspector")).to_contain_text("in the mission default")


def test_hostile_text_is_text_on_every_page(admin_page, tenant, model):
    page, name = admin_page, HOSTILE.replace("/", "") + ".txt"
    (tenant.workspace / name).write_text(HOSTILE)
    fetching = f"![leak]({model.origin}/pixel) [go](javascript:alert(1))"
    markdown = "\n\n".join([HOSTILE, fetching, "| a |\n|--:|\n| b |", '```"><b id=owned>\nx\n```'])
    bundle = tenant.agent(
        {"require_tool": "read_file"}, meta={"description": HOSTILE, "examples": [HOSTILE]}, prompt=HOSTILE
    )
    script = model.script(answer(HOSTILE, delay=1), look(name), call(HOSTILE, {HOSTILE: HOSTILE}), answer(markdown))
    run = tenant.start(bundle, f"{HOSTILE} {script.cue}")

    def assert_inert():
        expect(page.locator("body")).to_contain_text("<b id=owned")
        assert page.locator("#owned, main img, main [href^='javascript']").count() == 0

    page.goto(run.page)
    expect(page.locator("#outcome table")).to_be_visible()
    for row in page.locator(".row").all():
        row.click()
        expect(page.locator("#inspector .step")).to_have_attribute("data-seq", row.get_attribute("data-seq"))
        assert_inert()
    page.get_by_text("Where the money went").click()
    expect(page.locator(".side > details[open]")).to_contain_text("<b id=owned")
    assert_inert()
    picks = f"tenant={tenant.id}&bundle={bundle}&workspace=work"
    for path in (
        f"/runs/?tenant={tenant.id}",
        f"/bundles/{bundle}/",
        "/bundles/",
        f"/playground/?{picks}",
    ):
        page.goto(tenant.planter.url + path)
        assert_inert()
    page.locator(".files button", has_text="onerror").click()
    expect(page.get_by_role("dialog").locator("pre")).to_have_text(HOSTILE)
    assert_inert()


def test_a_full_trace_shows_every_call_and_the_total_live_and_reloaded(admin_page, tenant, model):
    page = admin_page
    tenant.planter.configure(**PRICED)
    bundle = tenant.agent({"max_steps": 30}, limits={"normal_event_count": 12})
    run = tenant.start(bundle, model.script(*many_reads(10, delay=0.2, usage=(1000, 100)), hang()))
    page.goto(run.page)
    expect(page.locator(".row.model_call")).to_have_count(11)
    expect(page.locator(".row.model_call .cost").nth(9)).to_have_text("$0.03")
    page.locator(".row.model_call").last.click()
    expect(page.locator("#inspector")).to_contain_text("In flight")
    page.get_by_text("What the model was sent").click()
    expect(page.locator(".sent h3", has_text="result of read_file")).to_have_count(10)

    page.get_by_role("button", name="Kill run").dblclick(delay=150)
    expect(page.get_by_role("button", name="Run again")).to_be_visible()
    expect(page.locator("#inspector")).to_contain_text("An upper bound")
    expect(page.locator(".row.model_call .cost").last).to_have_text(page.locator("[data-meter=cost] b").inner_text())
    live = rows_of(page)
    page.reload()
    assert live == rows_of(page)
    assert len(tenant.api.get(f"{tenant.path}/runs").json()["runs"]) == 1


def test_a_silent_connection_is_told_and_replaced(admin_page, tenant, model):
    page = admin_page
    page.add_init_script(KEEP_SOCKETS)
    run = tenant.start(tenant.agent(), model.script(hang()))
    page.goto(run.page)
    wait_for(lambda: page.evaluate("sockets[0]?.readyState == 1"))
    page.evaluate(
        """document.addEventListener("planter:stalled", () => (window.told = true));
        document.getElementById("timeline").dataset.expectsNews = 0.01"""
    )
    wait_for(lambda: page.evaluate("window.told && sockets.length > 1"))
    page.evaluate("document.getElementById('timeline').dataset.expectsNews = 60")
    run.kill()
    expect(page.locator("#status .pill")).to_have_text("killed")
    expect(page.locator("#stalled")).to_be_hidden()
