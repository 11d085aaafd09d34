"""A run's stored record as spans, in OpenTelemetry's GenAI conventions.

Only names that an operator chose, numbers and codes go in. Whatever a person, a model or a file has said stays out:
errors' messages too, the ids in a plan, and the name of a tool that a model made up.
"""

import json
from collections.abc import Mapping
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context

from runs.kernel.documents.host import BUILT_IN_TOOLS, DRILL_PREFIX
from runs.kernel.record.events import Event
from runs.kernel.text import Json
from runs.models import Run
from runs.record import steps_of

# Where the conventions' name for a provider is not Planter's.
_PROVIDERS = {"gemini": "gcp.gemini", "azure": "azure.ai.openai", "bedrock": "aws.bedrock"}
# The events that are noted on their agent's span, each with the keys of its payload that may go along.
_NOTED = {
    "guardrail": ("action", "tool", "ran_out"),
    "killed": ("reason",),
    "limit_exceeded": ("limit", "value", "fatal"),
    "approval_requested": ("tool",),
    "approval_decided": ("tool", "allow", "for_run"),
    "waiting_for_room": ("limit", "needed", "unit"),
    "context_trimmed": ("reason", "removed", "cut"),
    "events_dropped": ("count",),
}


def trace_run(run: Run, tracer: Tracer, caller: Context, models: Mapping[str, str]) -> None:
    """Start and end all the spans of an ended run. `models` has each alias's `provider:name`."""
    assert run.ended_at
    name = "invoke_workflow" if run.private else f"invoke_workflow {run.bundle}"
    start = _nanoseconds(run.created_at.timestamp())
    root = tracer.start_span(name, caller, attributes=_given(_about(run)), start_time=start)
    end = _nanoseconds(run.ended_at.timestamp())
    # What happened inside a private run is for administrators and its owner, and a collector has other readers.
    if root.is_recording() and not run.private:
        _Inside(run, tracer, root, models).trace(end)
    if run.outcome != "ok":
        _fail(root, run.outcome if run.private else (run.error or {}).get("code"))
    root.end(max(start, end))


def _about(run: Run) -> Json:
    outline = {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.conversation.id": run.session_id,
        "planter.run.id": run.id,
        "planter.run.outcome": run.outcome,
        "planter.run.private": run.private,
        "planter.tenant": run.tenant_id,
    }
    if run.private:
        return outline
    return outline | {
        "gen_ai.workflow.name": run.bundle,
        "planter.run.drill": run.is_drill,
        "planter.run.partial": run.partial,
        "planter.run.continues": run.continues,
        "planter.run.limit": (run.error or {}).get("limit"),
        "planter.run.tokens": run.tokens,
        "planter.run.charged_microusd": run.charged_microusd,
    }


class _Inside:
    """The spans of one run's agents and calls."""

    def __init__(self, run: Run, tracer: Tracer, root: Span, models: Mapping[str, str]) -> None:
        self._run, self._tracer, self._root, self._models = run, tracer, root, models
        self._receipts = {receipt.attempt: receipt for receipt in run.receipts.all()}
        self._offered = set(BUILT_IN_TOOLS)
        self._agents: dict[str, Span] = {}  # These three hold the spans that are open.
        self._attempts: dict[int, Span] = {}
        self._calls: dict[int, Span] = {}

    def trace(self, end: int) -> None:
        for event in steps_of(self._run, most_output=1):
            self._take(event, json.loads(event.payload))
        for span in *self._attempts.values(), *self._calls.values(), *self._agents.values():
            if self._run.outcome != "ok":
                _fail(span, self._run.outcome)
            span.end(end)

    def _take(self, event: Event, payload: Json) -> None:
        match event.kind:
            case "agent_spawned":
                self._start_agent(event, payload)
            case "agent_finished" if span := self._agents.pop(event.agent_id, None):
                span.set_attribute("planter.agent.outcome", payload["outcome"])
                _end(span, event, None if payload["outcome"] == "ok" else payload["outcome"])
            case "model_call":
                self._attempts[payload["attempt"]] = self._start_attempt(event, payload)
            case "model_result" | "model_error":
                span = self._attempts.pop(payload["attempt"], None) or self._start_attempt(event, payload)
                _end(span, event, payload.get("code"))
            case "tool_call":
                self._calls[payload["call"]] = self._start_call(event, payload)
            case "tool_result":
                self._end_call(event, payload)
            case "evaluation":
                span = self._start("evaluate", event, {"planter.mission": payload["mission"]}, payload["latency_ms"])
                _end(span, event, None if payload["ok"] else payload["limit"] or "evaluation_failed")
            case kind if kind in _NOTED:
                details = _given({f"planter.{key}": payload.get(key) for key in _NOTED[kind]})
                self._agents.get(event.agent_id, self._root).add_event(kind, details, _nanoseconds(event.ts))

    def _start(
        self,
        name: str,
        event: Event,
        attributes: Json,
        ms_earlier: int = 0,
        kind: SpanKind = SpanKind.INTERNAL,
        parent: Span | None = None,
    ) -> Span:
        context = set_span_in_context(parent or self._agents.get(event.agent_id, self._root))
        start = _nanoseconds(event.ts - ms_earlier / 1000)
        return self._tracer.start_span(name, context, kind, _given(attributes), start_time=start)

    def _start_agent(self, event: Event, payload: Json) -> None:
        self._offered.update(payload["tools"])
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": payload["bundle"],
            "gen_ai.conversation.id": self._run.session_id,
            "planter.agent.read_only": payload["read_only"],
            **self._about_model(payload["model"]),
        }
        if event.agent_id not in self._agents:
            self._agents[event.agent_id] = self._start(f"invoke_agent {payload['bundle']}", event, attributes)

    def _start_attempt(self, event: Event, payload: Json) -> Span:
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.conversation.id": self._run.session_id,
            "gen_ai.request.max_tokens": payload.get("max_tokens"),
            "planter.step": payload["step"],
            **self._about_model(payload["model"]),
            **self._about_receipt(payload["attempt"]),
        }
        name = f"chat {attributes['gen_ai.request.model']}"
        return self._start(name, event, attributes, payload.get("latency_ms", 0), SpanKind.CLIENT)

    def _about_model(self, alias: str | None) -> Json:
        if alias is None:
            return {}
        model = alias if alias.startswith(DRILL_PREFIX) else self._models.get(alias, f"unknown:{alias}")
        provider, _, name = model.partition(":")
        return {
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": name,
            "planter.model": alias,
        }

    def _about_receipt(self, attempt: int) -> Json:
        """Counts that are only estimates are left out."""
        if (receipt := self._receipts.get(attempt)) is None:
            return {}
        charge = {"planter.charged_microusd": receipt.charged_microusd, "planter.charge_basis": receipt.basis}
        if receipt.basis != "measured":
            return charge
        return charge | {
            "gen_ai.usage.input_tokens": receipt.prompt_tokens,
            "gen_ai.usage.output_tokens": receipt.completion_tokens,
            "gen_ai.usage.cache_read.input_tokens": receipt.cache_read_tokens,
            "gen_ai.usage.cache_creation.input_tokens": receipt.cache_write_tokens,
        }

    def _start_call(self, event: Event, payload: Json) -> Span:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": str(payload["call"])}
        program = self._calls.get(payload.get("inside", -1))
        span = self._start("execute_tool", event, attributes, payload.get("latency_ms", 0), parent=program)
        if payload["tool"] in self._offered:
            _name_tool(span, payload["tool"])
        return span

    def _end_call(self, event: Event, payload: Json) -> None:
        span = self._calls.pop(payload["call"], None) or self._start_call(event, payload)
        if not payload.get("refused"):
            _name_tool(span, payload["tool"])
        why = next((why for why in ("denied", "refused", "unknown") if payload.get(why)), "failed")
        _end(span, event, None if payload["ok"] else payload.get("limit") or f"tool_{why}")


def _name_tool(span: Span, tool: str) -> None:
    span.update_name(f"execute_tool {tool}")
    span.set_attribute("gen_ai.tool.name", tool)


def _end(span: Span, event: Event, error: str | None) -> None:
    if error:
        _fail(span, error)
    span.end(_nanoseconds(event.ts))


def _fail(span: Span, error: str | None) -> None:
    span.set_attribute("error.type", error or "_OTHER")
    span.set_status(StatusCode.ERROR)


def _given(attributes: Json) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1_000_000) * 1000
