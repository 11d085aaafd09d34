"""Runs the real kernel against the test model server and a real folder, with the record kept in memory."""

import asyncio
import functools
import json
import uuid
from dataclasses import replace

from pydantic import TypeAdapter

from runs.kernel.documents.bundle import load_bundle
from runs.kernel.documents.host import parse_host
from runs.kernel.documents.keyring import Keyring
from runs.kernel.record.conversation import Conversation
from runs.kernel.record.past import Decision, Past, Pause
from runs.kernel.record.payloads import PAYLOADS
from runs.kernel.record.transcript import ROOT
from runs.kernel.run import RunTask
from runs.kernel.terms.terms import Installed, RunSpec, Terms
from runs.kernel.text import encode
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


@functools.cache
def payload_type(kind):
    return TypeAdapter(PAYLOADS[kind])


class Record:
    """A run in progress, and its `Recorder`. Await it for the ending, or for its pause."""

    def __init__(self, spec, past, program=None):
        self.spec, self.history, self.earlier = spec, list(past.history), list(past.job)
        self.events, self.drafts, self.receipts, self.entries = [], [], {}, []
        self.approvals, self.decided = {}, {}
        self.committed = 0
        self.private = False
        self.ending = self.pause = None
        self._start(past, program)

    def _start(self, past, program=None):
        self.run = RunTask(self.spec, self, program)
        self.task = asyncio.create_task(self.run.execute(past))

    def __await__(self):
        end = yield from self.task.__await__()
        self.pause, self.ending = (end, None) if isinstance(end, Pause) else (None, end)
        return self

    @property
    def job(self):
        return self.earlier + self.entries

    @property
    def session(self):
        """What the session's next message starts from."""
        return self.history + [entry for entry in self.job if entry.branch == ROOT]

    @property
    def conversation(self):
        return [said.message for said in Conversation(self.session).said]

    @property
    def open_approvals(self):
        return [approval for approval in self.approvals.values() if approval.id not in self.decided]

    def decide(self, approval, allow=True, **more):
        """If the run has paused, it comes back."""
        self.decided[approval.id] = Decision(approval.id, allow, "a person", tool=approval.tool, **more)
        if self.pause:
            pause, self.pause = Pause.from_json(json.loads(encode(self.pause))), None
            self._start(Past(self.history, self.job, pause, list(self.receipts.values()), list(self.decided.values())))
        return self

    def continued(self, terms=None):
        spec = replace(self.spec, run_id=uuid.uuid4().hex, continues=self.spec.run_id, terms=terms or self.spec.terms)
        return Record(spec, Past(self.history, self.job))

    @property
    def kinds(self):
        return [event["kind"] for event in self.events]

    def of(self, kind):
        return [event["payload"] for event in self.events if event["kind"] == kind]

    def event(self, event, slim):
        self.events.append(json.loads(event.json()))
        if not self.events[-1]["payload"].get("clipped"):
            payload_type(event.kind).validate_json(event.payload, strict=True, extra="forbid")

    def entry(self, entry):
        self.entries.append(entry._replace(data=json.loads(encode(entry.data))))

    def ask(self, approval):
        self.approvals[approval.id] = approval

    def withdraw(self, approval_id):
        del self.approvals[approval_id]

    async def decisions(self, approval_ids):
        return [self.decided[each] for each in approval_ids if each in self.decided]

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

    async def commit(self, attempt=None):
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

    def spec(self, bundle, text="Go.", *, input=None, source=None, **options):
        """`text` may be a script, which stands for its cue. `options` are those of `Terms`."""
        terms = self.terms(bundle, **options)
        source = source or WorkspaceSource(str(self.workspace), self.home, self.session_id)
        workspace = source if terms.has_workspace else None
        return RunSpec(uuid.uuid4().hex, terms, getattr(text, "cue", text), input, workspace)

    def start(self, bundle, text="Go.", *, history=(), program=None, **options):
        return Record(self.spec(bundle, text, **options), Past(history), program)
