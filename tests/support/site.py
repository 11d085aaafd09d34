"""Planter behind a real nginx, with the configuration that the manual gives."""

import re
import shutil
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

from tests.support.cluster.ports import HeldPort
from tests.support.planter import ROOT, SQLITE, Installation
from tests.support.waiting import wait_for

SELF_SIGNED = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext"


class Site(Installation):
    def __init__(self, folder):
        self._ports = HeldPort(), HeldPort()
        self.outer, self.inner = (port.number for port in self._ports)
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


@contextmanager
def behind_nginx(folder):
    for program in "nginx", "openssl":
        if not shutil.which(program):
            pytest.skip(f"needs the program {program}")
    site = Site(folder)
    site.python("from runs.models import Controls; Controls(pk=1, playground_open=True).save()")
    (site.folder / "nginx.conf").write_text(site.nginx_configuration())
    with ExitStack() as stack:
        nginx = subprocess.Popen(["nginx", "-p", site.folder, "-c", "nginx.conf", "-e", "nginx.log"])
        for process in nginx, site.spawn("serve", "--port", site.inner, stderr=None):
            stack.callback(stack.enter_context(process).terminate)
        wait_for(site.is_up, 90)
        yield site
