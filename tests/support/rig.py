"""Runs the real kernel against the test model server and a real folder, with the record kept in memory."""

import asyncio
import json
import uuid

from runs.kernel.documents.bundle import load_bundle
from runs.kernel.documents.host import parse_host
from runs.kernel.documents.keyring import Keyring
from runs.kernel.run import RunTask
from runs.kernel.terms.terms import Installed, RunSpec, Terms
from runs.kernel.workspace import WorkspaceSource

KEY = "sk-test-6f1c9e0b7a5d"
READ_TOOLS = ["list_files", "read_file", "search"]
PRICED = {
    "usage_guarantees": {"tokens": True, "cost_currency": "USD"},
    "reservation_tariff": {"currency": "USD", "input_per_million": 2, "output_per_million": 10},
}


def host_document(model_url, limits=None, install=None, credentials=None, **model):
    main = {"source": "llm", "model": "openai-compat:test", "base_url": model_url, "credential": "key", "default": True}
    return {
        "credentials": {"key": {"literal": KEY}} | (credentials or {}),
        "install": {"main": main | model} | (install or {}),
        "limits": limits or {},
    }


def agent_files(runtime=None, prompt="You review code.", **manifest):
    manifest["runtime"] = {"tools": READ_TOOLS, "max_steps": 12} | (runtime or {})
    return {"ptc.json": json.dumps(manifest), "prompt.md": prompt}


def workflow_files(source, **manifest):
    manifest["workflow"] = {"entry": "workflow.py"} | manifest.get("workflow", {})
    return {"ptc.json": json.dumps(manifest), "workflow.py": source}


def agent(runtime=None, name="reviewer", **manifest):
    return load_bundle(agent_files(runtime, **manifest), name)


def workflow(source, name="flow", **manifest):
    return load_bundle(workflow_files(source, **manifest), name)


class Record:
    """A run in progress, and its `Recorder`. Await it for the ending."""

    def __init__(self, spec, program=None):
        self.events, self.drafts, self.receipts = [], [], {}
        self.committed = 0
        self.private = False
        self.ending = None
        self.run = RunTask(spec, self, program)
        self.task = asyncio.create_task(self.run.execute())

    def __await__(self):
        self.ending = yield from self.task.__await__()
        return self

    @property
    def kinds(self):
        return [event["kind"] for event in self.events]

    def of(self, kind):
        return [event["payload"] for event in self.events if event["kind"] == kind]

    def event(self, event):
        self.events.append(json.loads(event.json()))

    def receipt(self, receipt):
        self.receipts[receipt.attempt] = receipt

    def draft(self, draft):
        self.drafts.append(draft)

    def make_private(self):
        self.private = True

    def rooms(self):
        return []

    async def draw(self, receipt):
        await asyncio.sleep(0)

    async def commit(self):
        await asyncio.sleep(0)
        self.committed = len(self.events)


class Rig:
    def __init__(self, model, folder):
        self.model, self.home, self.workspace = model, folder / "home", folder / "workspace"
        self.session_id = uuid.uuid4().hex
        self.workspace.mkdir()
        for name in "abcdefgh":
            (self.workspace / f"{name}.txt").write_text(f"This is file {name}.\n" * 20)
        self.configure()

    def configure(self, limits=None, **more):
        self.host = parse_host(host_document(self.model.url, limits, **more))

    def terms(self, bundle, installs=(), **options):
        installed = {each.name: Installed(each) for each in installs}
        return Terms(self.host, Keyring(self.host.credentials), Installed(bundle), installs=installed, **options)

    def start(self, bundle, text="Go.", *, input=None, history=(), source=None, program=None, **options):
        """`text` may be a script, which stands for its cue. `options` are those of `Terms`."""
        terms = self.terms(bundle, **options)
        source = source or WorkspaceSource(str(self.workspace), self.home, self.session_id)
        text = getattr(text, "cue", text)
        workspace = source if terms.has_workspace else None
        return Record(RunSpec(uuid.uuid4().hex, terms, text, input, workspace, tuple(history)), program)
