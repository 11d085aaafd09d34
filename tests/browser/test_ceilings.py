import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_findings
from tests.support.model_server import answer, look

CALLS = "mission_capability_calls"


@pytest.fixture
def editor(planter, admin_page):
    admin_page.goto(f"{planter.url}/admin/ceilings/")
    return admin_page


def field(page, name):
    return page.get_by_label(name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def limits(planter):
    return planter.admin.get("/host").json()["limits"]


def test_a_lowered_ceiling_is_previewed_stops_the_next_run_and_is_reverted(planter, tenant, model, editor):
    bundle = tenant.agent()

    def read_three_files():
        return tenant.start(bundle, model.script(look("a.txt"), look("b.txt"), look("c.txt"), answer()))

    earlier = read_three_files()
    assert earlier.ended()["outcome"] == "ok"
    field(editor, CALLS).fill("2")
    expect(editor.locator(f"#{CALLS}")).to_contain_text("1,024, refused")
    press(editor, "Preview changes")
    expect(editor.locator("#bundles")).to_contain_text("repo-analyst would be refused")
    stopped = editor.locator(".fate", has_text="would have been stopped")
    expect(stopped.locator(".hit", has=editor.locator(f"[href*='{earlier.id}']"))).to_contain_text("reached 3")
    assert limits(planter) == {}
    assert serious_findings(editor) == []
    editor.get_by_label("Note").fill("Fewer calls")
    press(editor, "Save")
    expect(editor.locator("#history")).to_contain_text("Fewer calls")

    later = read_three_files()
    assert later.ended()["error"]["limit"] == CALLS
    editor.goto(later.page)
    editor.get_by_role("link", name="Change the ceiling").click()
    expect(editor.locator(".limit:target input")).to_be_focused()
    expect(editor.locator(".limit:target input")).to_have_value("2")

    editor.get_by_role("link", name="Revert").click()
    expect(editor.locator("#bundles")).to_contain_text("repo-analyst would no longer be refused")
    press(editor, "Save")
    expect(field(editor, CALLS)).to_have_value("")
    assert read_three_files().ended()["outcome"] == "ok"


def test_a_row_follows_what_is_typed_and_can_be_found_and_reset(editor):
    editor.get_by_label("Find a limit").fill("one PMAP ms")
    row = editor.locator(".limit[id]:visible")
    expect(row).to_have_id("parallel_timeout_ms")
    for typed, shown in ("soon", "such as 30 s"), ("20 min", "still get 1 min"), ("5 s", "binds 5,000 ms"):
        row.locator("input").fill(typed)
        expect(row.locator(".ceiling")).to_contain_text(shown)
    expect(editor.locator("#tally")).to_have_text("1 unsaved change")
    assert serious_findings(editor) == []
    press(editor, "Reset parallel_timeout_ms")
    expect(row.locator(".default")).to_contain_text("1 min binds")


def test_two_editors_see_each_other_and_lose_nothing(planter, editor):
    other = editor.context.new_page()
    other.goto(editor.url)
    field(editor, "run_duration_ms").fill("20 min")
    field(editor, "protocol_errors").fill("9")
    press(editor, "Preview changes")
    field(other, "run_duration_ms").fill("10 min")
    field(other, "subordinate_evaluations").fill("50")
    press(other, "Preview changes")
    press(other, "Save")
    expect(other.get_by_text("Saved as revision")).to_be_visible()

    press(editor, "Save")
    expect(editor.locator("#meanwhile li", has_text="run_duration_ms")).to_contain_text("your save replaces this")
    assert limits(planter) == {"run_duration_ms": 600_000, "subordinate_evaluations": 50}
    press(editor, "Keep editing")
    expect(field(editor, "run_duration_ms")).to_have_value("20 min")
    field(editor, "run_duration_ms").press("Enter")
    press(editor, "Save")
    expect(editor.get_by_text("Saved as revision")).to_be_visible()
    assert limits(planter) == {"run_duration_ms": 1_200_000, "subordinate_evaluations": 50, "protocol_errors": 9}


def test_the_document_survives_the_preview_as_typed(planter, editor):
    editor.get_by_role("link", name="Host document").click()
    typed = '{"install": {},\n  "limits": {"protocol_errors": 4}}'
    editor.get_by_label("ptc-host.json").fill(typed)
    press(editor, "Preview changes")
    press(editor, "Keep editing")
    expect(editor.get_by_label("ptc-host.json")).to_have_value(typed)
    press(editor, "Preview changes")
    press(editor, "Save")
    expect(field(editor, "protocol_errors")).to_have_value("4")
