import json
import shlex

from playwright.sync_api import expect

from tests.kernel.tool_servers.support import SECRET, rough
from tests.support.axe import serious_findings
from tests.support.model_server import answer, call


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_server_is_added_checked_granted_used_and_removed(admin_page, planter, tenant, model):
    page = admin_page
    planter.configure({"selection_validation_timeout_ms": 30_000})
    page.goto(f"{planter.url}/")
    page.get_by_role("navigation").get_by_role("link", name="Tool servers").click()
    page.get_by_role("link", name="Add a tool server").click()
    page.get_by_label("Name", exact=True).fill("docs")
    page.get_by_label("Command").fill(shlex.join([rough()["command"], *rough()["args"]]))
    page.get_by_label("Name of variable 1").fill("TOKEN")
    page.get_by_label("Secret of variable 1").fill(SECRET)
    button(page, "Check").click()
    expect(page.get_by_text("The server works.")).to_be_visible()
    page.get_by_role("group", name="Effect of act").get_by_label("Read").check()
    page.get_by_role("group", name="Effect of erase").get_by_label("Read").check()
    page.get_by_label(tenant.id).check()
    expect(page.get_by_text("The server works.")).to_be_visible()
    assert serious_findings(page) == []
    page.get_by_label("Folder").fill("/")
    expect(page.get_by_text("The server works.")).to_have_count(0)
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("erase is declared read")
    assert SECRET not in page.content()
    page.get_by_role("button", name="Save anyway").focus()
    page.wait_for_function("() => !document.querySelector('[aria-disabled=true]')")
    button(page, "Save anyway").dblclick()
    expect(page.get_by_text("Saved docs, as you asked.")).to_have_count(1)

    script = model.script(call("act"), answer())
    assert tenant.start(tenant.agent({"tools": ["act"]}), script).ended()["outcome"] == "ok"
    assert json.loads(script.results[0])["env"]["TOKEN"] == "[redacted]"

    button(page, "Check docs").click()
    expect(page.get_by_text("The server works.")).to_be_visible()
    assert serious_findings(page) == []
    host = planter.admin.get("/host").json()
    host["install"]["docs"]["transport"]["cwd"] = "/no/such/folder"
    planter.admin.put("/host", json=host).raise_for_status()
    expect(page.get_by_text("changed since the check")).to_be_visible()
    page.get_by_role("link", name="Remove docs").click()
    expect(page.get_by_text("will be refused").first).to_be_visible()
    button(page, "Remove").click()
    expect(page.get_by_text("No tool server is installed")).to_be_visible()
