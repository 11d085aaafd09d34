from tests.operations.helpers import succeeds
from tests.support.pages import Person, add_member
from tests.support.planter import SQLITE, Installation


def test_whoever_was_shut_out_since_the_backup_stays_out(start_planter):
    planter = start_planter()
    tenant, admin = planter.tenant(), Person(planter, planter.sign_in_link())
    issued = planter.admin.post(f"{tenant.path}/keys").json()
    kept, gone = add_member(admin, tenant, "kept"), add_member(admin, tenant, "gone")
    add_member(admin, tenant, "removed")
    succeeds(planter, "backup", "saved.tar.gz")
    planter.admin.delete(f"{tenant.path}/keys/{issued['id']}").raise_for_status()
    users = "from django.contrib.auth.models import User; users = User.objects; "
    planter.python(users + "users.get(username='gone').delete(); users.get(username='removed').tenants.clear()")
    planter.stop()

    assert "stay withdrawn" in succeeds(planter, "restore", "saved.tar.gz", "--replace")

    planter.start()
    assert planter.client(issued["api_key"]).get(tenant.path).status_code == 401
    assert tenant.api.get(tenant.path).status_code == 200
    assert [person.get("/runs/").status_code for person in (admin, kept, gone)] == [200, 200, 302]
    assert planter.python(users + "print(*users.exclude(tenants=None))") == "kept"


def test_another_installation_s_data_withdraws_nothing(tmp_path):
    source, other = (Installation(tmp_path, SQLITE, PLNT_HOME=str(tmp_path / name)) for name in "ab")
    succeeds(source, "install", "code-reviewer", "--tenant", "first")
    succeeds(other, "install", "code-reviewer", "--tenant", "second")
    succeeds(source, "backup", "saved.tar.gz")
    assert "work again" in succeeds(other, "restore", "saved.tar.gz", "--replace")
    assert other.python("from runs.models import ApiKey; print(ApiKey.objects.get().tenant)") == "first"
