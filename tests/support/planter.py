"""A real `planter serve`, with a data folder of its own, driven from outside.

With PLANTER_TEST_DATABASE_URL each has a PostgreSQL database of its own, and with PLANTER_TEST_REDIS_URL a worker too.
"""

import atexit
import functools
import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import httpx

from tests.support import services
from tests.support.cluster.services import end
from tests.support.rig import agent_files, host_document
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
ADMIN_TOKEN = "admin-token-of-the-tests"
SERVICES = services.DATABASE_URL, services.REDIS_URL
SQLITE = "", ""
LOCAL = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}  # Loading certificates takes long.


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


class Installation:
    """A data folder and an environment, in which commands can be run."""

    def __init__(self, folder, servers=SERVICES, migrated=False, **env):
        """`servers` are the URLs of PostgreSQL and Redis. An empty one is done without."""
        self.folder, self.home = folder, folder / "home"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PLNT_", "DJANGO_"))}
        own = {"PLNT_HOME": str(self.home), "PLNT_ADMIN_TOKEN": ADMIN_TOKEN, "PLNT_DRAIN_SECONDS": "0"}
        self.env = inherited | own | {"DATABASE_URL": "", "REDIS_URL": servers[1]} | env
        if "DATABASE_URL" in env:
            self.env["REDIS_URL"] = env.get("REDIS_URL", "")
        elif servers[0]:
            template = _migrated(servers).env["DATABASE_URL"] if migrated else None
            self.env["DATABASE_URL"] = services.new_database(servers[0], template)
        elif migrated and not self.home.exists():
            self.home.mkdir(mode=0o700, parents=True)
            shutil.copy(_migrated(servers).home / "planter.sqlite3", self.home)
        self.is_cluster = bool(self.env["REDIS_URL"])

    def spawn(self, *words, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [sys.executable, ROOT / "manage.py", *map(str, words)]
        return subprocess.Popen(command, env=self.env | (env or {}), cwd=self.folder, text=True, **options)

    def command(self, *words, input="", env=None):
        with self.spawn(*words, env=env, stdin=subprocess.PIPE) as process:
            stdout, stderr = process.communicate(input, timeout=90)
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def python(self, source):
        """Run code against this installation's database, and return what it prints."""
        done = self.command("shell", "--no-imports", "-c", source)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@functools.cache
def _migrated(servers):
    """Copying it is much quicker than migrating."""
    template = Installation(Path(tempfile.mkdtemp(prefix="planter-template-")), servers)
    atexit.register(shutil.rmtree, template.folder)
    template.python(
        "from console.operations.migrate import prepare_database; from django.db import connection;"
        "prepare_database(); connection.close()"
    )
    return template


class Planter(Installation):
    def __init__(self, folder, model, servers=SERVICES, workers=1, **env):
        super().__init__(folder, servers, migrated=True, **env)
        self.model, self.port, self.log = model, 0, folder / "server.log"
        self.process = None
        self.workers, self._wanted_workers, self._processes = [], workers * self.is_cluster, []
        try:
            self.start()
        except BaseException:
            self.stop()
            raise

    @property
    def host(self):
        """The process that hosts runs."""
        return self.workers[0] if self.is_cluster else self.process

    def start(self):
        """Whatever is not running. Also again, on the same port and data."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        new_workers = [self.launch("worker") for _ in range(self._wanted_workers - len(self.workers))]
        if self.process is None or self.process.poll() is not None:
            self.process, self.url = self.serve(self.port)
            self.port = self.url.rpartition(":")[2]
            self.admin = self.client(ADMIN_TOKEN)
        self.workers += map(self._ready, new_workers)

    def serve(self, port=0):
        """One more web process, and its address."""
        process = self.launch("serve", "--port", port)
        return process, re.search(r"http://[\d.]+:\d+", self._first_line(process)).group()

    def add_worker(self, **env):
        self.workers.append(self._ready(self.launch("worker", env=env)))
        return self.workers[-1]

    def launch(self, *words, env=None):
        """A process that logs with the server, and is stopped with it."""
        with self.log.open("a") as log:
            self._processes.append(self.spawn(*words, env=env, stderr=log))
        return self._processes[-1]

    def stop(self):
        end(self._processes)
        while self._processes:
            self._processes.pop().stdout.close()

    def _ready(self, process):
        self._first_line(process)
        return process

    def _first_line(self, process):
        line = process.stdout.readline()
        assert line, self.log.read_text()
        return line

    def client(self, token):
        headers = {"authorization": f"Bearer {token}"}
        return httpx.Client(base_url=f"{self.url}/v1", headers=headers, timeout=30, **LOCAL)

    def configure(self, limits=None, **more):
        """Make the test model server the host's default model."""
        self.admin.put("/host", json=host_document(self.model.url, limits, **more)).raise_for_status()

    def sign_in_link(self, user=None):
        return self.command("signin", *filter(None, [user])).stdout.strip()

    def tenant(self):
        return Tenant(self)


class Tenant:
    """A new tenant, with a workspace called `work`."""

    def __init__(self, planter):
        self.planter, self.id = planter, unique("team")
        self.path = f"/tenants/{self.id}"
        self.key = planter.admin.post("/tenants", json={"id": self.id}).json()["api_key"]
        self.api = planter.client(self.key)
        self.workspace = planter.folder / self.id
        self.workspace.mkdir()
        for name in "abcdefgh":
            (self.workspace / f"{name}.txt").write_text(f"This is file {name}.\n" * 20)
        workspace = {"name": "work", "path": str(self.workspace)}
        planter.admin.post(f"{self.path}/workspaces", json=workspace).raise_for_status()

    def install(self, files, name=None):
        name = name or unique("agent")
        self.planter.admin.post("/bundles", json={"name": name, "files": files}).raise_for_status()
        self.planter.admin.post(f"{self.path}/installs", json={"bundle": name}).raise_for_status()
        return name

    def agent(self, runtime=None, **manifest):
        return self.install(agent_files(runtime, **manifest))

    def post_run(self, bundle, text="Go.", headers=None, **more):
        """`text` may be a script, which stands for its cue."""
        body = {"bundle": bundle, "workspace": "work", "text": getattr(text, "cue", text)} | more
        return self.api.post(f"{self.path}/runs", json=body, headers=headers)

    def start(self, bundle, text="Go.", **more):
        response = self.post_run(bundle, text, **more)
        assert response.status_code == 202, response.text
        return RemoteRun(self, **response.json())


class RemoteRun:
    def __init__(self, tenant, session_id, run_id):
        self.tenant, self.api, self.session_id, self.id = tenant, tenant.api, session_id, run_id
        self.session = f"{tenant.path}/sessions/{session_id}"
        self.page = f"{tenant.planter.url}/runs/{run_id}/"

    def now(self):
        return self.api.get(f"{self.tenant.path}/runs/{self.id}").raise_for_status().json()

    def ended(self, seconds=40):
        return wait_for(lambda: (run := self.now())["status"] == "stopped" and run, seconds)

    def events(self):
        """The session's, so far."""
        events = []
        while page := self.api.get(f"{self.session}/events", params={"after": len(events)}).json()["events"]:
            events += page
        return events

    def kill(self):
        return self.api.post(f"{self.session}/kill").json()["killed"]

    def waiting(self):
        """Its open approvals, once it waits."""
        return wait_for(lambda: (run := self.now())["status"] == "waiting" and run["approvals"])

    def decide(self, approval, allow=True, **more):
        path = f"{self.tenant.path}/runs/{self.id}/approvals/{approval['id']}"
        return self.api.post(path, json={"allow": allow} | more)

    def post_continue(self):
        return self.api.post(f"{self.tenant.path}/runs/{self.id}/continue")

    def continued(self):
        self.ended()
        return RemoteRun(self.tenant, self.session_id, self.post_continue().raise_for_status().json()["run_id"])

    def then(self, text):
        self.ended()
        response = self.api.post(f"{self.session}/messages", json={"text": getattr(text, "cue", text)})
        return RemoteRun(self.tenant, self.session_id, response.raise_for_status().json()["run_id"])


def streamed(text):
    """The events in a body of server-sent events."""
    return [json.loads(line.removeprefix("data: ")) for line in text.splitlines() if line.startswith("data: ")]
