"""Planter behind a real nginx, with the configuration that the manual gives."""

import asyncio
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack, suppress

import aiohttp
import httpx
import pytest

from tests.operations.helpers import post_form, sign_in, succeeds
from tests.support.planter import ADMIN_TOKEN, ROOT, SQLITE, Installation
from tests.support.waiting import wait_for

SELF_SIGNED = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext"
DRILL = {"bundle": "code-reviewer", "workspace": "demo:shop", "model": "drill:hang", "text": "Go."}


class Site(Installation):
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as outer, socket.create_server(("127.0.0.1", 0)) as inner:
            self.outer, self.inner = outer.getsockname()[1], inner.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.outer}"
        super().__init__(folder, SQLITE, migrated=True, PLNT_URL=self.url)
        subprocess.run(["openssl", *SELF_SIGNED.split(), "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)
        self.tls = ssl.create_default_context(cafile=folder / "cert.pem")

    def nginx_configuration(self):
        server = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)[1]
        server = server.replace("listen 443", f"listen 127.0.0.1:{self.outer}").replace(":8787", f":{self.inner}")
        paths = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        http = f"access_log off; {paths} {server.replace('/etc/planter', str(self.folder))}"
        return f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {http} }}"

    def client(self, address="127.0.0.1", **headers):
        transport = httpx.HTTPTransport(verify=self.tls, local_address=address)
        return httpx.Client(base_url=self.url, transport=transport, headers=headers, timeout=30, trust_env=False)

    def is_up(self):
        with suppress(httpx.TransportError), self.client() as client:
            return client.get("/v1/health").is_success


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    for program in "nginx", "openssl":
        if not shutil.which(program):
            pytest.skip(f"needs the program {program}")
    site = Site(tmp_path_factory.mktemp("site"))
    site.python("from runs.models import Controls; Controls(pk=1, playground_open=True).save()")
    (site.folder / "nginx.conf").write_text(site.nginx_configuration())
    with ExitStack() as stack:
        nginx = subprocess.Popen(["nginx", "-p", site.folder, "-c", "nginx.conf", "-e", "nginx.log"])
        for process in nginx, site.spawn("serve", "--port", site.inner, stderr=None):
            stack.callback(stack.enter_context(process).terminate)
        wait_for(site.is_up, 90)
        yield site


def test_the_deployment_checks_find_nothing(installation):
    env = {"PLNT_URL": "https://planter.example.com"}
    assert "no issues" in succeeds(installation, "check", "--deploy", "--fail-level", "WARNING", env=env)


def test_signing_in_and_forms_work(site):
    with site.client() as browser:
        linked = browser.get(succeeds(site, "signin").strip())
        assert all(cookie.secure for cookie in browser.cookies.jar) and "strict-transport-security" in linked.headers
        password = "correct horse battery"
        assert post_form(browser, "/password/", new_password1=password, new_password2=password).status_code == 302
    with site.client() as browser:
        sign_in(browser, username="admin", password=password)
        assert browser.get("/audit/").status_code == 200


async def test_the_run_view_is_live_over_its_socket(site):
    with site.client() as browser:
        page = browser.get(post_form(browser, "/playground/", **DRILL).headers["location"]).text
        path, cookies = re.search(r'ws-connect="(.+?)"', page)[1], dict(browser.cookies)
    form_headers = {"origin": site.url, "x-csrftoken": cookies["planter_csrf"]}
    async with (
        asyncio.timeout(30),
        aiohttp.ClientSession(headers={"cookie": "; ".join(map("=".join, cookies.items()))}) as client,
        client.ws_connect(site.url + path, origin=site.url, ssl=site.tls) as live,
    ):
        await live.send_json({"after": 0})
        await live.receive_str()
        await client.post(site.url + path.replace("socket", "kill"), headers=form_headers, ssl=site.tls)
        assert "Killed by visitor" in "".join([message.data async for message in live])


def test_events_stream_while_the_run_is_live(site):
    with site.client(authorization=f"Bearer {ADMIN_TOKEN}") as api:
        api.post("/v1/tenants", json={"id": "team"}).raise_for_status()
        api.post("/v1/tenants/team/installs", json={"bundle": DRILL["bundle"]}).raise_for_status()
        with api.stream("POST", "/v1/tenants/team/runs", json=DRILL | {"stream": True}) as stream:
            lines = stream.iter_lines()
            assert "event: model_call" in lines
            (run,) = api.get("/v1/tenants/team/runs").json()["runs"]
            assert api.post(f"/v1/tenants/team/sessions/{run['session_id']}/kill").json()["killed"]
            assert "event: run_stopped" in lines


def test_quotas_are_kept_by_the_clients_own_address(site):
    with site.client("127.0.0.2", **{"x-forwarded-for": "127.0.0.3"}) as browser:
        assert post_form(browser, "/playground/", **DRILL).status_code == 302
    counters = site.python("from runs.models import VisitorRuns; print(*VisitorRuns.objects.all())")
    assert "runs:address:127.0.0.2@" in counters and "127.0.0.3" not in counters
