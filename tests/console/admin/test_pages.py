import re

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from console.admin import base
from runs import budgets
from runs.config import bundles, tenants
from runs.kernel.documents.bundle import load_bundle
from runs.models import ApiKey, AuditEntry, Bundle, Controls, Event, Install, Receipt, Runner, Tenant, Workspace
from tests.support.rig import agent_files

GIT = "https://me:a-token@git.test/repo.git"
AMOUNTS = dict.fromkeys(["reserved_tokens", "charged_tokens", "prompt_tokens", "completion_tokens"], 1)


def audited():
    return sorted(AuditEntry.objects.filter(actor="admin").values_list("action", flat=True))


def errors(response):
    return {field: problems[0] for field, problems in response.context["adminform"].form.errors.items()}


def url_of(model, page, *args):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=args)


@pytest.fixture
def fill(acme, install, past_run):
    """Adds a row to every table."""

    def add(name):
        install(name)
        run = past_run(name, message="<script>alert(1)</script>")
        Event.objects.create(session=run.session, run=run, seq=1, ts=1, kind="run_started", payload='"<script>"')
        Receipt.objects.create(run=run, attempt=1, **AMOUNTS)
        Runner.objects.create(id=name, name=name, seen_at=timezone.now())
        Workspace.objects.create(tenant=acme, name=name, git=GIT)
        tenants.issue_key(tenants.create_tenant(name, "bo"), "bo")
        return run

    return add


def test_every_page_opens_and_shows_no_secret_or_markup(admin_client, fill):
    fill("one")
    Controls.objects.create(pk=1)
    urls = ["/admin/", "/admin/runs/", "/admin/password_change/"]
    for model in admin.site._registry:
        pk, rows = model.objects.first().pk, url_of(model, "changelist")
        urls += [rows, f"{rows}?q=x", f"{rows}?o=1", f"{rows}?p=99", url_of(model, "add"), url_of(model, "change", "x")]
        urls += [url_of(model, page, pk) for page in ("change", "delete", "history")]
    for url in urls:
        response = admin_client.get(url, follow=True)
        assert response.status_code in (200, 403, 404), url
        assert not re.search(f"a-token|<script>|{ApiKey.objects.get().digest}", response.text), url


def test_the_admin_is_closed_to_a_member(client, acme):
    client.force_login(User.objects.create_user("member", is_staff=True))
    pages = "", "runs/tenant/", "ceilings/", "ceilings/ptc-host.json", "ceilings/restore/0/", "ceilings/reading/x/"
    assert {client.get(f"/admin/{page}").status_code for page in pages} == {302, 403}


def test_lists_make_no_query_per_row_and_no_full_count(admin_client, fill, monkeypatch):
    def queries():
        with CaptureQueriesContext(connection) as made:
            for model in admin.site._registry:
                admin_client.get(url_of(model, "changelist"))
        return [query["sql"] for query in made]

    fill("one")
    few = len(queries())
    fill("two"), fill("three")
    assert len(many := queries()) == few
    assert all("LIMIT" in sql for sql in many if "COUNT(" in sql)
    monkeypatch.setattr(base, "MOST_COUNTED", 2)
    monkeypatch.setattr(admin.site.get_model_admin(Event), "list_per_page", 1)
    assert "The first 2 rows" in admin_client.get("/admin/runs/event/").text


@pytest.mark.parametrize("model", ["run", "session", "event", "receipt"])
def test_records_are_found_by_run_or_session_and_cannot_be_changed(admin_client, fill, model):
    run, _ = fill("one"), fill("two")
    for wanted in run.id, run.session_id:
        [row] = admin_client.get(f"/admin/runs/{model}/?q={wanted}").context["cl"].result_list
    for page in "add", f"{row.pk}/change", f"{row.pk}/delete":
        assert admin_client.post(f"/admin/runs/{model}/{page}/", {"post": "yes"}).status_code == 403


def test_a_list_takes_its_own_filters_alone(admin_client, fill):
    fill("one")
    for query in "run/?state=ok&tenant__id__exact=acme", "install/?bundle__name__exact=one":
        assert admin_client.get(f"/admin/runs/{query}").context["cl"].result_count == 1
    assert admin_client.get("/admin/runs/workspace/?git__contains=token").status_code == 400


def test_a_tenant_is_made_changed_and_deleted_on_the_record(admin_client, admin_user):
    admin_client.post("/admin/runs/tenant/add/", {"id": "new", "members": [admin_user.pk], "daily_microusd": "5"})
    tenant = Tenant.objects.get()
    assert (tenant.daily_microusd, list(tenant.members.all())) == (5_000_000, [admin_user])
    [budget] = budgets.tenant_budgets(tenant)
    budgets.take(budget.counter(), 9, 9)
    admin_client.post("/admin/runs/tenant/new/change/", {"paused": "on", "daily_microusd": "$0.25"})
    assert Tenant.objects.values_list("paused", "daily_microusd").get() == (True, 250_000)
    assert budget.counter().used == 0
    assert errors(admin_client.post("/admin/runs/tenant/add/", {"id": "new", "daily_microusd": "-1"})).keys() == {
        "id",
        "daily_microusd",
    }
    admin_client.post("/admin/runs/tenant/new/delete/", {"post": "yes"})
    verbs = "add_member", "budgets", "budgets", "create", "delete", "remove_member"
    assert audited() == ["runs.pause", *(f"tenant.{verb}" for verb in verbs)]


def test_a_key_is_shown_once_and_revoked(admin_client, acme):
    key = admin_client.post("/admin/runs/apikey/add/", {"tenant": "acme", "name": "ci"}).context["key"]
    stored = ApiKey.objects.get(digest=tenants.key_digest(key))
    assert key not in admin_client.get(f"/admin/runs/apikey/{stored.pk}/change/").text
    admin_client.post(f"/admin/runs/apikey/{stored.pk}/delete/", {"post": "yes"})
    assert not ApiKey.objects.exists() and audited() == ["key.issue", "key.revoke"]


def test_a_workspace_is_checked_before_it_is_stored(admin_client, acme, tmp_path):
    def add(**fields):
        return admin_client.post("/admin/runs/workspace/add/", {"tenant": "acme", "name": "work"} | fields)

    assert "either a path or a git URL" in errors(add())["__all__"]
    assert "absent" in errors(add(path=tmp_path / "absent"))["__all__"]
    assert add(path=tmp_path).status_code == 302
    assert "already exists" in errors(add(path=tmp_path))["__all__"]
    assert (Workspace.objects.get().path, audited()) == (str(tmp_path), ["workspace.add"])


def test_a_git_url_keeps_its_hidden_credential_until_it_is_retyped(admin_client, acme):
    stored = Workspace.objects.create(tenant=acme, name="work", git=GIT)
    form = type(admin_client.get(url_of(Workspace, "change", stored.pk)).context["adminform"].form)
    assert form({"git": "https://git.test/repo.git"}, instance=stored).save(commit=False).git == GIT
    assert form({"git": "https://git.test/b.git"}, instance=stored).save(commit=False).git == "https://git.test/b.git"


def test_a_bundle_takes_only_its_own_versions_and_a_shipped_one_stays(admin_client, install):
    first = install("mine").bundle.current_id
    install("mine", {"max_steps": 2})
    change = "/admin/runs/bundle/mine/change/"
    assert "current" in errors(admin_client.post(change, {"current": Bundle.objects.get(name="parent").current_id}))
    admin_client.post(change, {"current": first, "playground": "on"})
    assert Bundle.objects.values_list("current", "playground").get(name="mine") == (first, True)
    assert admin_client.post("/admin/runs/bundle/parent/delete/", {"post": "yes"}).status_code == 403
    admin_client.post("/admin/runs/bundle/mine/delete/", {"post": "yes"})
    assert audited() == ["bundle.delete", "bundle.open", "bundle.store", "bundle.uninstall"]


@pytest.mark.parametrize("config", ["", "[]", "{", '{"tone": NaN}', '{"tone": "\\u0000"}', '{"tone": "\\ud800"}'])
def test_an_install_needs_settings_that_its_bundle_accepts(admin_client, acme, config):
    bundles.store(load_bundle(agent_files(prompt="Be {{ config.tone }}."), "toned"), "bo")
    fields = {"tenant": "acme", "bundle": "toned"}
    assert "config" in errors(admin_client.post("/admin/runs/install/add/", fields | {"config": config}))
    admin_client.post("/admin/runs/install/add/", fields | {"config": '{"tone": "kind"}'})
    assert (Install.objects.get().config, audited()) == ({"tone": "kind"}, ["bundle.install"])


def test_the_quotas_are_one_row_with_money_in_dollars(admin_client):
    page = admin_client.get("/admin/runs/controls/", follow=True)
    assert 'value="$2.00"' in page.text
    counts = dict.fromkeys(["visitor_live_runs", "visitor_hourly_runs", "address_hourly_runs"], 1)
    typed = counts | {"paused": "on", "playground_daily_tokens": "1M", "playground_daily_microusd": "3"}
    admin_client.post(page.request["PATH_INFO"], typed)
    assert Controls.objects.values_list("pk", "paused", "playground_daily_microusd").get() == (1, True, 3_000_000)
    assert audited() == ["policy.quotas", "runs.pause"]


def test_users_are_audited_and_nobody_shuts_themselves_out(admin_client, admin_user):
    admin_client.post("/admin/auth/user/add/", {"username": "sam", "usable_password": "false"})
    sam = f"/admin/auth/user/{User.objects.get(username='sam').pk}"
    admin_client.post(f"{sam}/change/", {"username": "sam", "is_active": "on", "is_superuser": "on"})
    admin_client.post(f"{sam}/password/", dict.fromkeys(["password1", "password2"], "a long new password"))
    assert User.objects.get(username="sam", is_superuser=True).check_password("a long new password")
    admin_client.post(f"{sam}/delete/", {"post": "yes"})
    admin_client.post(f"/admin/auth/user/{admin_user.pk}/change/", {"username": "admin"})
    assert admin_client.post(f"/admin/auth/user/{admin_user.pk}/delete/", {"post": "yes"}).status_code == 403
    assert User.objects.values_list("is_active", "is_superuser").get() == (True, True)
    assert audited() == ["user.add", "user.change", "user.change", "user.delete"]
