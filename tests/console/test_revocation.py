"""Losing a right ends what was opened with it, before anything more is sent."""

import aiohttp
import pytest

from tests.support.model_server import answer, hang
from tests.support.pages import Person, add_member
from tests.support.planter import unique
from tests.support.sockets import FORBIDDEN, page_socket, read_to_the_end

CHANGES = {
    "removed": "user.tenants.clear()",
    "deactivated": "user.is_active = False; user.save()",
    "deleted": "user.delete()",
    "given another password": "user.set_password('another-password'); user.save()",
}


def new_member(tenant):
    name = unique("member")
    return name, add_member(Person(tenant.planter, tenant.planter.sign_in_link()), tenant, name)


def change_user(planter, name, change):
    planter.python(f"from django.contrib.auth.models import User; user = User.objects.get(username={name!r}); {change}")


def test_a_revoked_key_s_stream_hears_nothing_more_while_another_key_s_goes_on(tenant, model):
    admin = tenant.planter.admin
    issued = admin.post(f"{tenant.path}/keys", json={"name": "ci"}).json()
    revoked, run = tenant.planter.client(issued["api_key"]), tenant.start(tenant.agent(), model.script(hang()))
    stream = f"{run.session}/stream?until_idle=1"
    with revoked.stream("GET", stream) as cut, tenant.api.stream("GET", stream) as kept:
        admin.delete(f"{tenant.path}/keys/{issued['id']}").raise_for_status()
        run.kill()
        assert b"killed" not in cut.read()
        assert b"run_stopped" in kept.read()
    assert revoked.get(stream).status_code == 401


def test_a_key_that_another_process_revokes_ends_even_a_silent_stream(tenant, model):
    run = tenant.start(tenant.agent(), model.script(answer()))
    run.ended()
    with tenant.api.stream("GET", f"{run.session}/stream", timeout=10) as stream:
        tenant.planter.python(f"from runs.models import ApiKey; ApiKey.objects.get(tenant={tenant.id!r}).delete()")
        assert b"run_stopped" in stream.read()


async def test_signing_out_closes_a_run_s_socket_before_its_next_event(tenant, model):
    _, member = new_member(tenant)
    run = tenant.start(tenant.agent(), model.script(hang()))
    async with page_socket(member, f"/runs/{run.id}/socket/") as socket:
        await socket.send_json({"after": 0})
        await socket.receive_str()
        assert member.submit("/sign-out/").status_code == 302
        run.kill()
        assert "Killed by" not in await read_to_the_end(socket)
        assert socket.close_code == FORBIDDEN


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
async def test_a_member_s_sockets_close_when_the_member_is(tenant, model, change):
    name, member = new_member(tenant)
    run = tenant.start(tenant.agent(), model.script(hang()))
    async with (
        page_socket(member, f"/runs/{run.id}/socket/") as view,
        page_socket(member, "/playground/repl/socket/?workspace=work") as repl,
    ):
        await view.send_json({"after": 0})
        await repl.send_json({"source": "read_file('a.txt')"})
        assert "This is file a." in await repl.receive_str()
        change_user(tenant.planter, name, change)
        assert await read_to_the_end(repl) == ""
        await read_to_the_end(view)
        assert (view.close_code, repl.close_code) == (FORBIDDEN, FORBIDDEN)
    with pytest.raises(aiohttp.WSServerHandshakeError):
        async with page_socket(member, f"/runs/{run.id}/socket/"):
            pass
    assert run.kill()
