"""A real `planter serve`, with a data folder of its own, driven from outside."""

import json
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import httpx

from tests.support.rig import agent_files, host_document
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
ADMIN_TOKEN = "admin-token-of-the-tests"


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


class Installation:
    """A data folder and an environment, in which commands can be run."""

    def __init__(self, folder, **env):
        self.folder, self.home = folder, folder / "home"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PLNT_", "DJANGO_"))}
        self.env = inherited | {"PLNT_HOME": str(self.home), "PLNT_ADMIN_TOKEN": ADMIN_TOKEN} | env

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


class Planter(Installation):
    def __init__(self, folder, model, **env):
        super().__init__(folder, **env)
        self.model, self.port, self.log = model, 0, folder / "server.log"
        self.start()

    def start(self):
        """Also again, on the same port and data."""
        with self.log.open("a") as log:
            self.process = self.spawn("serve", "--port", self.port, stderr=log)
        first_line = self.process.stdout.readline()
        assert first_line, self.log.read_text()
        self.url, self.port = re.search(r"(http://[\d.]+:(\d+))", first_line).groups()
        self.admin = self.client(ADMIN_TOKEN)

    def stop(self):
        self.process.terminate()
        try:
            self.process.communicate(timeout=15)
        finally:
            self.process.kill()

    def client(self, token):
        headers = {"authorization": f"Bearer {token}"}
        return httpx.Client(base_url=f"{self.url}/v1", headers=headers, timeout=30, trust_env=False)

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
        self.api.post(f"{self.path}/installs", json={"bundle": name}).raise_for_status()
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

    def then(self, text):
        self.ended()
        response = self.api.post(f"{self.session}/messages", json={"text": getattr(text, "cue", text)})
        return RemoteRun(self.tenant, self.session_id, response.raise_for_status().json()["run_id"])


def streamed(text):
    """The events in a body of server-sent events."""
    return [json.loads(line.removeprefix("data: ")) for line in text.splitlines() if line.startswith("data: ")]
