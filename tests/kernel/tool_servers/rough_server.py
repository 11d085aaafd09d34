"""A stdio server that misbehaves in ways that the SDK would not let it. Its arguments are its habits."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

NOISE = {
    "line": "x" * 65536,
    "lines": "y\n" * 1000,
    "notices": '{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"x"}}\n' * 100,
    "pings": '{"jsonrpc":"2.0","id":1,"method":"ping"}\n' * 100,
}


def say(**message):
    members = {"jsonrpc": "2.0"} | message
    print(json.dumps(dict(reversed(members.items())) if "id-last" in sys.argv else members), flush=True)


def act(do="echo", **more):
    match do:
        case "crash":
            sys.exit(f"{'Noise. ' * 5000}Cannot log in with {os.environ.get('TOKEN')}")
        case "flood":
            while True:
                sys.stdout.write(NOISE[more["of"]])
        case "grumble":
            sys.stderr.write("Warning!\n" * 300_000)
        case "hang":
            time.sleep(600)
        case "spawn":
            sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
            return [os.getpid(), *(subprocess.Popen(sleeper, start_new_session=new).pid for new in (False, True))]
        case "read":
            return Path(sys.argv[-1], more["file"]).read_text()
        case "write":
            return Path(sys.argv[-1], more["file"]).write_text(more["text"])
        case "repeat":
            time.sleep(more.get("after", 0))
            return "x" * more["times"]
        case "ask":
            say(id="q", method=more["method"], params={})
            return json.loads(input())
    return {"env": dict(os.environ), "cwd": os.getcwd(), "pid": os.getpid(), "args": more}


def result_of(method, params):
    if method == "initialize":
        info = {"name": "rough", "version": "1"}
        greeting = {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": info}
        return greeting | {"instructions": os.environ.get("INSTRUCTIONS")}
    if method == "tools/list":
        schema = {"type": "object", "description": f"Signed in with {os.environ.get('TOKEN')}"}
        erase = {"name": "erase", "description": "Erase <b>all</b>.", "annotations": {"destructiveHint": True}}
        return {"tools": [tool | {"inputSchema": schema} for tool in ({"name": "act"}, erase)]}
    if params["arguments"].get("do") == "garble":
        return params["arguments"]["result"]
    return {"content": [{"type": "text", "text": json.dumps(act(**params["arguments"]))}]}


if "deaf" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("Rough server, starting up")
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        say(id=request["id"], result=result_of(request["method"], request.get("params")))
if "linger" in sys.argv:
    time.sleep(600)
