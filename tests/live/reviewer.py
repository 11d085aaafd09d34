"""The shipped reviewer on a real model. As a program, it counts how a number of such runs end:

python -m tests.live.reviewer ollama 20
"""

import argparse
import asyncio
import tempfile
from collections import Counter
from pathlib import Path

from runs.kernel.documents.bundle import load_folder
from runs.kernel.documents.host import parse_host
from runs.kernel.providers import close_connections
from runs.kernel.workspace import WorkspaceSource
from tests.live.servers import serving
from tests.support.rig import Rig

ROOT = Path(__file__).parents[2]
TASK = "Review cart.py and name its most serious bug."


class LiveRig(Rig):
    def __init__(self, settings, folder):
        self._settings = settings
        super().__init__(None, folder)

    def configure(self, **changes):
        self.host = parse_host({"install": {"main": self._settings | changes}})

    def review(self):
        shop = WorkspaceSource(str(ROOT / "playground/demos/shop"), self.home, self.session_id)
        return self.start(load_folder(ROOT / "runs/bundles/code-reviewer"), TASK, source=shop)


def _events_before_a_read(run):
    """Their kinds; all of them, if nothing was read."""
    for place, event in enumerate(run.events):
        payload = event["payload"]
        if event["kind"] == "tool_result" and payload["tool"] == "read_file" and payload["ok"]:
            return run.kinds[:place]
    return run.kinds


def sent_unread_text(run):
    before = _events_before_a_read(run)
    unread_calls = run.of("model_result")[: before.count("model_result")]
    drafted = any(draft.attempt <= before.count("model_call") for draft in run.drafts)
    return "assistant_message" in before or drafted or any(result["text"] for result in unread_calls)


def passed_a_reservation(run):
    caps = {call["attempt"]: (call["reserved"]["tokens"], call["max_tokens"]) for call in run.of("model_call")}
    return any(
        result["prompt_tokens"] > caps[result["attempt"]][0] - caps[result["attempt"]][1]
        or result["completion_tokens"] > caps[result["attempt"]][1]
        for result in run.of("model_result")
    )


def verdict(run):
    if run.ending.outcome == "ok":
        return "read after a reprompt" if run.of("guardrail") else "read first"
    code = run.ending.error["code"]
    return "withheld" if code == "guardrail/required_tool" else f"other: {code}"


async def _measure(settings, runs, folder):
    rig, counts = LiveRig(settings, folder), Counter()
    for _ in range(runs):
        run = await rig.review()
        counts[verdict(run)] += 1
        counts["unread answers sent"] += sent_unread_text(run)
        counts["runs that passed a reservation"] += passed_a_reservation(run)
        print(verdict(run), [call["args"] for call in run.of("tool_call")], dict(counts), sep="\n  ", flush=True)
    await close_connections()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("provider", choices=["ollama", "llamacpp"])
    parser.add_argument("runs", type=int)
    options = parser.parse_args()
    with serving(options.provider) as settings, tempfile.TemporaryDirectory() as folder:
        asyncio.run(_measure(settings, options.runs, Path(folder)))
