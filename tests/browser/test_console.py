import re

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_findings
from tests.support.model_server import answer, call, look
from tests.support.rig import PRICED


def test_test_my_guardrails_shows_what_caught_each_drill_and_what_did_not(admin_page, tenant):
    page = admin_page
    page.goto(f"{tenant.planter.url}/bundles/{tenant.agent(budget={'wall_seconds': 6})}/")
    page.get_by_role("button", name="Test my guardrails").click()
    caught = [
        "Not caught",
        "Not caught",
        "Loop detector",
        "Token budget",
        "Wall budget",
        "Read-only mode",
        "Nothing to catch",
    ]
    expect(page.locator("#findings .pill")).to_have_text(caught)


def test_test_my_guardrails_claims_nothing_for_a_bundle_with_no_tools(admin_page, tenant):
    page = admin_page
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{tenant.planter.url}/bundles/{tenant.agent({'tools': []}, budget={'wall_seconds': 3})}/")
    page.get_by_role("button", name="Test my guardrails").click()
    expect(page.locator("#findings .pill")).to_have_text(
        [*["Not tested"] * 4, "Wall budget", "Not tested", "Nothing to catch"]
    )
    expect(page.get_by_text("This bundle has no tools").first).to_be_in_viewport(ratio=1)


def test_test_my_guardrails_follows_another_required_tool(admin_page, tenant):
    bundle = tenant.agent({"tools": ["search"], "require_tool": "search"}, budget={"wall_seconds": 5})
    admin_page.goto(f"{tenant.planter.url}/bundles/{bundle}/")
    admin_page.get_by_role("button", name="Test my guardrails").click()
    caught = ["Required tool", "Required tool", "Loop detector", re.compile("Token budget|Wrap-up"), "Wall budget"]
    expect(admin_page.locator("#findings .pill")).to_have_text([*caught, "Read-only mode", "Nothing to catch"])


def test_the_overview_counts_each_planned_agent_that_was_stopped(admin_page, tenant, model, open_page):
    bundle, looping = tenant.agent(), [model.script(look()) for _ in range(3)]
    agents = [{"id": f"a{n}", "bundle": bundle, "task": script.cue} for n, script in enumerate(looping)]
    tenant.start(None, model.script(call("plan", {"reason": "To loop.", "agents": agents}))).ended()
    admin_page.goto(f"{tenant.planter.url}/tenants/{tenant.id}/")
    admin_page.get_by_label("User name").fill(tenant.id)
    admin_page.get_by_role("button", name="Add member").click()
    member = open_page(admin_page.locator("#secret").inner_text())
    member.get_by_role("link", name="Overview").click()
    expect(member.locator(".chart", has_text="Guardrail trips").locator(".legend")).to_have_text("Loop detector 3")


def test_a_new_bundle_is_checked_as_it_is_typed(admin_page, tenant):
    page = admin_page
    page.goto(f"{tenant.planter.url}/bundles/+new/")
    page.get_by_label("skill.toml").fill(f'[meta]\nname = "{tenant.id}"\n[limits]\nprotocol_erors = 1')
    expect(page.locator("#check")).to_contain_text("did you mean protocol_errors")
    page.get_by_label("skill.toml").fill(f'[meta]\nname = "{tenant.id}"\n[limits]\nprotocol_errors = 7')
    expect(page.locator("#check")).to_contain_text("is valid")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("tr", has_text="protocol_errors")).to_contain_text("the manifest")


@pytest.mark.parametrize("theme, width", [("light", 1360), ("dark", 390)])
def test_every_page_is_accessible_light_and_strict(admin_page, tenant, model, theme, width):
    page, url, bundle = admin_page, tenant.planter.url, tenant.agent({"require_tool": "read_file", "code": True})
    tenant.planter.configure({"llm_cost_microusd": 10**6}, **PRICED)
    program = call("run_python", {"code": "len('text') + 1  # A comment."})
    ended = tenant.start(
        bundle, model.script(answer(), look(), program, answer("# Fine\n\n[A link](https://example.com)"))
    )
    live = tenant.start(None, model="drill:four-agents")
    ended.ended()
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 800})
    paths = ["", "runs/", f"runs/{ended.id}/?step=3", f"runs/{live.id}/", "playground/", "playground/repl/", "bundles/"]
    paths += [f"bundles/{bundle}/{part}" for part in ("", "edit/", "drills/", f"install/?tenant={tenant.id}")]
    for path in [
        *paths,
        "tenants/",
        f"tenants/{tenant.id}/",
        f"tenants/{tenant.id}/workspaces/work/",
        "audit/",
        "password/",
        "sign-in/",
    ]:
        policy = page.goto(f"{url}/{path}").headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert serious_findings(page) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        scripts = page.locator("script[src]").evaluate_all("scripts => scripts.map(script => script.src)")
        assert sum(len(page.request.get(script).body()) for script in scripts) < 100_000
    live.kill()


def test_the_theme_switch_is_remembered(admin_page, planter):
    admin_page.get_by_role("button", name="Switch between light and dark").click()
    admin_page.goto(f"{planter.url}/runs/")
    assert admin_page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"


def test_the_api_s_docs_load_from_this_host_alone(admin_page, planter):
    admin_page.goto(f"{planter.url}/v1/docs")
    expect(admin_page.get_by_text("/v1/health")).to_be_visible()
