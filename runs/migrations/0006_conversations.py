"""Each session's conversation becomes entries of the transcript, and each stored error gains its facts as fields."""

import re
from typing import Any

from django.db import migrations

_KEYS = {
    "guardrail/required_tool": "runtime.require_tool",
    "guardrail/loop": "runtime.may_repeat",
    "guardrail/token_budget": "budget.tokens",
    "guardrail/max_steps": "runtime.max_steps",
    "run/wall_budget": "budget.wall_seconds",
}
_HOST_ONLY = ("local_preflight_", "selection_validation_", "provider_cleanup_")
_BATCH = 200


def _in_batches(rows: Any) -> Any:
    """By key, so that no cursor stays open while rows are written."""
    last = ""
    while batch := list(rows.filter(id__gt=last).order_by("id")[:_BATCH]):
        yield batch
        last = batch[-1].id


def _as_entry(message: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if message["role"] == "tool":
        return "result", {"ok": True, "tool": message["tool"]}
    if message["role"] == "assistant":
        return "reply", {"calls": message["calls"], "opaque": message["opaque"], "cut": False, "shown": True}
    return "user", {}


def move_conversations(apps: Any, _editor: Any) -> None:
    """They go with the session's last run that ended, which is when they were stored."""
    entry_model, runs = apps.get_model("runs", "TranscriptEntry"), apps.get_model("runs", "Run").objects
    for sessions in _in_batches(apps.get_model("runs", "Session").objects.only("conversation")):
        ended = runs.filter(session__in=sessions).exclude(ended_at=None).order_by("after_seq")
        last_run = dict(ended.values_list("session", "id"))
        entries = []
        for session in sessions:
            for position, message in enumerate(session.conversation if session.id in last_run else ()):
                kind, data = _as_entry(message)
                where = {"run_id": last_run[session.id], "number": position + 1, "branch": "", "position": position}
                entries.append(entry_model(**where, kind=kind, data=data, text=message["text"]))
        entry_model.objects.bulk_create(entries, batch_size=_BATCH)


def _facts_in(error: dict[str, Any], limits: dict[str, Any]) -> dict[str, Any]:
    facts: dict[str, Any] = {"key": _KEYS[error["code"]]} if error["code"] in _KEYS else {}
    if name := error.get("limit"):
        value = re.search(rf"{name} limit (\d+)", error["message"])
        facts["value"] = int(value[1]) if value else limits.get(name)
        if name in limits and not name.startswith(_HOST_ONLY):
            facts["key"] = f"limits.{name}"
        if short := re.search(r"requires a (\d+) (\w+) reservation with (\d+) remaining", error["message"]):
            facts |= {"needed": int(short[1]), "unit": short[2].lower(), "remaining": int(short[3])}
    return facts


def add_facts(apps: Any, _editor: Any) -> None:
    runs = apps.get_model("runs", "Run").objects
    for failed in _in_batches(runs.filter(error__isnull=False).select_related("setup").only("error", "setup__limits")):
        for run in failed:
            if facts := _facts_in(run.error, run.setup.limits):
                runs.filter(id=run.id).update(error=run.error | facts)


class Migration(migrations.Migration):
    dependencies = [("runs", "0005_transcript")]

    operations = [
        migrations.RunPython(move_conversations),
        migrations.RunPython(add_facts),
        migrations.RemoveField(model_name="session", name="conversation"),
    ]
