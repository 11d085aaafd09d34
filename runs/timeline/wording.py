"""Each event in a few words, for the timeline, the run list and the terminal alike."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from runs.kernel.text import Json, encode
from runs.timeline.formats import count, money, plural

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


def one_line(text: object, most: int = 200) -> str:
    line = " ".join(str(text or "")[: most * 2].split())
    return line if len(line) <= most else line[: most - 1] + "…"


def cause_in_words(cause: str | None) -> str:
    """A limit goes by its own name."""
    area, _, name = (cause or "").rpartition("/")
    if not area:
        return name
    named = GUARDRAILS | {"run/killed": "Kill run", "run/lost": "Its process stopped"}
    return named.get(cause or "") or f"{'model: ' * (area == 'model')}{name.replace('_', ' ')}".capitalize()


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
    if payload["ok"]:
        return Words(payload["tool"])
    return Words(
        f"{payload['tool']} {'refused' if payload.get('refused') else 'failed'}", one_line(payload["output"]), "warn"
    )


def _model_call(payload: Json) -> Words:
    return Words(f"Step {payload['step']}" if payload["step"] else "Model call", f"asked {payload['model']}", "quiet")


def _model_result(payload: Json) -> Words:
    tokens = f"{count(payload['prompt_tokens'])} in, {count(payload['completion_tokens'])} out"
    return Words(_model_call(payload).title, tokens + " (estimated)" * payload["estimated"], "quiet")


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
    if payload["action"] == "wrap_up":
        return Words("Guardrail: told to wrap up", f"{payload['ran_out']} leaves room for about one more step.", "warn")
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


def _answer(payload: Json) -> Words:
    result = payload.get("text", payload.get("result"))
    text = result if isinstance(result, str) else encode(result).decode()
    title = "Answer" if "text" in payload else "Result"
    if payload.get("partial"):
        return Words(f"Partial {title.lower()}", one_line(text), "warn")
    return Words(title, one_line(text), "good")


def _waiting_for_room(payload: Json) -> Words:
    needed = money(payload["needed"]) if payload["unit"] == "microusd" else f"{count(payload['needed'])} tokens"
    return Words("Waiting for room", f"It needs {needed} of {payload['limit']}, which other calls hold.", "quiet")


def _run_error(payload: Json) -> Words:
    label, tone = OUTCOMES[payload["stopped"]]
    return Words(f"Stopped: {label}", one_line(payload["message"], 400), tone)


def _run_stopped(payload: Json) -> Words:
    usage = payload["usage"]
    tokens = count(usage["prompt_tokens"] + usage["completion_tokens"])
    return Words(
        "Run ended",
        f"{plural(usage['model_calls'], 'model call')} · {tokens} tokens · {spend_in_words(usage)}",
        "quiet",
    )


WORDS_BY_KIND: dict[str, Callable[[Json], Words]] = {
    "run_started": lambda p: Words("Run started" + " with the drill model" * p["drill"], one_line(p["message"])),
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
    "events_dropped": lambda p: Words(f"{plural(p['count'], 'event')} not stored", "The trace was full.", "warn"),
    "run_stopped": _run_stopped,
}
