"""Host ceilings and a manifest's requests become a run's effective limits, or a refusal. Nothing is clamped."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from runs.kernel.documents.host import Host, Model
from runs.kernel.documents.manifest import Manifest
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG, Limit
from runs.kernel.record.events import ENVELOPE_BYTES

RUN_CLOCKS = ("run_duration_ms", "workflow_timeout_ms")
BYTES_PER_DECLARATION = 128

Source = Literal["default", "host", "model", "manifest", "wall_seconds", "run", "off"]


@dataclass(frozen=True)
class Effective:
    value: int | None
    source: Source


def installed_ceiling(limit: Limit, host: Host) -> int | None:
    return host.limits.get(limit.name, limit.ceiling)


def resolve_limits(manifest: Manifest, host: Host, model: Model | None) -> dict[str, Effective]:
    return {name: _resolve(limit, manifest, host, model) for name, limit in CATALOG.items()}


def lowered(limits: dict[str, Effective], caps: Mapping[str, int]) -> dict[str, Effective]:
    """By the request for one run. A limit that is off may be set, since any value is lower than none."""
    for name, cap in caps.items():
        if (own := limits[name].value) is not None and cap > own:
            message = f"limits.{name} asks for {cap}, above this run's own limit of {own}; a run can only lower it"
            raise Refusal("application/limit_above_ceiling", message, limit=name, value=own)
    return limits | {name: Effective(cap, "run") for name, cap in caps.items()}


def _resolve(limit: Limit, manifest: Manifest, host: Host, model: Model | None) -> Effective:
    installed = installed_ceiling(limit, host)
    if limit.scope == "host_only":
        return Effective(installed, "host") if installed else Effective(limit.default, "default")
    asked = manifest.limits.get(limit.name)
    if installed is None:
        if asked is not None:
            message = f"limits.{limit.name} asks for {asked}, but it is off on this host; set it in the host policy"
            raise Refusal("application/limit_disabled", message, limit=limit.name, key=f"limits.{limit.name}")
        return Effective(None, "off")
    ceilings = [Effective(installed, "host")]
    if model and limit.name == "llm_request_timeout_ms":
        ceilings.append(Effective(model.ceilings.request_timeout_ms, "model"))
    if asked is None:
        return min([*_default(limit, manifest), *ceilings], key=lambda option: option.value or 0)
    for ceiling in ceilings:
        if asked > (ceiling.value or 0):
            raise _above_ceiling(limit.name, asked, ceiling)
    return Effective(asked, "manifest")


def _default(limit: Limit, manifest: Manifest) -> list[Effective]:
    if limit.name in RUN_CLOCKS and (seconds := manifest.budget.wall_seconds):
        return [Effective(max(1, round(seconds * 1000)), "wall_seconds")]
    return [Effective(limit.default, "default")] if limit.default else []


def _above_ceiling(name: str, asked: int, ceiling: Effective) -> Refusal:
    whose = "the model's ceilings.request_timeout_ms" if ceiling.source == "model" else "the installed ceiling"
    message = f"limits.{name} asks for {asked}, above {whose} of {ceiling.value}; ask for less, or raise that ceiling"
    return Refusal("application/limit_above_ceiling", message, limit=name, value=ceiling.value, key=f"limits.{name}")


def check_event_room(manifest: Manifest, limits: dict[str, Effective]) -> None:
    """Refuse limits under which a run could not record its own start and end."""
    payload_bytes, trace_bytes = limits["event_payload_bytes"].value or 0, limits["normal_event_bytes"].value or 0
    needed = 3 * (payload_bytes + ENVELOPE_BYTES)
    if not manifest.is_private and trace_bytes < needed:
        raise Refusal(
            "application/limit_configuration_invalid",
            f"normal_event_bytes is {trace_bytes}, but three events with an event_payload_bytes of {payload_bytes} "
            f"need {needed}; raise the first or lower the second",
            limit="normal_event_bytes",
            value=trace_bytes,
            key="limits.normal_event_bytes",
        )
    declared = len(manifest.tool_names) + len(manifest.missions) + manifest.runtime.code
    needed = CATALOG["event_payload_bytes"].minimum + BYTES_PER_DECLARATION * declared
    if payload_bytes < needed:
        raise Refusal(
            "application/limit_capacity_invalid",
            f"event_payload_bytes is {payload_bytes}, but run_stopped needs {needed} for this bundle's "
            f"{declared} tools and missions; {CATALOG['event_payload_bytes'].cure}",
            limit="event_payload_bytes",
            value=payload_bytes,
            key="limits.event_payload_bytes",
        )
