"""Approving and continuing, as a person does them."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.model_server import Turn, answer, call, look
from tests.support.rig import PRICED, workflow_files
from tests.support.waiting import wait_for

PHONE = {"width": 390, "height": 760}


def card_of(page, text):
    return page.locator(".approval", has_text=text)


def test_a_card_comes_live_keeps_a_typed_note_and_tells_who_was_first(admin_page, tenant, model):
    page = admin_page
    script = model.script(look("a.txt", delay=1), look("b.txt"), look("c.txt"), look("d.txt"), answer())
    run = tenant.start(tenant.agent({"approve": ["read_file"]}), script)
    page.goto(run.page)
    first = card_of(page, "a.txt")
    expect(first).to_be_focused()
    first.get_by_role("textbox").fill("Not that one")
    expect(page.locator("#status .pill")).to_have_text("waiting")
    expect(page.locator("[data-meter=time]")).to_contain_text("stands still")
    assert page.locator("#meters").get_attribute("data-zero") == ""
    expect(first.get_by_role("textbox")).to_have_value("Not that one")
    page.keyboard.press("Enter")

    second = card_of(page, "b.txt")
    second.get_by_role("textbox").fill("Too slow")
    assert "Not that one" in script.results[0]
    address = second.locator("form").get_attribute("action")
    tenant.api.post(tenant.path + address.rstrip("/"), json={"allow": True}).raise_for_status()
    expect(second).to_contain_text(re.compile("Allowed by .*"))
    expect(second.get_by_role("textbox")).to_have_value("Too slow")
    token = page.locator("#again input").input_value()
    late = page.request.post(
        tenant.planter.url + address, form={"decision": "deny"}, headers={"X-CSRFToken": token, "HX-Request": "true"}
    )
    assert late.status == 409
    assert "was allowed already, by" in late.text()

    expect(card_of(page, "c.txt")).to_be_visible()
    card_of(page, "c.txt").get_by_role("button", name="Allow for this run").dblclick()
    expect(page.locator("#verdict")).to_contain_text("Answered.")
    assert [event["kind"] for event in run.events()].count("approval_decided") == 3


def test_a_long_wait_keeps_its_time_and_gives_the_axis_back(admin_page, tenant, model):
    page = admin_page
    run = tenant.start(tenant.agent({"approve": ["read_file"]}), model.script(look(), answer()))
    page.goto(run.page)
    expect(page.locator("#axis")).to_have_text("10 s")
    page.get_by_role("button", name="Allow", exact=True).click()
    expect(page.locator("#verdict")).to_contain_text("Answered.")
    for _ in "live", "reloaded":
        wait = page.locator(".row.approval_requested")
        expect(wait).to_have_attribute("data-took", "1000")
        expect(wait.locator(".took")).to_have_text(re.compile(r"^([5-9]|\d\d)[.\d]*\ss$"))
        expect(page.locator("#axis")).to_have_text(re.compile("^[235] s$"))
        page.reload()


def test_deciding_one_card_moves_no_other(admin_page, tenant):
    page = admin_page
    source = "async def run(input):\n    return await pmap(read_file, ['a.txt', 'b.txt'])"
    bundle = tenant.install(workflow_files(source, workflow={"tools": ["read_file"]}))
    run = tenant.start(bundle, approve=["read_file"])
    wait_for(lambda: run.now()["status"] == "waiting")
    page.goto(run.page)
    upper, lower = page.locator(".approval").all()
    place = lower.bounding_box()
    upper.press("Tab")
    page.keyboard.press("Tab")
    expect(upper.get_by_role("button", name="Allow", exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    expect(upper).to_contain_text("Allowed by admin.")
    expect(page.locator(".row.tool_call:not(.pending)")).to_have_count(1)
    assert lower.bounding_box() == place
    run.kill()
    expect(page.locator(".row", has_text="Never decided")).to_have_count(1)
    expect(page.locator(".approval")).to_have_count(0)


def test_a_write_shows_its_diff_first_and_the_session_its_changes(start_planter, open_page, model):
    planter = start_planter(PLNT_READ_ONLY="0")
    planter.configure()
    tenant, page = planter.tenant(), open_page(planter.sign_in_link(), viewport=PHONE)
    write = call("write_file", {"path": "new.txt", "content": "fresh\u202e\n"})
    bundle = tenant.agent({"tools": ["write_file"], "approve": ["write_file"]}, limits={"normal_event_count": 12})
    more = [call("write_file", {"path": f"{n}.txt", "content": "x\n"}) for n in range(4)]
    run = tenant.start(bundle, model.script(write, *more, answer()))
    page.goto(run.page)
    expect(page.locator(".approval .diff .added").last).to_have_text("+fresh<U+202E>")
    page.get_by_text("Changed files").click()
    expect(page.locator("#changes")).to_contain_text("changed no file")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.get_by_role("button", name="Allow for this run").click()
    expect(page.locator("#changes .changed li")).to_have_count(5)
    expect(page.locator("#rows .row.tool_call")).to_have_count(5)  # The trace had room for fewer.
    page.locator("#rows .row.tool_call").last.click()
    expect(page.locator("#inspector pre").first).to_have_class("diff")


@pytest.mark.parametrize(("drill", "button"), [("ask", "Allow"), ("outage", "Continue")])
def test_a_visitor_sees_both_halves_with_no_model(planter, open_page, drill, button):
    page = open_page(f"{planter.url}/playground/", viewport=PHONE)
    page.locator(f"button[name=drill][value={drill}]").click()
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.locator("#verdict")).to_contain_text("Answered.")


def test_raising_what_binds_continues_the_job_with_its_earlier_part_folded(admin_page, tenant, model):
    page = admin_page
    tenant.planter.configure({"llm_cost_microusd": 1_000_000}, **PRICED)
    turns = [Turn(calls=look(f"{name}.txt").calls, usage=(1000, 100)) for name in "abc"]
    script = model.script(*turns, answer(usage=(1000, 100)))
    run = tenant.start(tenant.agent({"max_steps": 2, "wrap_up": False}), script)
    run.ended()
    page.goto(run.page)
    expect(page.locator("#offer")).to_contain_text("keeps the 2 model calls and 2 tool calls")
    expect(page.locator("#offer")).to_contain_text("up to $1.00 more")
    page.get_by_role("link", name="Raise runtime.max_steps and continue").click()
    expect(page.locator("#changes tbody tr")).to_have_text(re.compile(r"runtime.max_steps\s*2\s*4"))
    page.get_by_role("button", name="Save and continue").dblclick()
    expect(page.locator("#verdict")).to_contain_text("Answered.")
    assert len(script.heard) == 4
    expect(page.locator("[data-meter=steps]")).to_contain_text("2 of 4")
    expect(page.locator("[data-meter=cost] b")).to_have_text("$0.006")
    expect(page.locator("#job b")).to_have_text("$0.012")
    page.locator(".part summary").click()
    page.locator(".part .row", has_text="read_file a.txt").click()
    expect(page.locator("#inspector")).to_contain_text("This is file a.")
