import shlex
import subprocess
import sys

import pytest

from console.views.tool_servers.form import first_values
from runs.config import bundles, policy
from runs.config.tool_servers import ToolServerEdit
from runs.kernel.documents.host import parse_host
from runs.models import Install, Tenant
from tests.kernel.tool_servers.support import HERE, SECRET, rough
from tests.support.rig import agent, host_document

pytestmark = pytest.mark.django_db
LIST, NEW, DOCS = "/admin/tool-servers/", "/admin/tool-servers/+new/", "/admin/tool-servers/docs/"
COMMAND = shlex.join([rough()["command"], *rough()["args"]])
SOUND = {"alias": "new", "command": COMMAND, "effect:erase": "write"}


@pytest.fixture
def install():
    Tenant.objects.create(id="acme")

    def save(**settings):
        server = {"source": "mcp", "transport": rough(), "tools": {"act": {"effect": "read"}}, "tenants": ["acme"]}
        credentials = {"docs": {"literal": SECRET}}
        document = host_document("http://model.test", install={"docs": server | settings}, credentials=credentials)
        return policy.save(parse_host(document), "someone else")

    return save


@pytest.fixture
def opened(admin_client):
    """Opens a server's form now, and gives a function that sends it later."""

    def open_form(alias=None):
        values = first_values(ToolServerEdit(), alias)

        def send(changes=None, action="save"):
            data = {name: value for name, value in (values | (changes or {})).items() if value is not None}
            return admin_client.post(f"{LIST}{alias}/" if alias else NEW, data | {"action": action})

        return send

    return open_form


def servers():
    return policy.host_in_force().tool_servers


@pytest.mark.parametrize("url", [LIST, NEW, DOCS, f"{DOCS}check/", f"{DOCS}remove/"])
def test_only_administrators_get_in(client, django_user_model, install, url):
    install()
    assert client.get(url).url.startswith("/sign-in/")
    client.force_login(django_user_model.objects.create_user("member", is_staff=True))
    assert (client.get(url).status_code, client.post(url).status_code) == (403, 403)


def test_a_check_lists_the_tools_as_text_and_saves_nothing(opened):
    send = opened()
    page = send({"alias": "docs", "command": COMMAND}, "check")
    assert "The server works." in page.text and "Erase &lt;b&gt;all" in page.text and servers() == {}
    send(send(page.context["form"].values, "all").context["form"].values)
    assert {name: tool.effect for name, tool in servers()["docs"].tools.items()} == {"act": "write", "erase": "write"}


def test_a_server_at_an_address_is_checked_and_saved_with_its_key_encrypted(opened):
    send = opened()
    with subprocess.Popen([sys.executable, HERE / "sdk_server.py", "http"], stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
            page = send(
                {"alias": "docs", "transport": "http", "url": url, "key_from": "literal", "key": SECRET}, "check"
            )
        finally:
            server.kill()
    assert "The server works." in page.text and "Look a topic up." in page.text and SECRET not in page.text
    send(page.context["form"].values | {"effect:lookup": "read"})
    assert policy.host_in_force().credentials[servers()["docs"].transport.credential].literal == SECRET
    assert SECRET not in str(policy.revision().document)


def test_a_failed_check_gives_the_server_s_own_words_without_its_secret(opened):
    secret = {"row-0-name": "TOKEN", "row-0-from": "literal", "row-0-secret": SECRET}
    page = opened()(SOUND | secret | {"command": "sh -c 'echo Bad $TOKEN >&2; exit 3'"}, "check")
    assert "The check failed." in page.text and "Bad [redacted]" in page.text and SECRET not in page.text


@pytest.mark.parametrize(
    "transport",
    [
        rough("two words", "it's", "", "~/as-written", env={"MODE": " fast", "TOKEN": {"credential": "docs"}}, cwd="/"),
        rough("--token=in-clear", env={"OLD_TOKEN": "in-clear"}),
        {"type": "streamable_http", "url": "https://docs.test/mcp?key=in-clear", "credential": "docs"},
    ],
)
def test_saving_an_untouched_form_keeps_every_setting_and_no_page_shows_a_key(admin_client, opened, install, transport):
    tools = {"find-page": {"as": "find", "effect": "read"}, "edit_file": {"effect": "write"}}
    before = install(transport=transport, tools=tools)
    pages = admin_client.get(LIST).text + admin_client.get(DOCS).text
    assert SECRET not in pages and "in-clear" not in pages
    opened("docs")()
    assert (policy.revision().number, policy.revision().document) == (before.number + 1, before.document)


def test_a_name_that_bundles_could_not_use_gets_another(opened, install):
    install()
    opened()(SOUND | dict.fromkeys(["effect:find-page", "effect:read_file", "effect:act"], "read"))
    assert servers()["new"].remote_names.keys() == {"erase", "find_page", "new_read_file", "new_act"}


@pytest.mark.parametrize(
    "typed, field",
    [
        ({"alias": "docs"}, "alias"),
        ({"alias": "two words"}, "alias"),
        ({"command": ""}, "command"),
        ({"command": "server 'open"}, "command"),
        ({"command": "cd /srv && server"}, "command"),
        ({"command": "MODE=fast server"}, "command"),
        ({"command": '{"command": "server"}'}, "command"),
        ({"command": "server --api-key letmein"}, "command"),
        ({"command": "server postgres://me:letmein@db.test/shop"}, "command"),
        ({"row-0-name": "WIKI_TOKEN", "row-0-from": "text", "row-0-value": "letmein"}, "row-0-value"),
        ({"row-0-name": "WIKI_TOKEN", "row-0-from": "env", "row-0-value": "letmein"}, "row-0-value"),
        ({"row-0-name": "WIKI_TOKEN=letmein", "row-0-from": "text"}, "row-0-name"),
        ({"row-0-name": "WIKI_TOKEN", "row-0-from": "literal"}, "row-0-secret"),
        ({"transport": "http", "url": "docs.test/mcp"}, "url"),
        ({"transport": "http", "url": "https://docs.test/mcp?token=letmein"}, "url"),
        ({"transport": "http", "url": "https://docs.test", "key_from": "env", "key_env": "letmein"}, "key_env"),
        ({"as:erase": "gsk_letmein" + "Qm7xT2" * 6}, "as:erase"),
        ({"as:erase": "plan"}, "as:erase"),
        ({"as:erase": "act"}, "__all__"),
        ({"tenants": ["nobody"]}, "tenants"),
    ],
)
def test_an_error_sits_at_its_field_and_repeats_no_key(opened, install, typed, field):
    before = install()
    page = opened()(SOUND | typed)
    assert (list(page.context["form"].errors), policy.revision()) == ([field], before)
    assert "letmein" not in page.text


def test_a_stored_secret_does_not_follow_to_another_program(opened, install):
    install(transport=rough(env={"TOKEN": {"credential": "docs"}}))
    assert "paste it again" in opened("docs")({"command": "cat"}).context["form"].errors["row-0-secret"][0]


@pytest.mark.parametrize(
    "typed, words",
    [
        ({"command": "no-such-docs-server"}, "no-such-docs-server was not found"),
        ({"effect:erase": "read"}, "erase is declared read"),
        ({"effect:gone": "read"}, "The server has no gone"),
        ({"effect:act": "", "effect:erase": "write"}, "The bundle needs-act will be refused"),
        ({"tenants": []}, "The bundle needs-act will be refused for acme"),
    ],
)
def test_a_change_that_breaks_runs_or_read_only_mode_is_saved_only_on_purpose(opened, install, typed, words):
    before = install()
    bundles.store(agent({"tools": ["act"]}, name="needs-act"), "someone")
    Install.objects.create(tenant_id="acme", bundle_id="needs-act", config={})
    send = opened("docs")
    values = send(typed, "check").context["form"].values
    asked = send(values)
    assert words in " ".join(asked.context["warnings"]) and policy.revision() == before
    assert send(values | {"accepted": asked.context["accepted"]}).url == LIST


def test_a_stale_form_does_not_bring_back_a_grant(opened, install):
    install()
    send = opened("docs")
    install(tenants=[])
    page = send({"effect:act": "write"})
    assert "Tenants that may use it: acme →" in page.text and servers()["docs"].tools["act"].effect == "read"
    send(page.context["form"].values)
    assert (servers()["docs"].tenants, servers()["docs"].tools["act"].effect) == ([], "write")


def test_removing_warns_of_bundles_and_takes_the_server_s_secret_along(admin_client, install):
    saved = install(transport=rough(env={"TOKEN": {"credential": "docs"}}))
    bundles.store(agent({"tools": ["act"]}, name="needs-act"), "someone")
    assert "needs-act" in admin_client.get(f"{DOCS}remove/").text
    admin_client.post(f"{DOCS}remove/", {"based_on": saved.number})
    assert (servers(), list(policy.host_in_force().credentials)) == ({}, ["key"])
