import io
import json
import os
import tarfile

import pytest

from console.operations.backup import archive
from runs.kernel.errors import Refusal
from tests.operations.helpers import hanging_run, refuses, succeeds, writing_run
from tests.support.model_server import answer
from tests.support.planter import SQLITE, Installation
from tests.support.rig import KEY

MIGRATE_AS_BEFORE = """
from django.core.management import call_command
for target in ["runs"], ["admin"], ["auth"], ["sessions"], ["procrastinate", "0041"]:
    call_command("migrate", *target, verbosity=0)
"""


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    source = Installation(tmp_path_factory.mktemp("source"), SQLITE, migrated=True)
    succeeds(source, "signin")
    succeeds(source, "backup", "saved.tar.gz")
    return source.folder / "saved.tar.gz"


@pytest.fixture
def empty(tmp_path):
    return Installation(tmp_path, SQLITE)


def rewritten(backup, target, contents=None, extra=()):
    with tarfile.open(backup) as old, tarfile.open(target, "w:gz") as new:
        for member in old:
            content = (contents or {}).get(member.name) or old.extractfile(member).read()
            member.size = len(content)
            new.addfile(member, io.BytesIO(content))
        for name, kind, link in extra:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, link
            new.addfile(member)
    return target


def test_a_backup_of_a_running_server_brings_everything_back(start_planter, model):
    planter = start_planter(PLNT_READ_ONLY="0")
    planter.configure()
    tenant = planter.tenant()
    done, (live, unanswered) = writing_run(tenant), hanging_run(tenant)
    before = done.now(), done.events(), tenant.api.get(f"{done.session}/patch").text

    succeeds(planter, "backup", "saved.tar.gz")

    assert (planter.folder / "saved.tar.gz").stat().st_mode & 0o777 == 0o600
    assert "Another process" in refuses(planter, "restore", "saved.tar.gz", "--replace")
    later = planter.tenant()
    planter.stop()
    (planter.home / "secret_key").write_text("another key")
    (planter.home / "copies" / done.session_id / "files/new.txt").write_text("changed since")
    assert "--replace" in refuses(planter, "restore", "saved.tar.gz")

    assert "lost: 1 run" in succeeds(planter, "restore", "saved.tar.gz", "--replace")

    (aside,) = planter.home.glob("replaced-*")
    assert (aside / "secret_key").read_text() == "another key" and any(aside.glob("copies/*/files/new.txt"))
    assert any(aside.glob("database.pgdump" if planter.env["DATABASE_URL"] else "planter.sqlite3"))
    planter.start()
    assert (done.now(), done.events(), tenant.api.get(f"{done.session}/patch").text) == before
    assert later.api.get(f"{later.path}/runs").status_code == 401
    assert live.now()["outcome"] == "lost"
    assert live.then(script := model.script(answer("Back."))).ended()["answer"] == "Back."
    assert script.heard[0].headers["authorization"] == f"Bearer {KEY}" and len(unanswered.heard) == 1


def test_a_backup_moves_to_a_new_installation_and_its_queued_runs_never_start(start_planter, model, fresh):
    planter = start_planter(PLNT_MAX_LIVE_RUNS="1")
    planter.configure()
    tenant = planter.tenant()
    hanging_run(tenant)
    assert tenant.start(tenant.agent(), model.script(answer())).now()["status"] == "queued"
    succeeds(planter, "backup", "saved")
    assert "was here" not in succeeds(fresh, "restore", planter.folder / "saved")
    outcomes = "from runs.models import Run; print(*Run.objects.values_list('outcome', flat=True))"
    assert fresh.python(outcomes) == "lost lost"


def test_a_cluster_s_backup_from_before_an_upgrade_goes_back_over_the_upgraded_data(services, tmp_path):
    cluster = Installation(tmp_path, tuple(service.url for service in services))
    cluster.python(MIGRATE_AS_BEFORE)
    succeeds(cluster, "backup", "before")
    succeeds(cluster, "signin")
    succeeds(cluster, "restore", "before", "--replace")
    assert "/sign-in/" in succeeds(cluster, "signin")


def test_a_damaged_database_can_be_replaced(empty, backup):
    empty.home.mkdir()
    (empty.home / "planter.sqlite3").write_text("damaged")
    assert "was here" in succeeds(empty, "restore", backup, "--replace")
    assert "/sign-in/" in succeeds(empty, "signin", "admin")


def test_a_backup_overwrites_nothing_unasked(empty):
    assert "no data" in refuses(empty, "backup", "file")
    succeeds(empty, "signin")
    (file := empty.folder / "file").write_text("mine")
    assert "--overwrite" in refuses(empty, "backup", file) and file.read_text() == "mine"
    assert "not a file" in refuses(empty, "backup", ".", "--overwrite")
    assert "not a folder" in refuses(empty, "backup", "missing/file")
    succeeds(empty, "backup", file, "--overwrite")
    assert tarfile.is_tarfile(file) and sorted(os.listdir(empty.folder)) == ["file", "home"]


@pytest.mark.parametrize(
    ("changed", "cause"),
    [({"migrations": ["9999_later"]}, "newer Planter"), ({"database": "PostgreSQL"}, "DATABASE_URL"), ({}, "damaged")],
)
def test_a_backup_that_cannot_be_used_changes_nothing(empty, backup, changed, cause):
    manifest = {"database": "SQLite", "migrations": [], "made_at": "2027-01-01T00:00:00Z"} | changed
    contents = {archive.MANIFEST: json.dumps(manifest).encode(), archive.DATABASE: b"no database"}
    assert cause in refuses(empty, "restore", rewritten(backup, empty.folder / "bad", contents))
    assert os.listdir(empty.home) == ["secret_key"]


def test_a_secret_key_that_could_not_read_the_credentials_is_refused(empty, backup):
    assert "PLNT_SECRET_KEY" in refuses(empty, "restore", backup, env={"PLNT_SECRET_KEY": "another key"})


@pytest.mark.parametrize(
    "spoil", [lambda b: b"", lambda b: b"text", lambda b: b[:-4], lambda b: b[:3000], lambda b: b[:-8] + bytes(8)]
)
def test_a_damaged_file_is_refused(backup, tmp_path, spoil):
    (tmp_path / "bad").write_bytes(spoil(backup.read_bytes()))
    with pytest.raises(Refusal, match="not a whole Planter backup"):
        archive.unpack(tmp_path / "bad", tmp_path)


def test_no_member_lands_outside_the_target(backup, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    file, folder, link = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE
    copy = [("copies/s", folder, ""), ("copies/s/files", folder, "")]
    cases = [
        [("../outside/x", file, "")],
        [(f"{outside}/x", file, "")],
        [("copies/..", folder, "")],
        [("copies/s/fetched", link, f"{outside}/x")],
        [("copies/s/files/l", link, str(outside)), ("copies/s/files/l/x", file, "")],
        [("copies/s/files/l", link, f"{outside}/x"), ("copies/s/files/l", file, "")],
        [("copies/s/files/l", tarfile.LNKTYPE, "secret_key")],
    ]
    for number, members in enumerate(cases):
        (target := tmp_path / str(number)).mkdir()
        with pytest.raises(Refusal):
            archive.unpack(rewritten(backup, tmp_path / "bad", extra=copy + members), target)
        assert not os.listdir(outside)


def test_a_copy_keeps_its_links_modes_names_and_age(empty):
    succeeds(empty, "signin")
    (files := empty.home / "copies/s/files").mkdir(parents=True)
    (files / (odd := os.fsdecode(b"caf\xe9 \n.sh"))).touch(0o700)
    (files / "link").symlink_to("../../../secret_key")
    os.mkfifo(files / "pipe")
    os.utime(files.parent, (1000, 1000))
    succeeds(empty, "backup", "saved")
    succeeds(empty, "restore", "saved", "--replace")
    assert sorted(os.listdir(files)) == [odd, "link"] and (files / "link").is_symlink()
    assert os.access(files / odd, os.X_OK) and files.parent.stat().st_mtime == 1000
