"""Installs the test servers, and calls their tools through the gate."""

import sys
from pathlib import Path

from runs.kernel.gate.tool_call import ToolUse
from runs.kernel.toolbox import Toolbox
from tests.support.rig import agent

HERE = Path(__file__).parent
SECRET = "docs-token-51c7e2"
PATIENT = {"selection_validation_timeout_ms": 30_000, "provider_cleanup_timeout_ms": 30_000}


def stdio(command, *args, **more):
    return {"type": "stdio", "command": command, "args": list(args)} | more


def rough(*habits, **more):
    return stdio(sys.executable, "-S", str(HERE / "rough_server.py"), *habits, **more)


def install(rig, transport, tools=("act",), limits=None, credential=None, **more):
    """`tools` is the host document's table, or names of read tools. The credential is called `docs`."""
    tools = tools if isinstance(tools, dict) else {name: {"effect": "read"} for name in tools}
    server = {"source": "mcp", "transport": transport, "tools": tools} | more
    credentials = {"docs": credential or {"literal": SECRET}}
    rig.configure(PATIENT | (limits or {}), install={"docs": server}, credentials=credentials)
    return rig.host.tool_servers["docs"]


def drive(rig, steps=None, limits=None, **options):
    """Start a run with every installed tool, whose work is `await steps(use)`."""
    names = list(rig.host.tool_servers["docs"].remote_names)

    async def program(gate, branch):
        toolbox = await Toolbox.open(gate, names)

        async def use(name="act", **args):
            return await ToolUse(gate, branch, name, args).run(*toolbox.check(name, args))

        return await steps(use) if steps else None

    clocks = {"run_duration_ms": 120_000, "workflow_timeout_ms": 120_000}
    bundle = agent({"tools": names}, limits=clocks | (limits or {}))
    return rig.start(bundle, program=program, has_workspace=False, **options)


async def results(rig, *calls, limits=None):
    """The `tool_result`s of a run that makes these calls in turn, and ends well."""

    async def steps(use):
        for args in calls:
            await use(**args)

    record = await drive(rig, steps, limits)
    assert record.ending.outcome == "ok", record.ending.error
    return record.of("tool_result")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
