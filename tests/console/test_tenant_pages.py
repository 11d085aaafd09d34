import re

import pytest
from django.contrib.auth.models import User
from django.test import Client

from console.models import Submission
from console.views.tenants.forms import WorkspaceForm
from runs.config import tenants
from runs.models import ApiKey, AuditEntry, Controls, Tenant, Workspace
from tests.support.pages import fields_of, text_of

PAGE = "/tenants/acme/"
GIT = "https://me:a-token@git.test/repo.git"
PASSWORD = dict.fromkeys(["new_password1", "new_password2"], "a long and private phrase")


def secret_from(client, **fields):
    return re.search(r'id="secret"[^>]*>([^<]+)', client.post(PAGE, fields, follow=True).text)[1]


def signs_in(link):
    return Client().get(link).status_code == 302


@pytest.fixture
def link(admin_client, acme):
    return secret_from(admin_client, action="member", username="ada")


@pytest.fixture
def ada(link):
    return User.objects.get(username="ada")


def test_a_new_member_is_asked_for_a_password(link):
    assert Client().get(link).url == "/password/"
    assert not signs_in(link)


def test_a_removed_member_s_link_stays_dead_even_if_they_return(admin_client, acme, link, ada):
    admin_client.post(PAGE, {"action": "remove-member", "id": ada.pk})
    assert not signs_in(link)
    tenants.set_member(acme, ada, True, "bo")
    assert not signs_in(link)


def test_a_deleted_tenant_takes_its_members_links_along(admin_client, link):
    admin_client.post(f"{PAGE}delete/")
    assert not Tenant.objects.exists() and not signs_in(link)


def test_a_new_link_replaces_the_last_and_a_forgotten_password(admin_client, link, ada):
    second = secret_from(admin_client, action="new-link", id=ada.pk)
    assert not signs_in(link)
    (browser := Client()).get(second)
    browser.post("/password/", PASSWORD)
    assert "old_password" in browser.get("/password/").text
    (browser := Client()).get(secret_from(admin_client, action="new-link", id=ada.pk))
    browser.post("/password/", dict.fromkeys(PASSWORD, "another long phrase"))
    assert User.objects.get(pk=ada.pk).check_password("another long phrase")


def test_a_form_sent_again_issues_no_second_key_and_stores_no_secret(admin_client, acme):
    form = fields_of(admin_client.get(PAGE), "label") | {"action": "key"}
    first, again = secret_from(admin_client, **form), secret_from(admin_client, **form)
    assert first == again and ApiKey.objects.count() == 1
    assert first not in admin_client.get(PAGE).text + Submission.objects.get().reply
    secret_from(admin_client, **fields_of(admin_client.get(PAGE), "label"), action="key")
    assert ApiKey.objects.count() == 2


def test_a_refused_form_can_be_sent_again(admin_client, acme, tmp_path):
    folder = tmp_path / "later"
    form = fields_of(admin_client.get(PAGE), "location") | {"action": "workspace", "name": "work", "location": folder}
    assert "later" in admin_client.post(PAGE, form).context["forms"]["workspace"].errors["__all__"][0]
    folder.mkdir()
    admin_client.post(PAGE, form)
    assert Workspace.objects.get().path == str(folder)


def test_a_stale_budget_form_keeps_the_other_s_change(admin_client, acme):
    stale = fields_of(admin_client.get(PAGE)) | {"action": "budgets", "monthly_microusd": "50"}
    tenants.set_budgets(acme, 2_000_000, 9_000_000, "bo")
    warned = admin_client.post(PAGE, stale)
    assert "Daily budget: not set → $2.00 kept" in text_of(warned)
    assert "Monthly budget: not set → $9.00 your save replaces this" in text_of(warned)
    assert Tenant.objects.get().monthly_microusd == 9_000_000
    admin_client.post(PAGE, fields_of(warned) | {"action": "budgets"})
    assert Tenant.objects.values_list("daily_microusd", "monthly_microusd").get() == (2_000_000, 50_000_000)


def test_a_budget_of_nothing_is_a_cap(admin_client, acme):
    page = admin_client.post(PAGE, {"action": "budgets", "daily_microusd": "0"}, follow=True)
    assert re.search(r"Today \S+ of \$0\S* This month \S+ no cap", text_of(page))


def test_a_workspace_is_checked_when_it_is_changed(admin_client, acme, tmp_path):
    Workspace.objects.create(tenant=acme, name="work", git=GIT)
    path = f"{PAGE}workspaces/work/"
    assert "a-token" not in admin_client.get(path).text + admin_client.get(PAGE).text
    assert "absent" in admin_client.post(path, {"location": tmp_path / "absent"}).context["form"].errors["__all__"][0]
    admin_client.post(path, {"location": tmp_path})
    assert Workspace.objects.values_list("path", "git").get() == (str(tmp_path), "")
    assert AuditEntry.objects.first().action == "workspace.change"


@pytest.mark.parametrize(
    "typed, kept", [("https://git.test/repo.git", GIT), ("https://git.test/b", "https://git.test/b")]
)
def test_a_git_url_keeps_its_hidden_credential_until_it_is_retyped(typed, kept):
    form = WorkspaceForm(workspace := Workspace(name="work", git=GIT), {"location": typed})
    assert form.is_valid() and form.fill(workspace).git == kept


def test_a_refusal_keeps_the_navigation_and_has_a_human_title(admin_client, install, past_run):
    past_run(install("mine").bundle_id)
    refused = admin_client.post(f"{PAGE}delete/")
    assert refused.status_code == 409 and "Conflict" not in refused.text
    assert "has runs" in refused.text and 'href="/audit/"' in refused.text


def test_a_button_for_what_has_gone_says_so(admin_client, acme):
    assert "removed already" in admin_client.post(PAGE, {"action": "revoke-key", "id": "9"}, follow=True).text


def test_a_form_sent_after_signing_out_leads_back_to_its_page(client, db):
    sent = client.post("/runs/pause/", {"paused": "1"}, headers={"referer": "http://testserver/runs/?q=a"})
    assert sent.url == "/sign-in/?next=/runs/%3Fq%3Da"


@pytest.mark.parametrize("is_open", [True, False])
def test_a_stranger_is_led_to_the_playground_only_while_it_is_open(client, db, is_open):
    Controls.objects.create(pk=1, playground_open=is_open)
    assert ("playground" in text_of(client.get("/sign-in/")).lower()) == is_open
