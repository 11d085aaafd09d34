"""Follow-ups, the list of conversations, attached files, workspaces and drafts, without a browser."""

import json
import re
import subprocess

import pytest

from playground.attachments import Attachment, split_attachments, with_attachments
from tests.support.model_server import answer, look
from tests.support.pages import Person, add_member, fields_of, text_of
from tests.support.planter import unique
from tests.support.rig import host_document, workflow_files
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def admin(shared_planter):
    return Person(shared_planter, shared_planter.sign_in_link())


def link_for(admin, tenant):
    return admin.secret_from(f"/tenants/{tenant.id}/", action="member", username=unique("member"))


@pytest.fixture
def member(admin, tenant):
    return Person(tenant.planter, link_for(admin, tenant))


def say(person, path="/playground/", **fields):
    """Send a message, wait for its run's end, and return the conversation's address."""
    response = person.submit(path, **fields)
    assert response.status_code == 302, text_of(response)
    wait_for(lambda: 'data-live=""' in person.get(response.headers["location"]).text)
    return response.headers["location"]


def picked(page, name):
    return re.search(rf'(?s)<select id="{name}".*?<option([^>]*) selected>([^<]*)', page.text)[2]


def test_a_follow_up_whose_workspace_has_gone_or_changed_is_not_sent(admin, member, tenant, model, tmp_path):
    path = say(member, bundle=tenant.agent(), workspace="work", text=model.script(answer()).cue)
    admin.submit(f"/playground/workspaces/?tenant={tenant.id}&workspace=work", do="remove")
    follow_up = model.script(answer())
    assert picked(member.get(path), "workspace") == "Choose… (work is not available)"
    refused = member.submit(path, text=follow_up.cue)
    assert refused.status_code == 422 and "Choose another workspace" in refused.text
    assert follow_up.cue in text_of(refused)

    admin.submit(f"/playground/workspaces/?tenant={tenant.id}", do="add", name="work", location=str(tmp_path))
    assert "now stands for other files" in member.submit(path, text=follow_up.cue).text
    assert follow_up.heard == []


@pytest.mark.parametrize("named", ["main", "-"])
def test_a_follow_up_whose_model_has_gone_waits_for_a_choice(member, tenant, model, named):
    picks = {"bundle": tenant.agent(), "workspace": "work"}
    path = say(member, model=named, text=model.script(answer("The first answer.")).cue, **picks)
    host = host_document(model.url)
    host["install"]["other"] = host["install"].pop("main")
    tenant.planter.admin.put("/host", json=host).raise_for_status()
    follow_up = model.script(answer())
    assert picked(member.get(path), "model") == "Choose… (main is not available)"
    from_the_open_page = member.submit(path, model=named, default_shown="main", text=follow_up.cue, **picks)
    assert from_the_open_page.is_client_error and member.submit(path, text=follow_up.cue).is_client_error
    assert follow_up.heard == []
    assert say(member, path, model="other", text=follow_up.cue, **picks) == path
    assert "The first answer." in str(follow_up.heard[0].body)


def test_a_workflow_takes_no_follow_ups(member, tenant):
    flow = tenant.install(workflow_files("async def run(input):\n    return input['text']"))
    path = say(member, bundle=flow, text="One.")
    assert "remembers nothing" in member.get(path).text and "follow-up" not in member.get(path).text
    assert say(member, path, text="Two.") != path


def test_conversations_are_listed_once_each_and_found_by_any_turn(member, tenant, model):
    bundle = tenant.agent()
    long = say(member, bundle=bundle, text=f"Opening {model.script(answer()).cue}")
    other = say(member, bundle=bundle, text=model.script(answer()).cue)
    say(member, long, text=model.script(answer("Ein Ärger (100%).")).cue)

    def found(words):
        return re.findall(r'href="([^"]+)"', member.get("/playground/conversations/", params={"find": words}).text)

    assert found("") == [long, other]
    assert found("(100% äRGER opening") == [long]
    assert found("nowhere") == []


def test_a_visitor_keeps_their_conversation_on_signing_in_and_it_stays_a_visitor_s(admin, tenant, model):
    tenant.planter.configure(playground=True)
    person = Person(tenant.planter)
    path = say(person, text=model.script(look("cart.py"), answer("Before.")).cue)
    person.get(link_for(admin, tenant))
    assert path in person.get("/playground/").text
    follow_up = model.script(look("cart.py"), answer())
    assert say(person, path, text=follow_up.cue) == path and "Before." in str(follow_up.heard[0].body)
    assert "at most 8,000 characters" in person.submit(path, text="long " * 2000).text
    assert Person(tenant.planter, link_for(admin, tenant)).get(path).status_code == 404


@pytest.mark.parametrize("typed", ["", "Look at this:\n```\ncode\n```"])
def test_attached_files_come_back_whole_whatever_fences_they_hold(typed):
    files = [Attachment("a.md", "````\n\nAttached file b:\n```\nx\n```"), Attachment("empty line.txt", "")]
    message = with_attachments(typed, json.dumps([vars(file) for file in files]))
    assert split_attachments(message) == (typed, files)


def test_an_administrator_s_own_git_workspace_shows_its_commit_and_is_nobody_else_s(admin, member, tenant, tmp_path):
    def commit(subject):
        (folder / "notes.txt").write_text(subject)
        for words in ["init", "-q"], ["add", "."], ["commit", "-qm", subject]:
            subprocess.run(["git", "-c", "user.name=T", "-c", "user.email=t@localhost", *words], cwd=folder, check=True)

    (folder := tmp_path / unique("project")).mkdir()
    commit("First subject")
    page = admin.submit("/playground/workspaces/", do="add", location=f" {folder.as_uri()} ").headers["location"]
    assert "First subject" in admin.get(page).text and picked(admin.get(page), "workspace") == folder.name
    commit("Second subject")
    admin.submit(f"/playground/workspaces/?workspace={folder.name}", do="fetch")
    assert "Second subject" in admin.get(page).text
    for other in member, Person(tenant.planter):
        assert folder.name not in other.get("/playground/").text
        for picks in f"workspace={folder.name}", f"workspace=/{folder.name}", f"workspace={folder.name}&visitor=on":
            assert other.get(f"/playground/files/?{picks}").is_client_error
        assert other.submit("/playground/workspaces/", do="add", location=str(folder)).status_code == 403


def edit(person, picks, do="apply", **changes):
    basis = fields_of(person.get(f"/playground/?{picks}&panel=draft"), "based_on")["based_on"]
    fields = {"based_on": basis, "prompt": "You are a draft.", "tools": ["read_file"], "max_steps": 5, "tokens": 9000}
    return person.submit(f"/playground/draft/?{picks}", do=do, **fields | changes)


def test_a_draft_is_its_owner_s_alone(admin, member, tenant, model):
    bundle, colleague = tenant.agent(), Person(tenant.planter, link_for(admin, tenant))
    assert edit(member, f"bundle={bundle}").status_code == 302
    own, other = model.script(answer()), model.script(answer())
    path = say(member, bundle=bundle, draft=bundle, text=own.cue)
    assert "You are a draft." in str(own.heard[0].body) and own.offered == ["read_file"]
    assert colleague.get(re.search(r'data-url="([^"]+)"', member.get(path).text)[1]).status_code == 404
    assert "You have no draft" in colleague.submit("/playground/", bundle=bundle, draft=bundle, text=other.cue).text
    assert "You are a draft." not in colleague.get(f"/playground/?bundle={bundle}&panel=draft").text
    tenant.start(bundle, other).ended()
    assert "You are a draft." not in str(other.heard[0].body)
    assert edit(member, f"bundle={bundle}", do="save").status_code == 403


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"tokens": 10**12}, "agents get at most"),
        ({"max_steps": 100_000}, "agents get at most"),
        ({"wall_seconds": 100_000}, "agents get at most"),
        ({"tools": ["docs_lookup"]}, "docs_lookup is not one of the available choices"),
        ({"require_tool": "search"}, "search is not one of runtime.tools"),
        ({"prompt": "Use {{config.absent}}."}, "absent"),
    ],
    ids=str,
)
def test_a_draft_is_checked_and_gets_no_more_than_the_tenant_could(member, changes, words):
    refused = edit(member, "bundle=code-reviewer", **changes)
    assert refused.status_code == 422 and words in text_of(refused)
    assert "Use my draft" not in member.get("/playground/").text


def test_a_draft_is_saved_with_its_comments_and_never_undoes_a_newer_version_unasked(admin, tenant, model):
    files = {"skill.toml": "[runtime]\n# Few on purpose.\nmax_steps = 3\n", "prompt.md": "First."}
    bundle = tenant.install(files)
    picks = f"tenant={tenant.id}&bundle={bundle}"
    edit(admin, picks)
    opened_on = fields_of(admin.get(f"/playground/?{picks}&panel=draft"), "based_on")["based_on"]
    tenant.install(files | {"prompt.md": "Second."}, bundle)
    assert "has a newer version" in admin.get(f"/playground/?{picks}&draft={bundle}").text
    assert "Not applied yet" in edit(admin, picks, do="save", based_on=opened_on).text
    assert "now the current version" in admin.get(edit(admin, picks, do="save").headers["location"]).text
    assert "# Few on purpose.\nmax_steps = 5" in admin.get(f"/bundles/{bundle}/edit/").text
    script = model.script(answer())
    tenant.start(bundle, script).ended()
    assert "You are a draft." in str(script.heard[0].body)


def test_a_partial_answer_is_marked_in_the_conversation_and_in_its_list(member, tenant, model):
    script = model.script(look(), answer("So far."))
    page = member.get(say(member, bundle=tenant.agent({"max_steps": 2}), workspace="work", text=script.cue))
    assert "This answer is partial." in text_of(page)
    assert "partial" in text_of(member.get("/playground/conversations/"))


def test_a_test_of_guardrails_adds_no_conversation(member, tenant):
    started = member.submit(f"/bundles/{tenant.agent(budget={'wall_seconds': 1})}/drills/", tenant=tenant.id)
    assert started.status_code == 302
    assert "href" not in member.get("/playground/conversations/").text


def test_a_former_administrator_cannot_go_on_in_a_folder_of_the_server(admin, tenant, model, tmp_path):
    name, where = unique("boss"), unique("folder")
    person = add_member(admin, tenant, name)
    user = f"from django.contrib.auth.models import User; User.objects.filter(username='{name}')"
    tenant.planter.python(f"{user}.update(is_superuser=True)")
    (tmp_path / "a.txt").write_text("Not for members.")
    person.submit("/playground/workspaces/", do="add", name=where, location=str(tmp_path))
    path = say(person, workspace=where, text=model.script(look(), answer()).cue)
    run = re.search(r'data-url="/runs/(\w+)/"', person.get(path).text)[1]
    tenant.planter.python(f"{user}.update(is_superuser=False)")
    follow_up = model.script(look(), answer())
    assert person.submit(path, text=follow_up.cue).is_client_error and follow_up.heard == []
    assert person.submit(f"/playground/again/{run}/").status_code in (403, 422)
