"""Makes this release's stored data folder: python -m tests.operations.stored.make VERSION

A folder is made once and never edited, since later releases are held to it. Its secrets guard nothing.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.model_server import ModelServer, answer, call, hang, look
from tests.support.planter import ROOT, SQLITE, Planter, RemoteRun
from tests.support.rig import KEY, PRICED, agent_files, workflow_files
from tests.support.waiting import wait_for

PASSWORD = "a-stored-password"
SETTINGS = {"type": "object", "properties": {"tone": {"type": "string"}}, "required": ["tone"]}
WORKFLOW = "async def run(input):\n    return {'asked': input['n'], 'said': await llm('Count.')}\n"


def fill(planter, model):
    planter.configure({"llm_cost_microusd": 5_000_000}, **PRICED)
    tenant = planter.tenant()
    for prompt in "You review code.", "You review code, and your tone is {{config.tone}}.":
        files = agent_files({"require_tool": "read_file"}, prompt) | {"config_schema.json": json.dumps(SETTINGS)}
        planter.admin.post("/bundles", json={"name": "reviewer", "files": files}).raise_for_status()
    tenant.api.post(f"{tenant.path}/installs", json={"bundle": "reviewer", "config": {"tone": "dry"}})
    tenant.install(workflow_files(WORKFLOW), "counter")
    planter.python(
        "from django.contrib.auth.models import User; from runs import models; from runs.config import tenants; "
        "tenant = models.Tenant.objects.get(); tenants.set_budgets(tenant, None, 50_000_000, 'make'); "
        f"tenant.members.add(User.objects.create_user('member', password={PASSWORD!r}))"
    )
    return tenant, make_runs(tenant, model)


def make_runs(tenant, model):
    def start(bundle, text, *turns, **more):
        script = model.script(*turns)
        return tenant.start(bundle, text, workspace="demo:shop", **more), script

    first, _ = start("reviewer", "Review the cart.", look("cart.py"), answer("The cart’s total is wrong."))
    first.ended()
    model.script(look("stock.py"), answer("The stock can go negative."))
    second = first.then("And the stock?")
    second.ended()
    killed, script = start("reviewer", "Take your time.", hang())
    wait_for(lambda: script.heard)
    killed.kill()
    plan = call("plan", {"reason": "One review.", "agents": [{"id": "a", "bundle": "reviewer", "task": "Look."}]})
    parent, _ = start(None, "Have it reviewed.", plan, look("README.md"), answer("The README is short."))
    parent.ended()
    workflow, _ = start("counter", None, answer("One, two."), input={"n": 2})
    runs = [first, second, killed, parent, workflow]
    assert [run.ended()["outcome"] for run in runs] == ["ok", "ok", "killed", "ok", "ok"]
    return runs


def facts_of(tenant, runs: list[RemoteRun]):
    """What the API says now, which it must go on saying."""
    paths = ["/host", "/tenants", *(f"{tenant.path}/{kind}" for kind in ("installs", "workspaces", "runs"))]
    paths += [path for run in runs for path in (f"{tenant.path}/runs/{run.id}", f"{run.session}/events")]
    return {
        "tenant": tenant.id,
        "api_key": tenant.key,
        "member": {"username": "member", "password": PASSWORD},
        "credential": KEY,
        "prompt": "your tone is dry",
        "conversation": runs[0].session_id,
        "replies": {path: tenant.planter.admin.get(path).raise_for_status().json() for path in paths},
    }


def main(version):
    target = Path(__file__).parent / version
    with tempfile.TemporaryDirectory() as folder, closing(ModelServer()) as model:
        planter = Planter(Path(folder), model, SQLITE)
        try:
            facts = facts_of(*fill(planter, model))
        finally:
            planter.stop()
        with closing(sqlite3.connect(planter.home / "planter.sqlite3")) as database:
            dump = "\n".join(database.iterdump())
        target.mkdir()
        shutil.copy(planter.home / "secret_key", target)
        for name, text in ("planter.sql", dump), ("facts.json", json.dumps(facts)):
            text = text.replace(str(ROOT), "/opt/planter").replace(folder, "/srv")
            (target / name).write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
