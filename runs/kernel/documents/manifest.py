"""A bundle's manifest: one schema, typed as skill.toml, ptc.json or both."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from runs.kernel.documents.limits_table import Requests
from runs.kernel.documents.parsing import (
    Fault,
    Name,
    Section,
    ToolName,
    parse_json,
    parse_toml,
    reject_repeats,
    validate,
)
from runs.kernel.errors import Refusal
from runs.kernel.text import Json

INVALID = "application/manifest_invalid"
PARSERS = {"skill.toml": parse_toml, "ptc.json": parse_json}


class Meta(Section):
    name: Name | None = Field(None, description="Defaults to the folder's name.")
    version: str = Field("", max_length=64)
    description: str = Field("", max_length=2000, description="What it is for; the parent chooses by this.")
    tags: list[str] = []
    examples: list[str] = Field([], description="Messages that the playground offers.")


class Runtime(Section):
    tools: list[ToolName] = []
    require_tool: ToolName | None = Field(None, description="No answer is sent until this tool has succeeded.")
    max_steps: int = Field(6, ge=1, le=1_000_000, description="Model calls per message.")
    may_repeat: list[ToolName] = Field([], description="Tools whose loop count restarts when something has changed.")
    code: bool = Field(False, description="Gives the model run_python.")
    wrap_up: bool = Field(True, description="Near a limit, the model is told to answer with what it has.")
    approve: list[ToolName] = Field([], description="Tools whose calls wait for a person to allow them.")
    model: Name | None = Field(None, description="An installed alias. Default: the host's default model.")

    @property
    def offered(self) -> list[str]:
        return [*self.tools, "run_python"] if self.code else self.tools

    @model_validator(mode="after")
    def _names_its_own_tools(self) -> Self:
        reject_repeats(["tools"], self.tools)
        named = {"require_tool": filter(None, [self.require_tool]), "may_repeat": self.may_repeat}
        for key, names in named.items():
            for name in names:
                if name not in self.offered:
                    raise Fault([key], f"{name} is not one of runtime.tools")
        return self


class Budget(Section):
    tokens: int = Field(20_000, ge=1, le=2**53 - 1, description="Prompt and completion, per agent and message.")
    wall_seconds: float | None = Field(None, gt=0, le=2_592_000)


class Events(Section):
    policy: Literal["normal", "private"] = "normal"


class Workflow(Section):
    entry: str = "workflow.py"
    tools: list[ToolName] = []


class Mission(Section):
    tools: list[ToolName] = []
    data: JsonValue = None


class Manifest(Section):
    schema_url: str | None = Field(None, alias="$schema")
    meta: Meta = Field(default_factory=Meta)
    runtime: Runtime = Field(default_factory=Runtime)
    budget: Budget = Field(default_factory=Budget)
    limits: Requests = {}
    events: Events = Field(default_factory=Events)
    workflow: Workflow | None = None
    missions: dict[Name, Mission] = {}

    @model_validator(mode="after")
    def _default_mission_is_the_runtime_s(self) -> Self:
        if "default" in self.missions and self.missions["default"].tools:
            raise Fault(["missions", "default", "tools"], "the default mission has runtime.tools; list them there")
        return self

    def limited_as(self, other: Manifest) -> Manifest:
        """With the other's limits and budgets, and whichever of the two is the more guarded about the rest."""
        approve = list(dict.fromkeys([*self.runtime.approve, *other.runtime.approve]))
        steps = {"max_steps": other.runtime.max_steps, "wrap_up": other.runtime.wrap_up, "approve": approve}
        changes = {"limits": other.limits, "budget": other.budget, "runtime": self.runtime.model_copy(update=steps)}
        return self.model_copy(update=changes | {"events": other.events if other.is_private else self.events})

    @property
    def is_private(self) -> bool:
        return self.events.policy == "private"

    @property
    def tool_names(self) -> list[str]:
        """Every tool that any side of the bundle declares."""
        sides: list[Any] = [self.runtime, self.workflow, *self.missions.values()]
        return list(dict.fromkeys([*side.tools for side in sides if side]))


def parse_manifest(files: Mapping[str, str]) -> Manifest:
    merged: Json = {}
    file_of: dict[str, str] = {}
    for file in filter(files.__contains__, PARSERS):
        for key, value in _table(file, files[file]).items():
            if key in merged:
                raise Refusal(INVALID, f"{file}: {key}: also in {file_of[key]}; keep each top-level key in one file")
            merged[key], file_of[key] = value, file
    try:
        return validate(Manifest, merged)
    except Fault as fault:
        raise Refusal(
            INVALID, f"{file_of.get(fault.path[0], 'manifest') if fault.path else 'manifest'}: {fault}"
        ) from None


def _table(file: str, text: str) -> Json:
    if not text.strip():  # More likely a failed save than a wish for an agent with no tools and no required read.
        raise Refusal(INVALID, f"{file}: is empty; fill it in, or remove it")
    try:
        table = PARSERS[file](text)
    except Fault as fault:
        raise Refusal(INVALID, f"{file}: {fault}") from None
    if not isinstance(table, dict):
        raise Refusal(INVALID, f"{file}: must be a JSON object")
    return table
