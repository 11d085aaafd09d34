import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from playwright.sync_api import expect

from tests.support.model_server import Raw, answer, hang, look
from tests.support.waiting import wait_for

SOCKET_OUTCOME = """([url, after]) => new Promise((resolve) => {
    const socket = new WebSocket(url);
    socket.onopen = () => socket.send(JSON.stringify({after}));
    socket.onmessage = () => resolve("heard");
    socket.onclose = () => resolve("refused");
})"""


def mark(page):
    """The mark is gone if the page is loaded again."""
    page.evaluate("window.marked = true")
    return lambda: page.evaluate("window.marked")


def test_a_guardrail_event_arrives_live_and_kill_run_stops_the_run(planter, model, open_page):
    planter.configure(playground=True)
    script = model.script(answer("A guess.", delay=1.5), hang())
    page = open_page(f"{planter.url}/playground/")
    page.get_by_label("Message").fill(script.cue)
    page.get_by_label("Message").press("Enter")
    expect(page.locator("#timeline")).to_be_visible()
    still_marked = mark(page)
    expect(page.locator(".row.guardrail")).to_contain_text("answer withheld")
    expect(page.locator(".row.pending .took")).to_contain_text(re.compile(r"\d m?s"))
    page.get_by_role("button", name="Kill run").click()
    expect(page.locator("#status .pill")).to_have_text("killed")
    expect(page.locator("#verdict")).to_contain_text("Killed by visitor")
    expect(page.get_by_role("button", name="Kill run")).to_have_count(0)
    assert still_marked() and wait_for(lambda: script.heard[1].hung_up_at)
    expect(page.locator(".conversation")).not_to_contain_text("A guess.")


def test_killing_four_agents_shows_three_killed_and_one_skipped(planter, open_page):
    page = open_page(f"{planter.url}/playground/")
    page.get_by_role("button", name="Plans four slow agents").click()
    expect(page.locator(".lane .pill")).to_have_text(["running", "running", "running", "planned"])
    still_marked = mark(page)
    page.get_by_role("button", name="Kill run").click()
    expect(page.locator(".lane .pill")).to_have_text(["killed", "killed", "killed", "skipped"])
    assert still_marked()


def test_a_newcomer_is_led_from_drill_to_drill_and_then_to_a_model(planter, open_page):
    page = open_page(f"{planter.url}/playground/")
    page.get_by_role("button", name="Skips the read once").click()
    for verdict in "Answered, once it had read", "required tool guardrail", "loop detector":
        expect(page.locator("#verdict")).to_contain_text(verdict)
        expect(page.locator("#status")).to_contain_text("drill model")
        page.get_by_role("button", name="Next drill").click()
    expect(page.locator("#verdict")).to_contain_text("token budget")
    expect(page.get_by_role("link", name="connect a model")).to_be_visible()


def test_a_follow_up_carries_the_conversation_and_run_again_does_not(planter, model, open_page):
    planter.configure(playground=True)
    first, second = (
        model.script(look("cart.py"), answer("**Bold** first.")),
        model.script(look("cart.py"), answer("Second.")),
    )
    page = open_page(f"{planter.url}/playground/")
    for script, reply in (first, "Bold first."), (second, "Second."):
        page.get_by_label("Message").fill(script.cue)
        page.get_by_role("button", name="Send").click()
        expect(page.locator("#outcome")).to_contain_text(reply)
    expect(page.locator(".reply strong")).to_have_text("Bold")
    assert "**Bold** first." in str(second.heard[0].body)
    page.get_by_role("button", name="Run again").click()
    expect(page.locator(".said")).to_have_text([second.cue])
    wait_for(lambda: len(second.heard) > 2)
    assert "first." not in str(second.heard[2].body["messages"][1:])


def test_a_draft_is_marked_and_taken_back_on_a_kill(planter, model, open_page):
    planter.configure(playground=True)
    endless = Raw(iter(lambda: 'data: {"choices": [{"delta": {"content": "More. "}}]}\n\n', None), gap=0.1)
    page = open_page(f"{planter.url}/playground/")
    page.get_by_label("Message").fill(model.script(look("cart.py"), endless).cue)
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".draft")).to_contain_text(re.compile("Draft.*More. More."))
    page.get_by_role("button", name="Kill run").click()
    expect(page.locator("#outcome")).to_contain_text("No answer was sent")
    expect(page.locator(".draft")).to_have_count(0)


def test_the_set_up_shows_files_tools_and_caps_for_what_is_picked(planter, open_page):
    page = open_page(f"{planter.url}/playground/")
    page.get_by_label("Agent").select_option("test-writer")
    expect(page.locator("#setup s.tag")).to_have_text(["write_file", "edit_file", "execute"])
    page.get_by_label("Workspace").select_option("demo:notes-api")
    page.locator(".files summary", has_text="src").click()
    page.get_by_role("button", name="auth.py").click()
    expect(page.get_by_role("dialog")).to_contain_text("def sign_in")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Write tests for").click()
    expect(page.get_by_label("Message")).to_have_value(re.compile("^Write tests"))
    page.get_by_label("Workspace").select_option("-")
    expect(page.locator("#setup .note")).to_contain_text("no workspace")


def test_the_repl_keeps_definitions_and_is_a_run_that_can_be_killed(planter, open_page):
    page = open_page(f"{planter.url}/playground/repl/")

    def evaluate(source):
        entries = page.locator(".entry").count()
        page.get_by_label("Python").fill(source)
        page.get_by_role("button", name="Run", exact=True).click()
        return page.locator(".entry").nth(entries)

    expect(evaluate("size = len(read_file('cart.py'))\nsize > 100")).to_contain_text("True")
    expect(evaluate("'<i>' * (size > 0)").locator("pre").last).to_have_text("'<i>'")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Its timeline").click()
    opened.value.get_by_role("button", name="Kill run").click()
    expect(opened.value.locator("#status .pill")).to_have_text("killed")
    expect(page.locator("#entries")).to_contain_text("This session has ended")
    expect(evaluate("size")).to_contain_text("NameError")


def test_one_visitor_cannot_see_stream_or_kill_another_s_run(planter, open_page):
    owner, other = open_page(f"{planter.url}/playground/"), open_page(f"{planter.url}/playground/")
    for page in owner, other:
        page.get_by_role("button", name="Hangs").click()
        expect(page.locator(".row.pending")).to_be_visible()
    path = owner.locator("#timeline").get_attribute("data-url")
    socket = [f"{planter.url.replace('http', 'ws')}{path}socket/", 0]
    other.expected += ["403", "404"]
    assert [page.evaluate(SOCKET_OUTCOME, socket) for page in (owner, other)] == ["heard", "refused"]
    token = next(cookie["value"] for cookie in other.context.cookies() if cookie["name"] == "planter_csrf")
    assert other.request.post(f"{planter.url}{path}kill/", headers={"x-csrftoken": token}).status == 404
    assert other.request.get(owner.url).status == 404
    assert other.request.get(planter.url + path).url.startswith(f"{planter.url}/sign-in/")
    expect(owner.locator("#status .pill")).to_have_text("running")
    for page in owner, other:
        page.get_by_role("button", name="Kill run").click()


def test_a_page_on_another_port_cannot_open_the_socket_with_the_owner_s_cookie(planter, open_page, tmp_path):
    page = open_page(f"{planter.url}/playground/")
    page.get_by_role("button", name="Behaves").click()
    socket = [f"{planter.url.replace('http', 'ws')}{page.locator('#timeline').get_attribute('data-url')}socket/", 0]
    elsewhere = page.context.new_page()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        Thread(target=site.serve_forever, daemon=True).start()
        elsewhere.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    assert [each.evaluate(SOCKET_OUTCOME, socket) for each in (page, elsewhere)] == ["heard", "refused"]
