import os
import subprocess
import time
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session as SignIn
from django.utils import timezone

from console.operations import retention
from console.operations.totals import RunningTotals
from runs.journal import search_index
from runs.models import BundleVersion, Event, Receipt, Run, SearchEntry, Session, Setup, SignInTries, VisitorRuns
from runs.models.fields import id_floor, new_id
from tests.operations.helpers import ended_run, hanging_run, metrics_of, refuses, succeeds, writing_run


@pytest.fixture
def add_run(db):
    """Stores a run that ended some days ago, or with None a live one."""
    version = BundleVersion.objects.create(name="old", digest="0", files={})
    setup = Setup.objects.create(id="0", version=version, limits={}, recipe={"place": None})

    def add(days, session=None, model="main", **more):
        at = timezone.now() - timedelta(days or 0)
        id = id_floor(at) + new_id()[13:]
        session = session or Session.objects.create(id=id, created_at=at, choice={})
        ending = {} if days is None else {"ended_at": at, "outcome": "ok", "tokens": 5, "charged_microusd": 7}
        run = Run.objects.create(id=id, session=session, setup=setup, created_at=at, model=model, **ending, **more)
        first = session.events.count() + 1
        Event.objects.bulk_create(Event(session=session, run=run, seq=first + n, ts=0) for n in range(3))
        amounts = dict.fromkeys(("reserved_tokens", "charged_tokens", "prompt_tokens", "completion_tokens"), 5)
        Receipt.objects.create(run=run, attempt=1, model=model, charged_microusd=7, **amounts)
        return run

    return add


def test_whole_sessions_go_by_the_age_of_their_last_run(add_run, monkeypatch):
    monkeypatch.setattr(retention, "SESSIONS_PER_BATCH", 2)
    monkeypatch.setattr(retention, "ROWS_PER_BATCH", 2)
    for days in range(40, 45):
        add_run(35, add_run(days).session)
    staying = {add_run(1, add_run(50).session).session, add_run(None, add_run(50).session).session}

    search_index.catch_up()
    assert SearchEntry.objects.count() > 4

    pruned = retention.prune(30)

    assert SearchEntry.objects.count() <= 4
    assert (pruned.sessions, pruned.runs) == (5, 10)
    assert set(Session.objects.all()) == staying
    assert [rows.objects.count() for rows in (Run, Receipt, Event, Setup)] == [4, 4, 12, 1]


def test_a_session_that_gets_a_message_meanwhile_stays(add_run, monkeypatch):
    session = add_run(40).session
    # The last thing that is asked between choosing a session and deleting it.
    monkeypatch.setattr(retention, "has_copy", lambda *_: not add_run(None, session))
    assert retention.prune(30).sessions == 0
    assert session.events.count() == 6


def test_what_an_interrupted_prune_left_goes_with_the_next(add_run):
    run = add_run(40)
    retention._delete_sessions(Session.objects.all(), [run.session_id])
    assert Event.objects.exists()
    retention.prune(30)
    assert not Event.objects.exists() and not Receipt.objects.exists()


def test_without_a_retention_only_what_has_expired_goes(add_run):
    add_run(4000)
    for key, hours in ("old", -1), ("current", 1):
        for counter in SignInTries, VisitorRuns:
            counter.objects.create(key=key, expires_at=timezone.now() + timedelta(hours=hours))
        SignIn.objects.create(session_key=key, expire_date=timezone.now() + timedelta(hours=hours))
    assert retention.prune(None, dry_run=True).expired == retention.prune(None).expired == 3
    assert (
        SignInTries.objects.get().key == VisitorRuns.objects.get().key == SignIn.objects.get().session_key == "current"
    )
    assert Run.objects.exists()


def test_totals_count_each_run_once_across_late_endings_and_prunes(add_run):
    totals = RunningTotals()
    add_run(40), add_run(1), add_run(0, model="drill:loop")
    slow = Run.objects.filter(id=add_run(2).id)
    slow.update(ended_at=None)
    assert totals.current() == {"outcome:ok": 3}
    slow.update(ended_at=timezone.now())
    for days in 36_500, 30, 0:
        retention.prune(days)
        assert totals.current() == RunningTotals().current() == {"outcome:ok": 4}


def test_pruning_beside_a_server_spares_live_runs_and_unfetched_changes(start_planter):
    planter = start_planter(PLNT_READ_ONLY="0")
    planter.configure()
    tenant = planter.tenant()
    plain, fetched, unfetched = ended_run(tenant), writing_run(tenant), writing_run(tenant)
    tenant.api.get(f"{fetched.session}/patch").raise_for_status()
    live, _ = hanging_run(tenant)

    def remaining():
        return {run["run_id"] for run in tenant.api.get(f"{tenant.path}/runs").json()["runs"]}

    plan = succeeds(planter, "prune", "--days", 0, "--dry-run")
    assert plan.startswith("Would remove 2 sessions with 2 runs, 1 private workspace") and len(remaining()) == 4
    assert live.now()["status"] == "running"
    assert succeeds(planter, "prune", "--days", 0) == plan.replace("Would remove", "Removed")
    assert remaining() == {unfetched.id, live.id} and unfetched.session_id in plan
    assert tenant.api.post(f"{plain.session}/messages", json={"text": "More."}).status_code == 404
    assert (planter.home / "copies" / unfetched.session_id / "files/new.txt").exists()

    succeeds(planter, "prune", "--days", 0, "--force")
    assert remaining() == {live.id} and not any((planter.home / "copies").iterdir())
    assert metrics_of(planter)["planter_runs_total ok"] == 3
    assert live.kill()


def test_only_the_clones_of_removed_workspaces_go(start_planter, tmp_path):
    planter = start_planter()
    tenant = planter.tenant()
    for name in "kept", "removed":
        (repository := tmp_path / name).mkdir()
        (repository / name).touch()
        for words in "init -q", "add .", "-c user.name=t -c user.email=t@t commit -qm first":
            subprocess.run(["git", *words.split()], cwd=repository, check=True)
        planter.admin.post(f"{tenant.path}/workspaces", json={"name": name, "git": f"file://{repository}"})
    planter.python("from runs.models import Workspace; Workspace.objects.get(name='removed').delete()")
    assert "0 unused clones" in succeeds(planter, "prune")  # It might be about to get its workspace.
    for store in planter.home.glob("clones/*"):
        os.utime(store, (time.time() - 7200,) * 2)
    assert "1 unused clone " in succeeds(planter, "prune")
    assert [file.name for file in planter.home.glob("clones/*/checkout-*/[!.]*")] == ["kept"]


def test_the_days_come_from_the_option_or_the_setting(installation):
    assert "Every run is kept" in succeeds(installation, "prune")
    assert "Every run is kept" not in succeeds(installation, "prune", env={"PLNT_RETENTION_DAYS": "9"})
    assert "--days must be" in refuses(installation, "prune", "--days", -1)
