"""Every ending leads to the setting that cures it, and raising that setting lets the job finish."""

import html
import re

import pytest

from runs.config.setting_edit import with_setting
from runs.kernel.documents.bundle import load_bundle
from runs.kernel.documents.manifest import parse_manifest
from tests.support.model_server import answer, call, failure, hang, look
from tests.support.pages import add_member, fields_of, text_of
from tests.support.planter import RemoteRun
from tests.support.rig import PRICED, workflow_files

NO_WRAP_UP = {"wrap_up": False}
EDIT, CEILINGS, MODEL = "/bundles/{bundle}/edit/", "/admin/ceilings/#", "/admin/models/main/"


def verdict_of(person, run):
    run.ended()
    page = person.get(run.page).text
    return page[page.index('id="verdict"') : page.index('class="run-body"')]


def links_in(person, verdict):
    links = [html.unescape(link) for link in re.findall(r'href="([^"]+)"', verdict) if not link.startswith("/runs/")]
    assert [person.get(link).status_code for link in links] == [200] * len(links)
    return links


def raise_and_continue(admin, run, value=None):
    """Returns the preview's words, and the continued run."""
    preview = admin.submit(f"{run.page}raise/", value=value) if value else admin.get(f"{run.page}raise/")
    saved = admin.post(f"{run.page}raise/", data=fields_of(preview, "seen") | {"step": "save"})
    assert saved.status_code == 302, text_of(saved)
    return text_of(preview), RemoteRun(run.tenant, run.session_id, saved.headers["location"].split("/")[2])


# The host's settings, the manifest, the model's turns, where the page leads, and what raising it changes.
RAISABLE = {
    "steps": ({}, {"runtime": NO_WRAP_UP | {"max_steps": 1}}, [look()], [EDIT], ["runtime.max_steps 1 2"]),
    "partial": ({}, {"runtime": {"max_steps": 2}}, [look(), answer("Half.")], [EDIT], ["runtime.max_steps 2 4"]),
    "tokens": ({}, {"budget": {"tokens": 500}}, [look(usage=(600, 1))], [EDIT], ["budget.tokens 500 1,000"]),
    "wall": ({}, {"budget": {"wall_seconds": 0.3}}, [hang()], [EDIT], ["budget.wall_seconds 300 ms 1 min"]),
    "manifest and ceiling": (
        {"limits": {"mission_capability_calls": 1}},
        {"limits": {"mission_capability_calls": 1}},
        [look(), look("b.txt")],
        [EDIT, f"{CEILINGS}mission_capability_calls"],
        ["ceilings: mission_capability_calls 1 ", "limits.mission_capability_calls 1 "],
    ),
    "cost ceiling": (
        {"limits": {"llm_cost_microusd": 100}} | PRICED,
        {},
        [],
        [f"{CEILINGS}llm_cost_microusd"],
        ["ceilings: llm_cost_microusd $0.0001 $0."],
    ),
    "a model's deadline": (
        {"ceilings": {"request_timeout_ms": 200}},
        {},
        [hang()],
        [EDIT, f"{CEILINGS}llm_request_timeout_ms", MODEL],
        ["model main: Deadline 200 ms 1 min"],
    ),
}


@pytest.mark.parametrize("case", RAISABLE)
def test_raising_what_binds_finishes_the_job(admin, tenant, model, case):
    host, manifest, turns, links, changes = RAISABLE[case]
    tenant.planter.configure(**host)
    bundle, script = tenant.agent(**manifest), model.script(*turns, answer("Whole."))
    run = tenant.start(bundle, script)
    verdict = verdict_of(admin, run)
    assert links_in(admin, verdict) == [link.format(bundle=bundle) for link in links]
    assert ("stop again at once" in verdict) == (case in ("tokens", "cost ceiling"))
    assert "microUSD" not in text_of(admin.get(run.page))
    assert ("This answer is partial." in text_of(admin.get(run.page))) == (case == "partial")
    value = None
    if case in ("wall", "a model's deadline"):
        script.turns = (answer("Whole."),)
        value = "1 min"
    preview, continued = raise_and_continue(admin, run, value)
    assert [change for change in changes if change not in preview] == []
    assert continued.ended()["answer"] == "Whole."
    assert "It was continued" in verdict_of(admin, run)


def test_a_spent_budget_is_told_and_only_an_administrator_raises_it(admin, tenant, model):
    tenant.planter.configure(**PRICED)
    tenant.planter.admin.patch(tenant.path, json={"daily_microusd": 10}).raise_for_status()
    run, member = tenant.start(tenant.agent(), model.script(answer())), add_member(admin, tenant, tenant.id)
    assert links_in(admin, verdict_of(admin, run)) == [f"/tenants/{tenant.id}/"]
    assert "daily budget has $0.00001 left" in verdict_of(member, run)
    assert "raise/" not in verdict_of(member, run)
    assert member.get(f"{run.page}raise/").status_code == 403
    assert raise_and_continue(admin, run)[1].ended()["outcome"] == "ok"
    assert "tenant.budgets" in admin.get(f"/audit/?tenant={tenant.id}").text


def test_only_what_the_preview_showed_is_saved(admin, tenant, model):
    run = tenant.start(tenant.agent(NO_WRAP_UP | {"max_steps": 1}), model.script(look(), answer()))
    run.ended()
    shown = fields_of(admin.get(f"{run.page}raise/"), "seen") | {"step": "save"}
    for typed, words in ("50", "Nothing is saved yet"), ("1", "Type more than"), ("lots", "Type a number"):
        assert words in admin.post(f"{run.page}raise/", data=shown | {"value": typed}).text
    assert "Today it is 1." in text_of(admin.get(f"{run.page}raise/"))


def test_a_planned_agent_s_own_limit_leads_to_its_own_bundle(admin, tenant, model):
    bundle, script = tenant.agent(NO_WRAP_UP | {"max_steps": 1}), model.script(look(), answer("Whole."))
    plan = call("plan", {"reason": "One.", "agents": [{"id": "a", "bundle": bundle, "task": script.cue}]})
    run = tenant.start(None, model.script(plan))
    assert links_in(admin, verdict_of(admin, run)) == [EDIT.format(bundle=bundle)]
    assert "Steps of a 1 of 1 " in text_of(admin.get(run.page))
    assert raise_and_continue(admin, run)[1].ended()["answer"] == "Whole."


OTHERS = {
    "loop": ({}, [look()], [EDIT], True),
    "required tool": ({"runtime": {"require_tool": "read_file"}}, [answer()], [EDIT, MODEL], True),
    "wrong key": ({}, [failure(401, {"error": {"message": "No."}})], [MODEL], False),
    "size": (
        {"limits": {"terminal_result_bytes": 3}},
        [answer("Too long.")],
        [EDIT, f"{CEILINGS}terminal_result_bytes"],
        True,
    ),
}


@pytest.mark.parametrize("case", OTHERS)
def test_the_page_says_truly_whether_continuing_stops_at_once(admin, tenant, model, case):
    manifest, turns, links, stops_at_once = OTHERS[case]
    bundle, script = tenant.agent(**manifest), model.script(*turns)
    run = tenant.start(bundle, script)
    verdict = verdict_of(admin, run)
    assert links_in(admin, verdict) == [link.format(bundle=bundle) for link in links]
    assert ("stop again at once" in verdict) == stops_at_once
    script.turns = (answer("Yes"),)
    again = admin.submit(f"/playground/continue/{run.id}/", then="run").headers["location"].split("/")[2]
    assert (RemoteRun(tenant, run.session_id, again).ended()["outcome"] != "ok") == stops_at_once


def test_a_failed_workflow_leads_to_its_bundle_and_a_run_s_own_cap_to_no_setting(admin, tenant, model):
    bundle = tenant.install(workflow_files("async def run(input):\n    raise ValueError('no')"))
    assert links_in(admin, verdict_of(admin, tenant.start(bundle))) == [EDIT.format(bundle=bundle)]
    capped = tenant.start(tenant.agent(), model.script(look(), look("b.txt")), limits={"mission_capability_calls": 1})
    verdict = verdict_of(admin, capped)
    assert links_in(admin, verdict) == []
    assert "lowered mission_capability_calls" in verdict


@pytest.mark.parametrize(
    "files",
    [
        {"skill.toml": "# Why.\n[budget]\ntokens = 5  # Why.\n"},
        {"skill.toml": "# Why.\r\nbudget = { tokens = 5 }\r\n"},
        {"skill.toml": "\ufeff# Why.\nbudget.wall_seconds = 5\n[runtime]\nmax_steps = 2"},
        {"skill.toml": "# Why.\n[runtime]\nmax_steps = 2", "ptc.json": '\ufeff{"budget": {"tokens": 5}}'},
        {"skill.toml": "# Why.\n[budget]\n", "ptc.json": "{}"},
        {},
    ],
)
def test_a_manifest_is_changed_however_it_was_written(files):
    stored = load_bundle(files | {"prompt.md": "Review."}, "reviewer").files
    changed = with_setting(stored, "budget.tokens", 77)
    assert parse_manifest(changed).budget.tokens == 77
    assert changed["skill.toml"].count("# Why.") == files.get("skill.toml", "").count("# Why.")
