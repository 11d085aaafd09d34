import io
import json
import zipfile

import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile

from runs.config import bundles as library
from runs.config import tenants
from runs.kernel.documents.bundle import load_bundle, load_folder
from runs.kernel.errors import Refusal
from runs.models import Bundle, Install
from tests.support.pages import fields_of, text_of

MANIFEST = '[runtime]\ntools = ["read_file"]\nrequire_tool = "read_file"\n'
CLEAN = {"prompt.md": "Read.\n", "skill.toml": MANIFEST}
EDIT = "/bundles/mine/edit/"


def store(files, name="mine"):
    return library.store(load_bundle(files, name), "bo")


def stored_files(name="mine"):
    return Bundle.objects.get(name=name).current.files


def upload_zip(client, members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as folder:
        for path, contents in members.items():
            folder.writestr(path, contents)
    return client.post("/bundles/+upload/", {"files": SimpleUploadedFile("mine.zip", archive.getvalue())}, follow=True)


@pytest.fixture
def mine(acme):
    store(CLEAN)
    return library.install(acme, "mine", {}, "bo")


@pytest.fixture
def member(client, acme):
    acme.members.add(user := User.objects.create_user("ada"))
    client.force_login(user)
    return client


def test_a_member_sees_and_installs_only_shipped_shared_and_own_bundles(member, mine):
    other = tenants.create_tenant("other", "bo")
    library.install(other, store(CLEAN, "theirs").name, {}, "bo")
    library.set_shared(store(CLEAN, "common"), True, "bo")
    listed = {each["row"].name for each in member.get("/bundles/").context["bundles"]}
    assert {"mine", "common", "code-reviewer"} <= listed and "theirs" not in listed
    for part in "", "drills/", "install/?tenant=acme":
        assert member.get(f"/bundles/theirs/{part}").status_code == 404
    for name in "theirs", "common":
        member.post(f"/bundles/{name}/install/?tenant=acme", {"install": ""})
    assert [install.bundle_id for install in Install.objects.filter(tenant="acme")] == ["common", "mine"]
    other.members.add(User.objects.get(username="ada"))
    assert member.post("/bundles/theirs/install/?tenant=acme", {"install": ""}).status_code == 404


def test_a_member_sees_no_earlier_version(member, mine):
    earlier = mine.bundle.current.digest
    store({"prompt.md": "Later."})
    assert member.get(f"/bundles/mine/?version={earlier}").status_code == 404


def test_a_bundle_is_shared_and_deleted_from_its_page_and_a_shipped_one_stays(admin_client, mine):
    admin_client.post("/bundles/mine/change/", {"shared": "1"})
    assert Bundle.objects.values_list("shared", "playground").get(name="mine") == (True, False)
    assert admin_client.post("/bundles/parent/delete/").status_code == 409
    admin_client.post("/bundles/mine/delete/")
    assert not Install.objects.exists() and admin_client.get("/bundles/mine/").status_code == 404


def test_a_faulty_edit_comes_back_as_typed(admin_client, mine):
    broken = admin_client.post(EDIT, {"file:prompt.md": "Mine.", "file:skill.toml": "[budgit]"})
    assert broken.status_code == 422 and "did you mean budget" in broken.text and "Mine." in broken.text


def test_a_stale_edit_keeps_the_files_that_another_changed(admin_client, mine):
    stale = fields_of(admin_client.get(EDIT)) | {"file:prompt.md": "Mine."}
    theirs = {"skill.toml": MANIFEST + "max_steps = 3\n", "notes.md": "New.\n"}
    store(CLEAN | theirs)
    warned = admin_client.post(EDIT, stale)
    assert warned.status_code == 409 and "skill.toml kept" in text_of(warned)
    admin_client.post(EDIT, fields_of(warned))
    assert stored_files() == theirs | {"prompt.md": "Mine."}


def test_going_back_to_a_version_does_not_undo_one_unseen(admin_client, mine):
    first = mine.bundle.current.digest
    store({"prompt.md": "Second."})
    page = admin_client.get(f"/bundles/mine/?version={first}")
    assert "-Read. +Second." in text_of(page)
    store({"prompt.md": "Third."})
    warned = admin_client.post("/bundles/mine/change/", fields_of(page, "replacing") | {"version": first}, follow=True)
    assert "+Third." in text_of(warned) and stored_files() == {"prompt.md": "Third."}
    admin_client.post("/bundles/mine/change/", fields_of(warned, "replacing") | {"version": first})
    assert stored_files() == CLEAN


@pytest.mark.parametrize(
    "files, fault",
    [
        ({"prompt.md": "Be {{config.tone}}."}, "The runs of acme would be refused: config.tone"),
        (CLEAN | {"skill.toml": "[limits]\nrun_duration_ms = 86000000"}, "Every run would be refused"),
    ],
)
def test_a_version_that_would_break_runs_is_saved_only_on_purpose(admin_client, mine, files, fault):
    typed = {f"file:{name}": text for name, text in files.items()}
    assert fault in admin_client.post(EDIT, typed | {"check": 1}).text
    for asked in admin_client.post(EDIT, typed), upload_zip(admin_client, files):
        assert fault in asked.text and stored_files() == CLEAN
    saved = admin_client.post(EDIT, fields_of(asked) | {"despite": asked.context["despite"]}, follow=True)
    assert stored_files() == files and 'class="note good"' not in saved.text
    assert "Its runs are refused." in admin_client.get("/tenants/acme/").text


def test_a_tenant_s_page_names_the_version_that_an_install_uses(admin_client, mine):
    version = store(CLEAN | {"skill.toml": '[meta]\nversion = "2.1.0"'}).current
    assert f"mine 2.1.0 {version.digest[:8]}" in text_of(admin_client.get("/tenants/acme/"))


def test_settings_that_the_schema_does_not_list_are_edited_as_json(admin_client, acme):
    store({"prompt.md": "Go.", "config_schema.json": json.dumps({"type": "object"})})
    path = "/bundles/mine/install/?tenant=acme"
    for faulty in "[]", "{", '{"a": NaN}', '{"a": "\\u0000"}', '{"a": "\\ud800"}':
        assert admin_client.post(path, {"config-+others": faulty}).context["form"].errors, faulty
    admin_client.post(path, {"config-+others": '{"tone": "kind"}'})
    stale = fields_of(admin_client.get(path)) | {"save": ""}
    library.install(acme, "mine", {"tone": "blunt"}, "bo")
    assert "was changed while you were working" in admin_client.post(path, stale).text
    assert Install.objects.get().config == {"tone": "blunt"}
    Install.objects.all().delete()
    admin_client.post(path, {"save": ""})
    assert not Install.objects.exists()


@pytest.mark.parametrize(
    "members",
    [
        CLEAN,
        {"mine/prompt.md": "\ufeffRead.\r\n", "mine/Skill.toml": MANIFEST, "mine/desktop.ini": b"\xff\xfe["},
        {"mine\\": "", "mine\\PROMPT.MD": "Read.\n", "mine\\skill.toml.txt": MANIFEST},
        {f"a/mine/{name}": text for name, text in CLEAN.items()} | {"a/README.md": "Outer.", "a/.DS_Store": b"\xff"},
        CLEAN | {"__MACOSX/._prompt.md": b"\xff\0", "skill.toml.bak": "old", "logo.png": b"\x89PNG\xff"},
    ],
)
def test_a_zip_as_people_make_it_is_the_same_as_a_clean_one(admin_client, members):
    upload_zip(admin_client, members)
    assert stored_files() == CLEAN


@pytest.mark.parametrize("name", ["skill (1).toml", "skills.toml", "skill.yaml", "skill - Copy.toml", "skill.toml.rtf"])
def test_a_misnamed_manifest_is_refused_by_its_name(admin_client, tmp_path, name):
    files = {"prompt.md": "Read.", name: MANIFEST}
    assert f"Nothing was stored. {name}: would not be read" in text_of(upload_zip(admin_client, files))
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    with pytest.raises(Refusal, match=r"rename it to skill\.toml"):
        load_folder(tmp_path)


def test_a_zip_of_two_bundles_or_of_nothing_stores_none(admin_client):
    assert "2 bundles, in a/, b/" in upload_zip(admin_client, {"a/prompt.md": "A.", "b/prompt.md": "B."}).text
    assert "prompt.md: missing" in upload_zip(admin_client, {}).text
    broken = admin_client.post("/bundles/+upload/", {"files": SimpleUploadedFile("a.zip", b"no")}, follow=True)
    assert "a.zip: cannot be unzipped" in broken.text and not Bundle.objects.exists()


def test_loose_files_may_come_with_a_desktop_s_litter(admin_client):
    files = {"prompt.md": b"Read.\n", "SKILL.TOML": MANIFEST.encode(), ".DS_Store": b"\xff", "notes.txt": b"x"}
    uploads = [SimpleUploadedFile(name, contents) for name, contents in files.items()]
    saved = admin_client.post("/bundles/+upload/", {"files": uploads, "name": "mine"}, follow=True)
    assert stored_files() == CLEAN and "does not use them: notes.txt" in saved.text
