"""All that is settled before a run starts. Terms are frozen, and shared by every run that starts under them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from runs.kernel.documents.bundle import PARENT, Bundle
from runs.kernel.documents.host import DRILL, Host, Model, ToolServer, default_alias
from runs.kernel.documents.install_settings import fill_prompt
from runs.kernel.documents.keyring import Keyring
from runs.kernel.documents.manifest import Manifest
from runs.kernel.documents.output_schema import output_schema_in
from runs.kernel.documents.workspace_mark import workspace_tools
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.providers.drills import DRILLS, drill_model
from runs.kernel.terms.resolve import RUN_CLOCKS, Effective, check_event_room, lowered, resolve_limits
from runs.kernel.text import Json, digest, suggestion
from runs.kernel.tools import BUILT_IN
from runs.kernel.tools.base import Effect
from runs.kernel.workspace import WorkspaceSource

INVENTED_ROLE = "invented-role"  # The bundle of an agent whose role the parent made up.


@dataclass(frozen=True)
class Installed:
    bundle: Bundle
    settings: Json | None = field(default_factory=dict)  # None in a preview, where no tenant's are known.


@dataclass(frozen=True)
class Audience:
    """Who a run is for, which decides the providers that it may use. With neither field, the operator."""

    tenant: str | None = None
    visitor: bool = False

    def models(self, host: Host) -> dict[str, Model]:
        if self.visitor:
            return {alias: model for alias, model in host.models.items() if model.playground}
        return {alias: model for alias, model in host.models.items() if self._is_in(model.tenants)}

    def tool_servers(self, host: Host) -> dict[str, ToolServer]:
        servers = {} if self.visitor else host.tool_servers
        return {alias: server for alias, server in servers.items() if self._is_in(server.tenants)}

    def _is_in(self, tenants: list[str] | None) -> bool:
        return tenants is None or self.tenant is None or self.tenant in tenants


@dataclass(frozen=True)
class ParentOptions:
    max_concurrency: int = 3
    dynamic_roles: bool = False
    role_max_steps: int = 6
    role_tokens: int = 12_000
    role_wall_seconds: float = 120


@dataclass(frozen=True, eq=False)
class AgentSpec:
    bundle: Bundle
    prompt: str
    model: str | None  # An alias. None only for a workflow on a host with no model.
    output_schema: Json | None = None

    @property
    def manifest(self) -> Manifest:
        return self.bundle.manifest

    @cached_property
    def own_limits(self) -> dict[str, int]:
        """What holds for it alone when it is one of a run's several agents."""
        named = self.manifest.limits.items()
        return {name: value for name, value in named if name not in RUN_CLOCKS and CATALOG[name].effect != "trims"}


@dataclass(eq=False)
class Terms:
    """Raises `Refusal` if no run could start under them."""

    host: Host
    keyring: Keyring
    root: Installed
    audience: Audience = field(default_factory=Audience)
    installs: Mapping[str, Installed] = field(default_factory=dict)  # What the parent or a workflow may start.
    chosen_model: str | None = None  # The session's choice, which overrides every manifest's.
    read_only: bool = True
    has_workspace: bool = True
    parent: ParentOptions = field(default_factory=ParentOptions)
    default_model: str | None = None  # In place of the host's.
    approve: tuple[str, ...] = ()  # Tools whose calls the session wants a person to allow.
    caps: Mapping[str, int] = field(default_factory=dict)  # Limits that the request for one run has lowered.
    has_base: bool = False  # Whether the session names what `read_diff` compares with.
    needs_model: bool = True  # False for a REPL, which calls none, and for a preview on a host that has none yet.

    def __post_init__(self) -> None:
        self.models = self.audience.models(self.host)
        self.tool_servers = self.audience.tool_servers(self.host)
        self._agents: dict[str, AgentSpec] = {}
        self._check_approvable("approve", self.approve)
        self.agent, self.effective = self._admit(self.root)
        if self.caps:
            self.effective = lowered(self.effective, self.caps)
        self.limits = {name: limit.value for name, limit in self.effective.items()}
        check_event_room(self.agent.manifest, self.effective)

    @property
    def is_drill(self) -> bool:
        return (self.chosen_model or "").partition(":")[0] == DRILL

    @property
    def is_private(self) -> bool:
        """From its start. A run also turns private when it starts a private agent."""
        return self.agent.manifest.is_private

    def model(self, alias: str | None = None) -> tuple[str, Model]:
        """The alias and settings of the model that serves a request for `alias`, or for the default."""
        if self.is_drill:
            return self.chosen_model or "", drill_model(self.chosen_model or "")
        alias = self.chosen_model or alias or self.default_model or self._default_alias()
        if alias not in self.models:
            message = f"No model called {alias} is open to this run{suggestion(alias, self.models)}."
            raise Refusal("application/model_unavailable", f"{message} `planter models` lists those installed.")
        if "llm_cost_microusd" in self.caps and self.models[alias].reservation_tariff is None:
            message = f"This run's cost is capped, but the model {alias} has no tariff. Give it prices on its page."
            raise Refusal("application/limit_disabled", message, limit="llm_cost_microusd")
        return alias, self.models[alias]

    def installed_agent(self, name: str) -> AgentSpec:
        """Raises `Refusal` if the agent is not installed, or could not run here."""
        if name not in self._agents:
            if name not in self.installs:
                message = f"No agent called {name} is installed{suggestion(name, self.installs)}."
                raise Refusal("application/bundle_unavailable", message)
            if self.installs[name].bundle.manifest.workflow:
                raise Refusal("application/bundle_unavailable", f"{name} is a workflow, not an agent.")
            self._agents[name] = self._admit(self.installs[name])[0]
        return self._agents[name]

    @cached_property
    def effects(self) -> dict[str, Effect]:
        """Every tool that a bundle may declare here."""
        effects = {name: tool.effect for name, tool in BUILT_IN.items()}
        for server in self.tool_servers.values():
            effects |= {name: server.tools[remote].effect for name, remote in server.remote_names.items()}
        return effects

    @cached_property
    def remote_tools(self) -> set[str]:
        """A server's tool keeps its name even if a later release has a built-in one called the same."""
        return {*server.remote_names for server in self.tool_servers.values()}

    @cached_property
    def _workspace_tools(self) -> set[str]:
        return (BUILT_IN.keys() - self.remote_tools) | workspace_tools(self.tool_servers)

    @cached_property
    def approved_tools(self) -> frozenset[str]:
        """Those whose calls wait for a person, whichever of the run's agents or programs makes them."""
        servers = self.tool_servers.values()
        by_host = (tool.name or name for server in servers for name, tool in server.tools.items() if tool.approve)
        by_drill = DRILLS[self.model()[1].name].approve if self.is_drill else ()
        return frozenset({*self.approve, *self.agent.manifest.runtime.approve, *by_host, *by_drill})

    def why_withheld(self, tool: str) -> str | None:
        if self.read_only and self.effects.get(tool) == "write":
            return "this session is read-only"
        if tool in self._workspace_tools and not self.has_workspace:
            return "this session has no workspace"
        if tool == "read_diff" and not self.has_base and tool not in self.remote_tools:
            return "this session names no base to compare with (`base` in the API, or --base)"
        return None

    @cached_property
    def may_write_files(self) -> bool:
        """Whether the session needs a private copy of its workspace."""
        bundle = self.root.bundle
        bundles = [self.root, *self.installs.values()] if bundle.may_start_agents else [self.root]
        declared = {*installed.bundle.manifest.tool_names for installed in bundles}
        if bundle.name == PARENT and self.parent.dynamic_roles:
            declared |= BUILT_IN.keys()
        return not self.read_only and any(self.effects[name] == "write" for name in declared & self._workspace_tools)

    @cached_property
    def identity(self) -> str:
        manifest = self.agent.manifest
        may_use_any = not self.root.bundle.is_one_agent
        providers: dict[str, Model | ToolServer] = dict(self.models) if may_use_any and not self.is_drill else {}
        providers |= dict([self.model(self.agent.model)] if self.agent.model else [])
        for alias, server in self.tool_servers.items():
            if may_use_any or server.remote_names.keys() & manifest.tool_names:
                providers[alias] = server
        about_access = {"tenants", "playground", "default"}
        return digest(
            {
                "bundle": [self.root.bundle.digest, self.root.settings],
                "limits": {name: value for name, value in self.limits.items() if CATALOG[name].in_identity},
                "providers": {alias: each.model_dump(exclude=about_access) for alias, each in providers.items()},
            }
        )

    def _admit(self, installed: Installed) -> tuple[AgentSpec, dict[str, Effective]]:
        bundle, manifest = installed.bundle, installed.bundle.manifest
        # A workflow needs a model only if it calls one, unless its manifest or session names one.
        optional = not self.needs_model or (manifest.workflow and not (manifest.runtime.model or self.chosen_model))
        resolve_limits(manifest, self.host, None)  # A fault of the bundle's own is told before a missing model.
        self._check_tools(bundle)
        try:
            alias, model = self.model(manifest.runtime.model)
        except Refusal:
            if not optional:
                raise
            alias, model = None, None
        prompt = bundle.prompt
        if installed.settings is not None:
            prompt = fill_prompt(prompt, bundle.settings_schema, installed.settings)
        return AgentSpec(bundle, prompt, alias, output_schema_in(bundle.files)), resolve_limits(
            manifest, self.host, model
        )

    def cure_for(self, limit: str) -> str:
        if limit in self.caps:
            return f"this run was started with that cap, so give a higher limits.{limit} or --max-cost, or none"
        return CATALOG[limit].cure

    def _default_alias(self) -> str:
        if alias := default_alias(self.models):
            return alias
        if self.models:
            message = f"No model is the default. Mark one of {', '.join(self.models)} as the default, or choose one."
        else:
            message = "No model is installed for this run. Add one with `planter models add PROVIDER:NAME`."
        raise Refusal("application/model_unavailable", message)

    def _check_approvable(self, key: str, names: Iterable[str]) -> None:
        """A misspelt name would let the tool that was meant run unasked."""
        known = [*self.effects, "run_python"]
        for name in names:
            if name not in known:
                message = f"{key}: no tool is called {name:.80}{suggestion(name, known)}."
                raise Refusal("application/tool_unavailable", message, key=key)

    def _check_tools(self, bundle: Bundle) -> None:
        bundle.check_tools_exist(self.effects)
        self._check_approvable("runtime.approve", bundle.manifest.runtime.approve)
        if (required := bundle.manifest.runtime.require_tool) and (reason := self.why_withheld(required)):
            message = f"{bundle.name} requires {required}, but {reason}."
            raise Refusal("application/tool_unavailable", message, bundle=bundle.name, key="runtime.require_tool")


@dataclass(frozen=True)
class RunSpec:
    run_id: str
    terms: Terms
    text: str
    input: Json | None = None
    workspace: WorkspaceSource | None = None
    last_seq: int = 0  # Of the session, before this run.
    session_id: str = ""
    continues: str | None = None  # The run whose work it takes up.
    comparison: str | None = None  # Whose cost cap it shares.
