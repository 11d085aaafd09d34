"""Each release leaves a data folder in stored/. Today's code must open every one and lose nothing."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from html import unescape
from pathlib import Path

import httpx
import pytest

from tests.operations.helpers import sign_in
from tests.support.model_server import answer, look
from tests.support.planter import SQLITE, Planter
from tests.support.waiting import wait_for

FOLDERS = sorted(dump.parent for dump in Path(__file__).parent.glob("stored/*/planter.sql"))


@pytest.fixture(scope="module", params=FOLDERS, ids=lambda folder: folder.name)
def stored(request):
    return request.param


@pytest.fixture(scope="module")
def facts(stored):
    return json.loads((stored / "facts.json").read_bytes())


@pytest.fixture
def old_database(stored, tmp_path):
    (home := tmp_path / "home").mkdir()
    shutil.copy(stored / "secret_key", home)
    with closing(sqlite3.connect(home / "planter.sqlite3")) as database:
        database.executescript((stored / "planter.sql").read_text(encoding="utf-8"))
    return home / "planter.sqlite3"


@pytest.fixture
def upgraded(old_database, model, tmp_path):
    planter = Planter(tmp_path, model, SQLITE)
    yield planter
    planter.stop()


def only_what_was_there(now, then):
    """A later release may add keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: only_what_was_there(now[key], then[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(only_what_was_there, now, then, strict=True))
    return now


def test_the_api_and_the_run_pages_show_all_that_was_stored(upgraded, facts):
    for path, then in facts["replies"].items():
        assert only_what_was_there(upgraded.admin.get(path).json(), then) == then, path
    runs = facts["replies"][f"/tenants/{facts['tenant']}/runs"]["runs"]
    assert len(runs) >= 5
    with httpx.Client(base_url=upgraded.url, trust_env=False) as browser:
        sign_in(browser, **facts["member"])
        for run in runs:
            page = unescape(browser.get(f"/runs/{run['run_id']}/").raise_for_status().text)
            ending = run["answer"] or (run["error"] or {}).get("message") or run["result"]["said"]
            assert run["message"] in page and ending in page
            for part in "spending", "limits", "export":
                assert browser.get(f"/runs/{run['run_id']}/{part}/").raise_for_status().text


def test_a_stored_session_goes_on_with_its_key_credential_settings_and_history(upgraded, facts, model):
    host = upgraded.admin.get("/host").json()
    host["install"]["main"]["base_url"] = model.url
    upgraded.admin.put("/host", json=host).raise_for_status()
    api, tenant = upgraded.client(facts["api_key"]), f"/tenants/{facts['tenant']}"
    session, script = f"{tenant}/sessions/{facts['conversation']}", model.script(look("cart.py"), answer("No more."))

    run_id = api.post(f"{session}/messages", json={"text": script.cue}).raise_for_status().json()["run_id"]

    assert (
        wait_for(lambda: (run := api.get(f"{tenant}/runs/{run_id}").json())["outcome"] and run)["answer"] == "No more."
    )
    assert script.heard[0].headers["authorization"] == f"Bearer {facts['credential']}"
    sent = " ".join(message["content"] or "" for message in script.heard[0].body["messages"])
    earlier = [run for run in facts["replies"][f"{tenant}/runs"]["runs"] if run["session_id"] == facts["conversation"]]
    assert len(earlier) > 1 and all(run["message"] in sent and run["answer"] in sent for run in earlier)
    assert facts["prompt"] in sent
    seqs = [event["seq"] for event in api.get(f"{session}/events").json()["events"]]
    assert seqs == list(range(1, len(seqs) + 1)) and len(seqs) > len(facts["replies"][f"{session}/events"]["events"])


def test_a_run_from_before_transcripts_says_why_it_cannot_be_continued(upgraded, facts):
    runs = f"/tenants/{facts['tenant']}/runs"
    killed = next(run for run in facts["replies"][runs]["runs"] if run["outcome"] == "killed")
    refused = upgraded.admin.post(f"{runs}/{killed['run_id']}/continue")
    assert refused.status_code == 409 and "before Planter kept transcripts" in refused.text


def test_stored_playground_conversations_are_listed_and_other_sessions_are_not(old_database, facts, request):
    with closing(sqlite3.connect(old_database)) as database, database:
        for table in "runs_session", "runs_run":
            database.execute(f"UPDATE {table} SET owner = 'user:2'")
        values = ['"playground":false', '"playground":true', facts["conversation"]]
        database.execute("UPDATE runs_session SET choice = replace(choice, ?, ?) WHERE id = ?", values)
    with httpx.Client(base_url=request.getfixturevalue("upgraded").url, trust_env=False) as browser:
        sign_in(browser, **facts["member"])
        listed = re.findall(r'href="/playground/(\w{32})/', browser.get("/playground/conversations/").text)
    assert listed == [facts["conversation"]]


def test_the_first_release_left_a_folder():
    assert "0.1" in [folder.name for folder in FOLDERS]


def test_every_change_to_a_model_has_its_migration(installation):
    done = installation.command("makemigrations", "--check", "--dry-run")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_tenant_keeps_its_installs_and_a_new_tenant_does_not_see_them(upgraded, facts):
    def own_bundles(api):
        return {bundle["name"] for bundle in api.get("/bundles").json()["bundles"] if not bundle["shipped"]}

    installs = facts["replies"][f"/tenants/{facts['tenant']}/installs"]["installs"]
    assert own_bundles(upgraded.client(facts["api_key"])) == {install["bundle"] for install in installs}
    assert own_bundles(upgraded.tenant().api) == set()
