"""The live run view and Kill run, where a real installation puts other things in their way."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.faults.support import Held, start_waiting
from tests.support.model_server import look
from tests.support.planter import ADMIN_TOKEN
from tests.support.waiting import wait_for


def kill_and_see_it(page):
    page.get_by_role("button", name="Kill run").click()
    expect(page.locator("#verdict")).to_contain_text("Killed by admin.")
    expect(page.locator(".row.run_stopped")).to_be_visible()


def test_across_a_cluster(start_cluster, open_page):
    """One web process starts the run, a worker hosts it, and another web process shows and kills it."""
    planter = start_cluster()
    _, other_door = planter.serve()
    run, script = start_waiting(planter.tenant(), held := Held(look("b.txt")))
    page = open_page(other_door + urlsplit(planter.sign_in_link()).path)
    page.goto(f"{other_door}/runs/{run.id}/")
    held.go.set()
    expect(page.locator(".row.tool_call")).to_contain_text("b.txt")
    wait_for(lambda: len(script.heard) == 2)
    kill_and_see_it(page)
    wait_for(lambda: script.heard[1].hung_up_at)


def test_behind_the_tls_proxy(site, open_page):
    drill = {"bundle": "code-reviewer", "workspace": "demo:shop", "model": "drill:ask", "text": "Go."}
    page = open_page(site.command("signin").stdout.strip(), ignore_https_errors=True)
    with site.client(authorization=f"Bearer {ADMIN_TOKEN}") as api:
        api.post("/v1/tenants", json={"id": "team"}).raise_for_status()
        api.post("/v1/tenants/team/installs", json={"bundle": drill["bundle"]}).raise_for_status()
        run_id = api.post("/v1/tenants/team/runs", json=drill).json()["run_id"]
    with page.expect_websocket() as opened:
        page.goto(f"{site.url}/runs/{run_id}/")
    assert opened.value.url.startswith("wss://")
    expect(page.locator("#status .pill")).to_have_text("waiting")
    kill_and_see_it(page)
