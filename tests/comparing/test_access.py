"""What a member reaches of the pages for comparing."""

import pytest
from django.contrib.auth.models import User

from runs.config import bundles, tenants
from runs.kernel.documents.bundle import load_bundle
from runs.models import Comparison, Task
from tests.support.comparisons import store_comparison
from tests.support.rig import agent_files


@pytest.fixture
def member(db, client):
    bundles.store_shipped()
    user = User.objects.create_user("ann")
    tenants.create_tenant("ours", "bo").members.add(user)
    tenants.create_tenant("theirs", "bo")
    client.force_login(user)
    return client


def test_nothing_of_another_tenant_s_or_of_a_colleague_s_private_comparison(member):
    task = Task.objects.create(tenant_id="theirs", set="secret", name="Secret", message="Go.")
    hidden = [
        store_comparison(["+ -"] * 2, title="Secret", **whose).id
        for whose in ({"tenant_id": "theirs"}, {"tenant_id": None}, {"tenant_id": "ours", "private": True})
    ]
    shown = store_comparison(["+ -"] * 2, tenant_id="ours")
    assert member.get(shown.get_absolute_url()).status_code == 200
    assert b"secret" not in member.get("/compare/").content.lower()
    pages = [f"tasks/{task.id}/", "tasks/?tenant=theirs&set=secret", "tasks/export/?tenant=theirs&set=secret"]
    pages += [page for id in hidden for page in (f"{id}/", f"{id}/tasks/0/", f"new/?again={id}")]
    assert {member.get(f"/compare/{page}").status_code for page in pages} == {404}
    posts = [f"tasks/{task.id}/", *(f"{id}/{action}/" for id in hidden for action in ("kill", "promote"))]
    assert {member.post(f"/compare/{page}", {"delete": 1}).status_code for page in posts} == {404}


def test_no_prompt_of_a_bundle_that_is_only_open_to_the_playground(member):
    bundles.set_open_to_visitors(bundles.store(load_bundle(agent_files(), "theirs"), "bo"), True, "bo")
    assert member.get("/compare/new/prompt/0/?bundle0=code-reviewer").status_code == 200
    assert member.get("/compare/new/prompt/0/?bundle0=theirs").status_code == 422
    comparison = store_comparison(["+ -"] * 2, tenant_id="ours")
    for number, prompt in enumerate(["Hidden.", "Hidden too."]):
        version = bundles.keep_version(load_bundle(agent_files() | {"prompt.md": prompt}, "theirs"), "bo")
        comparison.variants.filter(number=number).update(version=version)
    assert "Hidden" not in member.get(comparison.get_absolute_url()).text


def test_a_refused_form_keeps_what_was_typed_and_starts_nothing(member):
    form = {"source": "message", "message": "Typed.", "repeats": 1, "concurrency": 1, "cap": "1"}
    page = member.post("/compare/new/", form | {"bundle0": "code-reviewer", "model0": "drill:behave"}).content.decode()
    assert "has no workspace" in page and "Typed." in page and not Comparison.objects.exists()
