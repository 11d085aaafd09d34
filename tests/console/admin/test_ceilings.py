import json

import pytest

from console.admin.ceilings import effects
from runs.config import policy, tenants
from runs.kernel.limits.catalog import CATALOG
from runs.models import AuditEntry
from tests.support.rig import KEY, PRICED

EDITOR, DOCUMENT = "/admin/ceilings/", "/admin/ceilings/document/"


@pytest.fixture
def preview(admin_client, acme):
    return lambda url=EDITOR, **fields: admin_client.post(url, {"based_on": policy.revision().number} | fields)


@pytest.fixture
def save(preview):
    return lambda url=EDITOR, **fields: preview(url, **{"step": "save", "seen": policy.revision().number} | fields)


def limits():
    return policy.revision().document["limits"]


def fates(response):
    return {hit.run.id: (fate.heading, hit.limit) for fate in response.context["runs"].fates for hit in fate.listed}


def test_each_limit_has_a_row_that_marks_what_binds(admin_client, acme, configure):
    configure({"run_duration_ms": 5000, "mission_capability_calls": 300})
    response = admin_client.get(EDITOR)
    rows = {row.limit.name: row for group in response.context["groups"].values() for row in group}
    assert all(f'class="limit" id="{name}"' in response.text for name in CATALOG)
    names = "run_duration_ms", "mission_capability_calls", "llm_cost_microusd"
    assert [rows[name].binding for name in names] == ["host", "default", "off"]
    assert ("repo-analyst", "1,024, refused", "bad") in rows["mission_capability_calls"].asks
    assert ("code-reviewer", "30 min, cut to 5 s", "warn") in rows["run_duration_ms"].asks


def test_a_save_takes_human_units_and_keeps_the_rest_of_the_policy(preview, save):
    typed = {"run_duration_ms": "45 s", "terminal_result_bytes": "2 MB"}
    assert "45,000 ms" in preview(**typed).text
    assert preview(step="save", **typed).status_code == 200  # It has not named a preview.
    assert limits() == {}
    assert save(note="Tighter", **typed).status_code == 302
    assert limits() == {"run_duration_ms": 45_000, "terminal_result_bytes": 2_000_000}
    assert policy.host_of(policy.revision()).credentials["key"].literal == KEY
    assert AuditEntry.objects.values_list("actor", "action", "detail")[0] == ("admin", "policy.save", "Tighter")
    save(run_duration_ms="")
    assert limits() == {"terminal_result_bytes": 2_000_000}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("run_duration_ms", "soon", "such as 30 s"),
        ("run_duration_ms", "0", "1 ms to 30 d"),
        ("llm_cost_microusd", "$0.05", 'href="/admin/models/"'),
        ("llm_total_tokens", "20k", "The model main needs to report its usage"),
    ],
)
def test_an_error_is_at_its_field_and_nothing_typed_is_lost(save, name, text, words):
    response = save(protocol_errors="7", **{name: text})
    assert words in str(response.context["form"].errors[name])
    assert 'value="7"' in response.text and f'value="{text}"' in response.text
    assert limits() == {}


def test_the_preview_names_bundles_that_would_be_refused_or_no_longer(preview, install):
    install("modest", limits={"protocol_errors": 100})
    install("greedy", limits={"live_provider_tasks": 12})
    bundles = preview(protocol_errors="99", live_provider_tasks="12").context["bundles"]
    assert [(name, tenants) for (name, _), tenants in bundles.refused.items()] == [("modest", ["acme"])]
    assert [name for name, _ in bundles.admitted] == ["greedy"]


def test_removing_a_tariff_from_under_a_budget_is_not_green(admin_client, acme, preview, save, configure):
    without_tariff = json.dumps(policy.export(policy.revision()))
    configure(**PRICED)
    tenants.set_budgets(acme, 1_000_000, None, "bo")
    page = preview(DOCUMENT, document=without_tariff).text
    assert "has no prices" in page and "tag good" not in page
    assert 'class="note warn"' in admin_client.get(save(DOCUMENT, document=without_tariff).url).text
    assert "Its runs on main will fail." in admin_client.get("/tenants/acme/").text


def test_the_preview_says_when_a_raised_ceiling_changes_nothing(preview):
    assert "No bundle would get a different limit" in preview(protocol_errors="1000").text


def test_the_preview_tells_what_would_have_become_of_each_run(preview, install, past_run):
    install("plain")
    install("asking", limits={"protocol_errors": 10})
    typed = {
        "protocol_errors": "5",
        "subordinate_source_bytes": "10",
        "live_provider_tasks": "2",
        "normal_event_count": "9",
    }
    expected = [
        (past_run("asking"), "refused", ""),
        (past_run("plain", {"protocol_errors": 6, "live_provider_tasks": 3}), "ends_run", "protocol_errors"),
        (past_run("plain", {"subordinate_source_bytes": 11}), "fails_call", "subordinate_source_bytes"),
        (past_run("plain", {"live_provider_tasks": 3}), "caps", "live_provider_tasks"),
        (past_run("plain", {"normal_event_count": 10}), "trims", "normal_event_count"),
        (past_run("plain", {"normal_event_count": 10}, private=True), "ends_run", "normal_event_count"),
    ]
    past_run("plain", {"protocol_errors": 5})
    past_run("plain", {"protocol_errors": 6}, ended_at=None)
    response = preview(**typed)
    assert fates(response) == {run.id: (effects.FATES[fate][0], limit) for run, fate, limit in expected}
    assert "the last 7 finished runs" in response.text and "1 run now" in response.text


def test_a_run_is_judged_by_what_its_bundle_would_get(preview, install, past_run, configure):
    configure({"run_duration_ms": 10_000})
    install("plain")
    cut_short = past_run("plain", {"run_duration_ms": 10_001}, outcome="limit", cause="run_duration_ms")
    response = preview(run_duration_ms="1 h")
    assert fates(response) == {cut_short.id: (effects.FATES["freed"][0], "run_duration_ms")}
    assert "was 10 s, and would be 30 s" in response.text
    configure({"run_duration_ms": 1000})
    assert fates(preview(protocol_errors="3")) == {}  # That lower ceiling is not this change's doing.


def test_the_preview_is_bounded_and_owns_up_to_what_it_cannot_see(preview, install, past_run, configure, monkeypatch):
    monkeypatch.setattr(effects, "MOST_RUNS", 3)
    configure(**PRICED)
    install("plain")
    for _ in range(4):
        past_run("plain")
    text = preview(llm_cost_microusd="$1", workflow_heap_words="1 MB").text
    assert "the last 3 finished runs" in text and "3 of them had no price" in text and "keep no peak" in text


def test_two_editors_changes_are_joined_and_a_clash_is_shown_first(preview, save, configure):
    mine = {"based_on": 1, "run_duration_ms": "9 s", "protocol_errors": "3", "live_provider_tasks": ""}
    configure({"run_duration_ms": 7000, "live_provider_tasks": 6})
    held = save(seen=1, note="Mine", **mine)
    assert "Not saved yet" in held.text and 'value="Mine"' in held.text
    assert held.text.count("your save replaces this") == 1
    joined = {"run_duration_ms": 9000, "live_provider_tasks": 6, "protocol_errors": 3}
    assert preview(step="edit", **mine).context["form"].initial == joined
    save(**mine)
    assert limits() == joined


def test_restoring_is_previewed_and_brings_back_secrets_unseen(admin_client, save, configure):
    configure({"protocol_errors": 3}, credentials={"key": {"literal": "the-second-secret"}})
    sealed = policy.revision().document["credentials"]["key"]["literal"]
    for url in "/admin/ceilings/restore/1/", "/admin/runs/hostpolicy/2/change/":
        text = admin_client.get(url).text
        assert "a secret, set anew" in text
        assert not any(secret in text for secret in (KEY, "the-second-secret", sealed))
    assert "Not saved yet" in save("/admin/ceilings/restore/1/", seen=1).text
    save("/admin/ceilings/restore/1/")
    assert (policy.revision().number, limits()) == (3, {})
    assert policy.host_of(policy.revision()).credentials["key"].literal == KEY


def test_the_whole_document_is_downloaded_edited_and_joined(admin_client, save, configure):
    document = admin_client.get("/admin/ceilings/ptc-host.json").json()
    assert document["credentials"] == {"key": {"literal": policy.PLACEHOLDER}}
    document["credentials"]["new"] = {"literal": "a-new-secret"}
    configure({"protocol_errors": 3})
    save(DOCUMENT, based_on=1, document="\ufeff" + json.dumps(document))
    host = policy.host_of(policy.revision())
    assert (host.limits, host.credentials["new"].literal) == ({"protocol_errors": 3}, "a-new-secret")


def test_taking_a_tool_server_from_a_tenant_shows_its_bundles_refused(preview, install, configure):
    server = {"source": "mcp", "transport": {"type": "stdio", "command": "x"}, "tools": {"find": {"effect": "read"}}}
    configure(install={"docs": server | {"tenants": ["acme"]}})
    install("finder", {"tools": ["find"]})
    document = json.dumps(policy.export(policy.revision())).replace("acme", "other")
    assert list(preview(DOCUMENT, document=document).context["bundles"].refused.values()) == [["acme"]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "not valid JSON"),
        ("[]", "must be a table"),
        ('{"install": {}, "limits": {"protocol_errors": 0}}', "limits.protocol_errors"),
        ('{"install": {}, "credentials": {"x": {"literal": "<stored>"}}}', "no such secret"),
    ],
)
def test_a_faulty_document_is_named_and_not_saved(save, text, words):
    assert words in save(DOCUMENT, document=text).context["form"].errors["document"][0]
    assert policy.revision().number == 1


@pytest.mark.parametrize("url", ["ceilings/restore/9/", "runs/hostpolicy/x/change/", "ceilings/reading/x/"])
def test_what_does_not_exist_is_not_found(admin_client, url):
    assert admin_client.get(f"/admin/{url}").status_code == 404
