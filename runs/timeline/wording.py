"""Each event in a few words, for the timeline, the run list and the terminal alike."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from runs.budgets import CAP
from runs.config.binding import AGENT_BUDGETS
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.units import spell
from runs.kernel.text import Json, encode
from runs.timeline.formats import amount, count, money, plural
from runs.timeline.markup import without_marks

Tone = Literal["plain", "quiet", "good", "warn", "bad"]

OUTCOMES: dict[str, tuple[str, Tone]] = {
    "ok": ("answered", "good"),
    "error": ("error", "bad"),
    "killed": ("killed", "bad"),
    "limit": ("limit", "warn"),
    "wall_budget": ("out of time", "warn"),
    "max_steps": ("out of steps", "warn"),
    "lost": ("lost", "quiet"),
}
# A run's `cause` that is a guardrail's doing. Any other cause of a run that ended as `limit` is a limit's name.
GUARDRAILS = {
    "guardrail/required_tool": "Required tool",
    "guardrail/loop": "Loop detector",
    "guardrail/token_budget": "Token budget",
    "guardrail/max_steps": "Step budget",
    "run/wall_budget": "Wall budget",
}
_KILLERS = {"loop": "Killed by the loop detector", "token_budget": "Killed by the token budget"}


class Words(NamedTuple):
    title: str
    detail: str = ""
    tone: Tone = "plain"


def describe(kind: str, payload: Json) -> Words:
    return WORDS_BY_KIND[kind](payload)


def describe_on_a_page(kind: str, payload: Json) -> Words:
    """A breach's own message is for programs and terminals. A page has dollars and seconds, and links to the cure."""
    words = describe(kind, payload)
    if kind in ("limit_exceeded", "run_error") and payload["limit"]:
        return words._replace(detail=why_stopped(payload))
    return words


def why_stopped(error: Json) -> str:
    if not error["limit"] or "value" not in error:
        return str(error["message"])
    if error["limit"].startswith("playground_"):
        return "The playground has used today's share of the model, until 00:00 UTC. The drills still work."
    if "needed" in error:
        needed, left = (amount(error[key], error["unit"]) for key in ("needed", "remaining"))
        return f"The next call could have used up to {needed}, and {left} remained, so it was not sent."
    return f"It had no more room under {limit_in_words(error['limit'], error['value'])}."


def limit_in_words(name: str, value: int) -> str:
    if name in CATALOG:
        return f"the limit {name}, at {spell(CATALOG[name], value)}"
    return f"{budget_in_words(name)}, at {amount(value, name.rpartition('_')[2])}"


def _setting_in_words(name: str) -> str:
    return name if name in CATALOG else AGENT_BUDGETS.get(name) or budget_in_words(name)


def budget_in_words(name: str) -> str:
    if name == CAP:
        return "the comparison's cost cap"
    whose, period, _ = name.split("_")
    return f"the {whose}'s {period} {'budget' if whose == 'tenant' else 'quota'}"


def one_line(text: object, most: int = 200) -> str:
    line = " ".join(str(text or "")[: most * 2].split())
    return line if len(line) <= most else line[: most - 1] + "…"


def cause_in_words(cause: str | None) -> str:
    """A limit goes by its own name."""
    area, _, name = (cause or "").rpartition("/")
    if not area:
        return name
    named = GUARDRAILS | {"run/killed": "Kill run", "run/lost": "Its process stopped"}
    words = name.replace("_", " ")
    return named.get(cause or "") or (f"Model: {words}" if area == "model" else words.capitalize())


def spend_in_words(usage: Json) -> str:
    spend = usage["llm_spend"]
    return ("at least " if spend["state"] == "incomplete" else "") + money(spend["microusd"])


def _tool_call(payload: Json) -> Words:
    args = payload["args"]
    if not isinstance(args, dict):
        return Words(payload["tool"], one_line(args))
    shown = [
        value
        for key, value in args.items()
        if value not in (None, ".") and key not in ("content", "timeout", "depth", "code")
    ]
    parts = [" ".join(map(str, value)) if isinstance(value, list) else value for value in shown]
    return Words(payload["tool"], one_line(" ".join(p if isinstance(p, str) else encode(p).decode() for p in parts)))


def _tool_result(payload: Json) -> Words:
    if payload["ok"] and payload.get("exit_code"):
        return Words(f"{payload['tool']} failed", f"exit code {payload['exit_code']}", "warn")
    if payload["ok"]:
        return Words(payload["tool"])
    fate = next((flag for flag in ("refused", "denied") if payload.get(flag)), "failed")
    if payload.get("unknown"):
        fate = "not repeated"
    return Words(f"{payload['tool']} {fate}", one_line(payload["output"]), "warn")


def _run_started(payload: Json) -> Words:
    title = "Continued" if payload.get("continues") else "Run started"
    return Words(f"{title} with the drill model" if payload["drill"] else title, one_line(payload["message"]))


def is_summary(model_call: Json) -> bool:
    return str(model_call.get("branch", "")).rpartition("/")[2].startswith("summary:")


def _model_call(payload: Json) -> Words:
    title = "Summary" if is_summary(payload) else "Model call"
    return Words(f"Step {payload['step']}" if payload["step"] else title, f"asked {payload['model']}", "quiet")


def _model_result(payload: Json) -> Words:
    tokens = f"{count(payload['prompt_tokens'])} in"
    if cached := payload["receipt"].get("cache_read_tokens"):
        tokens += f" ({count(cached)} cached)"
    tokens += f", {count(payload['completion_tokens'])} out"
    return Words(_model_call(payload).title, f"{tokens} (estimated)" if payload["estimated"] else tokens, "quiet")


def _model_error(payload: Json) -> Words:
    if payload["will_retry"]:
        return Words("Model error, trying again", one_line(payload["message"]), "warn")
    return Words("Model error", one_line(payload["message"]), "bad")


def _agent_spawned(payload: Json) -> Words:
    notes = [", ".join(payload["tools"])]
    if payload["read_only"]:
        notes.append("read-only")
    if history := payload.get("history"):  # Of a run that 0.1 stored.
        notes.append(_counted(history["shortened_results"], "old result", "shortened"))
        notes.append(_counted(history["dropped_turns"], "old turn", "dropped"))
    return Words(f"Started {payload['bundle']}", " · ".join(filter(None, notes)), "quiet")


def _counted(number: int, noun: str, fate: str) -> str:
    return f"{plural(number, noun)} {fate}" if number else ""


def _context_trimmed(payload: Json) -> Words:
    if payload["summary"] is not None:
        return Words("Conversation summarised", "It no longer fitted.", "quiet")
    changes = _counted(payload["removed"], "result", "removed"), _counted(payload["cut"], "result", "cut")
    why = {"cost": "to save money", "size": "to fit", "overflow": "after the context overflowed"}[payload["reason"]]
    return Words("Conversation trimmed", f"{' and '.join(filter(None, changes))} {why}", "quiet")


def _approval_requested(payload: Json) -> Words:
    return Words(f"Waiting for approval: {payload['tool']}", _tool_call(payload).detail, "warn")


def _approval_decided(payload: Json) -> Words:
    verb = "allowed for this run" if payload["for_run"] else "allowed"
    title = f"{payload['tool']} {verb if payload['allow'] else 'denied'} by {payload['by']}"
    return Words(title, one_line(payload["note"]), "plain" if payload["allow"] else "warn")


def _agent_finished(payload: Json) -> Words:
    if payload["outcome"] == "skipped":
        return Words("Skipped", payload["message"], "warn")
    return Words("Agent finished", OUTCOMES[payload["outcome"]][0], "quiet")


def _guardrail(payload: Json) -> Words:
    if payload["action"] == "sent_back":
        return Words("Guardrail: answer sent back", one_line(payload["fault"], 400), "warn")
    if payload["action"] == "wrap_up":
        setting = _setting_in_words(payload["ran_out"])
        return Words("Guardrail: told to wrap up", f"{setting} leaves room for about one more step.", "warn")
    if payload["action"] == "reprompt":
        return Words("Guardrail: answer withheld", f"It had not used {payload['tool']}, and was told to.", "warn")
    return Words("Guardrail: answer refused", f"It answered again without {payload['tool']}.", "bad")


def _killed(payload: Json) -> Words:
    if payload["by"]:
        return Words(f"Killed by {payload['by']}", "", "bad")
    return Words(_KILLERS[payload["reason"]], one_line(payload["message"]), "bad")


def _plan(payload: Json) -> Words:
    agents = payload["agents"]
    return Words(
        f"Planned {plural(len(agents), 'agent')}" if agents else "Replied, and read nothing",
        one_line(payload["reason"]),
    )


def _evaluation(payload: Json) -> Words:
    if payload["ok"]:
        return Words("Program", one_line(payload["value"]))
    return Words("Program failed", one_line(str(payload["error"]).strip().rpartition("\n")[2]), "warn")


def _gist(result: object) -> str:
    """Of a structured result."""
    if isinstance(result, list):
        return plural(len(result), "item")
    if isinstance(result, dict):
        members = list(result.items())[:10]
        return " · ".join(f"{key}: {'…' if isinstance(value, dict) else _gist(value)}" for key, value in members)
    return result if isinstance(result, str) else encode(result).decode()


def _answer(payload: Json) -> Words:
    result = payload.get("text") if payload.get("result") is None else payload["result"]
    text = without_marks(result[:2000]) if isinstance(result, str) else _gist(result)
    title = "Answer" if "text" in payload else "Result"
    if payload.get("partial"):
        return Words(f"Partial {title.lower()}", one_line(text), "warn")
    return Words(title, one_line(text), "good")


def _waiting_for_room(payload: Json) -> Words:
    needed, room = amount(payload["needed"], payload["unit"]), _setting_in_words(payload["limit"])
    return Words("Waiting for room", f"It needs {needed} of {room}, which other calls hold.", "quiet")


def _run_error(payload: Json) -> Words:
    label, tone = OUTCOMES[payload["stopped"]]
    return Words(f"Stopped: {label}", one_line(payload["message"], 400), tone)


def _events_dropped(payload: Json) -> Words:
    return Words("The trace was full", f"{plural(payload['count'], 'event')} did not fit in it.", "quiet")


def _run_stopped(payload: Json) -> Words:
    usage = payload["usage"]
    tokens = count(usage["prompt_tokens"] + usage["completion_tokens"])
    return Words(
        "Run ended",
        f"{plural(usage['model_calls'], 'model call')} · {tokens} tokens · {spend_in_words(usage)}",
        "quiet",
    )


WORDS_BY_KIND: dict[str, Callable[[Json], Words]] = {
    "run_started": _run_started,
    "plan": _plan,
    "agent_spawned": _agent_spawned,
    "agent_finished": _agent_finished,
    "model_call": _model_call,
    "model_result": _model_result,
    "model_error": _model_error,
    "tool_call": _tool_call,
    "tool_result": _tool_result,
    "evaluation": _evaluation,
    "waiting_for_room": _waiting_for_room,
    "context_trimmed": _context_trimmed,
    "approval_requested": _approval_requested,
    "approval_decided": _approval_decided,
    "guardrail": _guardrail,
    "killed": _killed,
    "limit_exceeded": lambda p: Words(
        f"Limit: {p['limit']}", one_line(p["message"], 400), "bad" if p["fatal"] else "warn"
    ),
    "assistant_message": _answer,
    "run_error": _run_error,
    "events_dropped": _events_dropped,
    "run_stopped": _run_stopped,
}
