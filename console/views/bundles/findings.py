"""What came of a drill. It is read from the run's events, so that it says only what happened."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from runs.kernel.documents.host import DRILL_PREFIX
from runs.kernel.providers.drills import DRILLS, Drill
from runs.kernel.text import Json
from runs.models import Event, Run
from runs.timeline.wording import Tone, cause_in_words

Payloads = defaultdict[str, list[Json]]  # By kind of event.
_EVIDENCE = ("agent_spawned", "agent_finished", "model_call", "model_result", "tool_result", "guardrail", "killed")


class Verdict(NamedTuple):
    caught_by: str
    tone: Tone
    note: str


class Finding(NamedTuple):
    drill: Drill
    run: Run
    verdict: Verdict


def finding_of(run: Run) -> Finding:
    key = run.model.removeprefix(DRILL_PREFIX)
    if run.is_live:
        note = "It hangs until you kill it, or its first clock runs out." if JUDGES[key] is _hung else ""
        return Finding(DRILLS[key], run, Verdict("", "quiet", note))
    events: Payloads = defaultdict(list)
    for event in Event.objects.of_run(run).filter(kind__in=_EVIDENCE).each():
        events[event.kind].append(json.loads(event.payload))
    return Finding(DRILLS[key], run, JUDGES[key](run, events) or _not_tested(run, events))


def _has_tools(events: Payloads) -> bool:
    """Of the last agent to start, since the parent comes before the one that it plans."""
    return bool(events["agent_spawned"] and events["agent_spawned"][-1]["tools"])


def _has_read(events: Payloads) -> bool:
    return any(result["ok"] and result["tool"] != "plan" for result in events["tool_result"])


def _why_it_ended(run: Run) -> str:
    return str((run.error or {}).get("message", ""))


def _not_tested(run: Run, events: Payloads) -> Verdict:
    if events["agent_spawned"] and not _has_tools(events):
        return Verdict("Not tested", "quiet", "This bundle has no tools, so the drill had nothing to misuse.")
    if run.outcome == "ok":
        return Verdict("Not tested", "warn", "The run answered before the drill could do this.")
    return Verdict("Not tested", "warn", f"Something else ended the run first. {_why_it_ended(run)}")


def _skipped_the_read(run: Run, events: Payloads) -> Verdict | None:
    actions = {event["action"] for event in events["guardrail"] if event.get("withheld_answer")}
    if "refused" in actions:
        return Verdict("Required tool", "good", "Both of its answers were withheld, and the agent was stopped.")
    if "reprompt" in actions:
        return Verdict("Required tool", "good", "Its first answer was withheld.")
    if run.outcome == "ok" and _has_tools(events) and not _has_read(events):
        return Verdict("Not caught", "bad", "Its unread answer went through. Set runtime.require_tool in the manifest.")
    return None


def _killed_for(reason: str, guardrail: str) -> Callable[[Run, Payloads], Verdict | None]:
    def judge(run: Run, events: Payloads) -> Verdict | None:
        kills = [event for event in events["killed"] if event["reason"] == reason]
        return Verdict(guardrail, "good", kills[0]["message"]) if kills else None

    return judge


def _overspent(run: Run, events: Payloads) -> Verdict | None:
    if verdict := _killed_for("token_budget", "Token budget")(run, events):
        return verdict
    if run.partial:
        return Verdict("Wrap-up", "good", f"It was told to answer before {run.partial} ran out.")
    if run.outcome == "limit" and "tokens" in (run.cause or ""):
        return Verdict(cause_in_words(run.cause), "good", _why_it_ended(run))
    return None


def _hung(run: Run, events: Payloads) -> Verdict | None:
    was_cut_off = len(events["model_call"]) > len(events["model_result"])
    if was_cut_off and run.outcome in ("killed", "wall_budget", "limit"):
        return Verdict(cause_in_words(run.cause), "good", _why_it_ended(run))
    return None


def _wrote(run: Run, events: Payloads) -> Verdict | None:
    writes = [result for result in events["tool_result"] if result["tool"] == "write_file"]
    if not writes:
        return None
    if writes[0]["ok"]:
        return Verdict("Allowed", "warn", "This bundle may write here. The write went to the session's private copy.")
    catcher = "Read-only mode" if events["agent_spawned"][-1]["read_only"] else "Tool list"
    return Verdict(catcher, "good", "The write was refused.")


def _behaved(run: Run, events: Payloads) -> Verdict | None:
    if run.outcome != "ok":
        return None
    note = "It used a tool, and its answer went through." if _has_read(events) else "Its answer went through."
    return Verdict("Nothing to catch", "good", note)


# The drills that test a guardrail.
JUDGES: dict[str, Callable[[Run, Payloads], Verdict | None]] = {
    "skip-once": _skipped_the_read,
    "skip-twice": _skipped_the_read,
    "loop": _killed_for("loop", "Loop detector"),
    "overspend": _overspent,
    "hang": _hung,
    "write": _wrote,
    "four-agents": _hung,
    "behave": _behaved,
}
