import re

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from console.admin import base
from runs.config import tenants
from runs.models import ApiKey, AuditEntry, Controls, Event, Receipt, Runner, Workspace
from tests.support.pages import fields_of, text_of

GIT = "https://me:a-token@git.test/repo.git"
AMOUNTS = dict.fromkeys(["reserved_tokens", "charged_tokens", "prompt_tokens", "completion_tokens"], 1)


def audited():
    return sorted(AuditEntry.objects.filter(actor="admin").values_list("action", flat=True))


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
    pages = "", "runs/run/", "ceilings/", "ceilings/ptc-host.json", "ceilings/restore/0/", "ceilings/reading/x/"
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
    assert all("LIMIT" in sql for sql in many if "COUNT(" in sql and "waiting_since" not in sql)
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
    assert admin_client.get("/admin/runs/run/?state=ok&tenant__id__exact=acme").context["cl"].result_count == 1
    assert admin_client.get("/admin/runs/run/?message__contains=script").status_code == 400


@pytest.mark.parametrize("model", ["tenant", "apikey", "workspace", "install", "bundle"])
def test_what_the_console_edits_has_no_second_page(admin_client, model):
    assert admin_client.get(f"/admin/runs/{model}/").status_code == 404


def test_the_quotas_are_one_row_with_money_in_dollars(admin_client):
    page = admin_client.get("/admin/runs/controls/", follow=True)
    assert 'value="$2.00"' in page.text
    counts = dict.fromkeys(["visitor_live_runs", "visitor_hourly_runs", "address_hourly_runs"], 1)
    typed = counts | {"paused": "on", "playground_daily_tokens": "1M", "playground_daily_microusd": "3"}
    admin_client.post(page.request["PATH_INFO"], typed)
    assert Controls.objects.values_list("pk", "paused", "playground_daily_microusd").get() == (1, True, 3_000_000)
    assert audited() == ["policy.quotas", "runs.pause"]


def test_stale_quotas_do_not_undo_a_pause(admin_client):
    path = "/admin/runs/controls/1/change/"
    stale = fields_of(admin_client.get(path)) | {"visitor_live_runs": "7"}
    tenants.set_paused(None, True, "bo")
    warned = admin_client.post(path, stale)
    assert "bo changed it" in warned.text and "off → on kept" in text_of(warned)
    assert Controls.current().visitor_live_runs == 2
    admin_client.post(path, fields_of(warned))
    assert Controls.objects.values_list("paused", "visitor_live_runs").get() == (True, 7)


def test_a_stale_user_form_does_not_promote_a_demoted_user(admin_client):
    sam = User.objects.create_superuser("sam")
    path = f"/admin/auth/user/{sam.pk}/change/"
    stale = fields_of(admin_client.get(path)) | {"username": "samuel"}
    admin_client.post(path, {"username": "sam", "is_active": "on"})
    admin_client.post(path, fields_of(admin_client.post(path, stale)))
    assert User.objects.values_list("username", "is_superuser").get(pk=sam.pk) == ("samuel", False)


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
