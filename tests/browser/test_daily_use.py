"""The playground as someone works in it: approvals, Continue, their own code, drafts and the REPL."""

import re

import pytest
from playwright.sync_api import expect

from playground.conversations import CONVERSATIONS_SHOWN
from tests.support.axe import serious_findings
from tests.support.model_server import answer, call, look
from tests.support.pages import Person, add_member
from tests.support.planter import unique
from tests.support.rig import workflow_files

PHONE = {"viewport": {"width": 390, "height": 844}}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def send(page, script, reply):
    page.get_by_label("Message").fill(script.cue)
    page.get_by_label("Message").press("Enter")
    expect(page.locator("#outcome")).to_contain_text(reply)


def pick(page, label, value):
    with page.expect_response(re.compile("/setup/")):
        page.get_by_label(label).select_option(value)
    expect(page.locator("#picks.htmx-request")).to_have_count(0)


def test_a_visitor_on_a_phone_allows_a_call_and_continues_a_run(planter, open_page):
    page = open_page(f"{planter.url}/playground/", **PHONE)
    page.get_by_role("button", name="Asks for approval").click()
    expect(page.locator("#turns .approval")).to_be_in_viewport()
    button(page, "Allow").click()
    expect(page.locator("#outcome")).to_contain_text("my last tool call did return this")
    page.get_by_role("button", name="Next drill").click()
    expect(button(page, "Continue")).to_be_in_viewport()
    button(page, "Continue").dblclick()
    expect(page.locator("#outcome")).to_contain_text("my last tool call did return this")
    expect(page.locator(".said")).to_have_count(1)
    expect(page.locator("#turns")).to_contain_text("was continued")
    expect(page.locator("#status")).to_contain_text("read-only")
    expect(page.locator("#conversations li")).to_have_count(2)


def test_writes_wait_until_unticked_and_the_file_browser_shows_them(start_planter, model, open_page, tmp_path):
    planter = start_planter(PLNT_READ_ONLY="0")
    planter.configure()
    (folder := tmp_path / "My project").mkdir()
    (folder / "a.txt").write_text("Mine.")
    page = open_page(planter.sign_in_link())
    page.expected.append("422")
    page.goto(f"{planter.url}/playground/?bundle=test-writer&writes=on")
    page.get_by_label("Workspace").select_option(label="Add a folder or git URL…")
    for location in tmp_path / "absent", folder:
        page.get_by_label("Folder on the server").fill(str(location))
        with page.expect_navigation():
            button(page, "Add").click()
    expect(page.get_by_label("Workspace")).to_have_value("my-project")

    def writing(name):
        return model.script(look(), call("write_file", {"path": name, "content": "Written.\n"}), answer(f"{name}!"))

    send(page, writing("one.txt"), "waits for approval")
    button(page, "Allow").click()
    expect(page.locator(".files .changed")).to_contain_text("one.txt added")
    page.get_by_label("write_file", exact=True).uncheck()
    expect(page).to_have_url(re.compile("listed=write_file"))
    send(page, writing("two.txt"), "two.txt!")
    expect(page.locator(".said")).to_have_count(2)
    expect(page.get_by_label("execute", exact=True)).to_be_checked()
    page.locator(".files .changed").get_by_text("two.txt").click()
    expect(page.locator("#file")).to_contain_text("Written.")
    assert [path.name for path in folder.iterdir()] == ["a.txt"]


def test_picks_survive_a_reload_and_back(planter, open_page):
    page = open_page(f"{planter.url}/playground/")
    pick(page, "Agent", "test-writer")
    pick(page, "Workspace", "demo:notes-api")
    page.reload()
    page.get_by_role("link", name="Sign in", exact=True).click()
    page.go_back()
    expect(page.get_by_label("Agent")).to_have_value("test-writer")
    expect(page.get_by_label("Workspace")).to_have_value("demo:notes-api")
    expect(page.locator("#setup")).to_contain_text(re.compile("Files of demo:notes-api.*write_file", re.S))


def test_double_clicks_start_one_run_and_a_refused_run_again_leaves_send_alone(admin_page, tenant, model):
    page, first, second = admin_page, model.script(answer("First."), answer("Again.")), model.script(answer("Second."))
    page.expected.append("503")
    page.goto(f"{tenant.planter.url}/playground/?tenant={tenant.id}&bundle={tenant.agent()}")
    page.get_by_label("Message").fill(first.cue)
    button(page, "Send").dblclick()
    expect(page.locator("#outcome")).to_contain_text("First.")
    expect(page.get_by_label("Message")).to_be_focused()
    button(page, "Run again").dblclick()
    expect(page.locator("#outcome")).to_contain_text("Again.")
    page.set_viewport_size(PHONE["viewport"])
    page.get_by_label("Message").fill(second.cue)
    tenant.planter.admin.patch(tenant.path, json={"paused": True}).raise_for_status()
    button(page, "Run again").click()
    expect(page.locator("#refusal")).to_be_in_viewport()
    expect(page.get_by_label("Message")).to_have_value(second.cue)
    tenant.planter.admin.patch(tenant.path, json={"paused": False}).raise_for_status()
    button(page, "Send").click()
    expect(page.locator(".said")).to_have_text([first.cue, second.cue])
    expect(page.locator("#outcome")).to_contain_text("Second.")
    assert len(first.heard) == 2


def test_a_message_and_its_file_outlast_a_network_cut(planter, model, open_page):
    planter.configure(playground=True)
    page, script = open_page(f"{planter.url}/playground/"), model.script(look("cart.py"), answer("Read."))
    page.expected.append("ERR_INTERNET_DISCONNECTED")
    files = {"log.txt": "Größe <b>\r\n".encode("utf-16"), "photo.png": b"\x89PNG\0"}
    page.get_by_label("Attach a file").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in files.items()]
    )
    expect(page.locator("#notice")).to_contain_text("photo.png was not attached")
    page.context.set_offline(True)
    page.get_by_label("Message").fill(script.cue)
    button(page, "Send").click()
    expect(page.locator("#notice")).to_contain_text("nothing was sent")
    page.context.set_offline(False)
    page.reload()
    expect(page.locator("#chips li")).to_contain_text(["log.txt"])
    button(page, "Send").click()
    expect(page.locator("#outcome")).to_contain_text("Read.")
    expect(page.locator(".said summary")).to_have_text("log.txt")
    expect(page.locator("#chips li")).to_have_count(0)
    assert script.heard[0].body["messages"][1]["content"].endswith("log.txt:\n```\nGröße <b>\n```")


@pytest.mark.parametrize("kind, field", [("ClipboardEvent", "clipboardData"), ("DragEvent", "dataTransfer")])
def test_a_pasted_or_dropped_file_is_attached(planter, open_page, kind, field):
    page = open_page(f"{planter.url}/playground/")
    page.get_by_label("Message").evaluate(
        """(box, [kind, field]) => {
            const carried = new DataTransfer();
            carried.items.add(new File(["Two\\nlines"], "notes.txt"));
            const name = kind === "DragEvent" ? "drop" : "paste";
            box.dispatchEvent(new window[kind](name, { [field]: carried, bubbles: true, cancelable: true }));
        }""",
        [kind, field],
    )
    expect(page.locator("#chips li")).to_contain_text(["notes.txt · 9 characters"])
    button(page, "Remove notes.txt").click()
    expect(page.locator("#chips li")).to_have_count(0)


def test_older_conversations_come_in_below_the_newer(tenant, model, open_page):
    admin = Person(tenant.planter, tenant.planter.sign_in_link())
    member, bundle = add_member(admin, tenant, unique("member")), tenant.agent()
    openings = [f"No. {number} {model.script(answer()).cue}" for number in range(CONVERSATIONS_SHOWN + 2)]
    for text in openings:
        member.submit("/playground/", bundle=bundle, text=text)
    page = open_page(f"{tenant.planter.url}/sign-in/")
    page.context.add_cookies([{"name": k, "value": v, "url": tenant.planter.url} for k, v in member.cookies.items()])
    page.goto(f"{tenant.planter.url}/playground/")
    button(page, "Show older").click()
    expect(page.locator("#conversations b")).to_have_text(openings[::-1])
    expect(button(page, "Show older")).to_have_count(0)


def test_a_long_conversation_pages_up_and_is_found_by_search(admin_page, tenant, model):
    page, word = admin_page, unique("word")
    page.goto(f"{tenant.planter.url}/playground/?tenant={tenant.id}&bundle={tenant.agent()}")
    send(page, model.script(answer(word)), word)
    session = f"{tenant.path}/sessions/{page.url.split('/')[4]}"
    for number in range(11):
        tenant.api.post(f"{session}/messages", json={"text": model.script(answer(f"Turn {number}.")).cue})
        tenant.api.get(f"{session}/stream", params={"until_idle": 1})
    page.reload()
    expect(page.locator(".said")).to_have_count(10)
    button(page, "Show earlier turns").click()
    expect(page.locator(".reply .prose")).to_have_text([word, *(f"Turn {number}." for number in range(11))])
    expect(button(page, "Show earlier turns")).to_have_count(0)
    page.get_by_label("Search your conversations").fill(f"{word}x")
    expect(page.locator("#conversations")).to_contain_text("No conversation")
    page.get_by_label("Search your conversations").fill(word)
    expect(page.locator("#conversations a[aria-current]")).to_have_count(1)


def test_a_draft_is_edited_beside_the_conversation_and_saved(admin_page, tenant, model):
    page, bundle, script = admin_page, tenant.agent(), model.script(answer("Plain."), answer("Arr."))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{tenant.planter.url}/playground/?tenant={tenant.id}&bundle={bundle}")
    send(page, script, "Plain.")
    page.get_by_role("link", name="Edit its prompt").click()
    page.get_by_label("Prompt").fill("Talk like a pirate.")
    page.get_by_label("Message").fill("Too early.")
    button(page, "Send").click()
    expect(page.locator("#notice")).to_contain_text("not applied")
    button(page, "Apply and ask again").click()
    expect(page.locator("#outcome")).to_contain_text("Arr.")
    assert "Talk like a pirate." in str(script.heard[1].body) and serious_findings(page) == []
    button(page, "Save as a version").click()
    expect(page.get_by_text(f"now the current version of {bundle}")).to_be_visible()
    expect(page.get_by_label("Use my draft")).to_have_count(0)


def evaluate(page, source):
    entries = page.locator(".entry").count()
    page.get_by_label("Python").fill(source)
    button(page, "Run").click()
    return page.locator(".entry").nth(entries)


def test_the_repl_shows_a_loop_s_progress_and_stops_it(planter, open_page):
    page = open_page(f"{planter.url}/playground/repl/")
    expect(evaluate(page, "kept = 42")).to_be_visible()
    entry = evaluate(page, "kept = 0\nprint('under way')\nwhile True:\n    sum(range(10**6))")
    expect(page.locator("#progress")).to_contain_text("under way")
    button(page, "Stop").click()
    expect(entry).to_contain_text("Stopped.")
    expect(evaluate(page, "kept").locator("pre").last).to_have_text("42")
    expect(page.locator("#time-left")).to_contain_text(re.compile(r"ends in \d+ min"))


def test_the_repl_announces_its_end_unasked(admin_page, tenant):
    bundle = tenant.agent(budget={"wall_seconds": 1})
    admin_page.goto(f"{tenant.planter.url}/playground/repl/?tenant={tenant.id}&bundle={bundle}")
    expect(admin_page.locator("#entries")).to_contain_text("a session ends 1 s after its first")
    evaluate(admin_page, "1")
    expect(admin_page.locator("#entries .ended")).to_contain_text("This session has ended")


@pytest.mark.parametrize("bundle", ["code-reviewer", "parent", "a workflow"])
def test_the_repl_s_examples_work(admin_page, tenant, bundle):
    if bundle == "a workflow":
        bundle = tenant.install(workflow_files("async def run(input):\n    pass", workflow={"tools": ["read_file"]}))
    admin_page.goto(f"{tenant.planter.url}/playground/repl/?tenant={tenant.id}&bundle={bundle}&workspace=work")
    examples = admin_page.locator(".examples button").all_text_contents()
    for example in examples:
        expect(evaluate(admin_page, example).locator("pre")).to_have_count(2)
    assert examples and admin_page.locator("pre.bad").count() == 0
