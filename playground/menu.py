"""What the playground offers one caller, and what their picks from it come to."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial

from django.conf import settings

from playground.picks import BUNDLES_OWN_MODEL, EVERY_TOOL, NO_WORKSPACE, Picks
from playground.quotas import take_quota
from runs.access import Caller
from runs.config import bundles as library
from runs.config import drafts, policy
from runs.config.cache import ConfigCache
from runs.config.prepare import Pinned, Prepared, SessionOptions, WorkspaceRef, bundles_for, places_for, prepare
from runs.journal.admission import NewRun
from runs.kernel.documents.bundle import PARENT
from runs.kernel.documents.host import DRILL_PREFIX, Host, Model, default_alias
from runs.kernel.errors import Refusal
from runs.kernel.providers.drills import DRILLS
from runs.kernel.terms.terms import Audience
from runs.kernel.text import Json
from runs.kernel.tools import BUILT_IN
from runs.kernel.tools.base import Effect
from runs.models import BundleVersion, Controls, Tenant, Workspace
from runs.models.draft import Draft

FIRST_BUNDLE, FIRST_WORKSPACE, FIRST_DRILL = "code-reviewer", "demo:shop", f"{DRILL_PREFIX}skip-once"
MOST_PLACES_ELSEWHERE = 200


@dataclass
class Menu:
    caller: Caller
    picks: Picks
    repl: bool = False

    @classmethod
    def showing(cls, caller: Caller, choice: Json) -> Menu:
        """`choice` is a session's."""
        menu = cls(caller, Picks.of(choice))
        offered = menu.offered.get(choice["bundle"])
        if offered and offered.version == choice["version"]:  # Its draft has been saved since.
            return menu.but(draft="")
        return menu

    def but(self, **picks: str) -> Menu:
        return Menu(self.caller, replace(self.picks, **picks), self.repl)  # type: ignore[arg-type]

    @cached_property
    def tenants(self) -> list[str]:
        return (
            list(Tenant.objects.values_list("id", flat=True)) if self.caller.is_admin else sorted(self.caller.tenants)
        )

    @cached_property
    def tenant(self) -> str | None:
        """An administrator may go without one. Anyone else who has none is a visitor."""
        if self.picks.visitor:
            return None
        if self.picks.tenant:
            if self.picks.tenant not in self.tenants:
                raise Refusal("not_found", "There is no such tenant.", 404)
            return self.picks.tenant
        return None if self.caller.is_admin or not self.tenants else self.tenants[0]

    @property
    def is_visitor(self) -> bool:
        return self.tenant is None and (self.picks.visitor or not self.caller.is_admin)

    @property
    def offers_repl(self) -> bool:
        """It runs a visitor's own code, so on a public address it takes an administrator's word."""
        return not (self.is_visitor and settings.ON_PUBLIC_ADDRESS) or self.controls.playground_repl

    @property
    def is_closed(self) -> bool:
        return self.is_visitor and not self.controls.playground_open

    def ensure_open(self) -> None:
        if self.is_closed:
            raise Refusal("playground/closed", "The playground is closed to visitors. Sign in to use it.", 403)
        if self.repl and not self.offers_repl:
            raise Refusal("playground/closed", "The REPL is closed to visitors. Sign in to use it.", 403)

    @cached_property
    def offered(self) -> dict[str, Pinned]:
        return bundles_for(SessionOptions(self.tenant, visitor=self.is_visitor, playground=True))

    @property
    def bundles(self) -> list[str]:
        return sorted(self.offered.keys() - {library.GATEWAY}, key=lambda name: (name == PARENT, name))

    @cached_property
    def places(self) -> dict[str, WorkspaceRef]:
        return places_for(self.tenant, visitor=self.is_visitor)

    @cached_property
    def places_elsewhere(self) -> list[Workspace]:
        """Those of the caller's other tenants."""
        if self.is_visitor:
            return []
        rows = Workspace.objects.all() if self.caller.is_admin else Workspace.objects.filter(tenant__in=self.tenants)
        return list(rows.exclude(tenant=self.tenant).order_by("tenant", "name")[:MOST_PLACES_ELSEWHERE])

    @cached_property
    def models(self) -> dict[str, Model]:
        return self._audience.models(self.host)

    @property
    def default_model(self) -> str | None:
        return default_alias(self.models)

    @property
    def drills(self) -> Mapping[str, object]:
        return {f"{DRILL_PREFIX}{name}": drill for name, drill in DRILLS.items()}

    def offers_model(self, alias: str) -> bool:
        return alias in self.models or alias in self.drills

    @cached_property
    def tools(self) -> dict[str, Effect]:
        effects = {name: tool.effect for name, tool in BUILT_IN.items()}
        for server in self._audience.tool_servers(self.host).values():
            effects |= {name: server.tools[remote].effect for name, remote in server.remote_names.items()}
        return effects

    @cached_property
    def bundle(self) -> str:
        usual = FIRST_BUNDLE if FIRST_BUNDLE in self.offered else next(iter(self.bundles), PARENT)
        picked, drill = self.picks.bundle or usual, DRILLS.get(self.picks.drill)
        if drill and drill.agents > 1:
            return PARENT
        return usual if drill and picked == PARENT else picked

    @cached_property
    def saved(self) -> BundleVersion | None:
        """The version that the picked agent has when no draft is used."""
        pinned = self.offered.get(self.bundle)
        return BundleVersion.objects.get(id=pinned.version) if pinned else None

    @property
    def is_workflow(self) -> bool:
        return bool(self.saved and self.saved.load().manifest.workflow)

    @cached_property
    def may_draft(self) -> bool:
        """Being open to the playground lets a member run a bundle, but not read it."""
        if self.is_visitor or self.saved is None or self.is_workflow:
            return False
        return self.caller.is_admin or library.available_to([self.tenant or ""]).filter(name=self.bundle).exists()

    @cached_property
    def draft(self) -> Draft | None:
        return drafts.drafts_of(self.caller, self.tenant).filter(bundle=self.bundle).first() if self.may_draft else None

    @property
    def wants_draft(self) -> bool:
        return self.picks.draft == self.bundle

    @property
    def draft_is_behind(self) -> bool:
        return bool(self.draft and self.saved and self.draft.base_id != self.saved.id)

    @cached_property
    def choice(self) -> SessionOptions:
        """Names that are not on offer are passed on as they are. Nothing ever takes their place."""
        workspace = self.picks.workspace or FIRST_WORKSPACE
        model = self.picks.model or (BUNDLES_OWN_MODEL if self.default_model else next(iter(self.models), FIRST_DRILL))
        if self.picks.drill:
            model = f"{DRILL_PREFIX}{self.picks.drill}"
        return SessionOptions(
            tenant=self.tenant,
            bundle=self.bundle,
            workspace=None if workspace == NO_WORKSPACE else workspace,
            model=None if model == BUNDLES_OWN_MODEL else model,
            read_only=not self.picks.writes,
            visitor=self.is_visitor,
            playground=True,
            repl=self.repl,
            version=self.draft.version_id if self.wants_draft and self.draft else None,
            approve=() if self.repl else self._approve,
        )

    @cached_property
    def gone(self) -> dict[str, str]:
        """The picks that are not on offer, by their field."""
        choice, gone = self.choice, {}
        if choice.bundle not in self.offered:
            gone["bundle"] = choice.bundle
        if choice.workspace and choice.workspace not in self.places:
            gone["workspace"] = choice.workspace
        if choice.model and not self.offers_model(choice.model):
            gone["model"] = choice.model
        return gone

    def ensure_on_offer(self) -> None:
        for field, name in self.gone.items():
            what = "agent" if field == "bundle" else field
            raise Refusal("playground/choose", f"The {what} {name:.80} is not available. Choose another {what}.")
        if self.wants_draft:
            self._ensure_draft_is_usable()

    def _ensure_draft_is_usable(self) -> None:
        if self.draft is None:
            message = f"You have no draft of {self.bundle}. Untick “Use my draft” to run its saved version."
            raise Refusal("playground/choose", message)
        if self.draft_is_behind:
            message = f"{self.bundle} has a newer version than your draft was made from. Edit the draft, and apply it."
            raise Refusal("playground/choose", message, 409)
        if allowance := drafts.allowance_for(self.caller, self.tenant):
            allowance.check(self.draft.version.load().manifest)

    @cached_property
    def spelt_out(self) -> Picks:
        """The picks with their defaults filled in, and with only those approvals that differ from the default."""
        asked = set(self._approve)
        return replace(
            Picks.of(asdict(self.choice)),
            visitor=self.picks.visitor and not self.caller.is_visitor,
            draft=self.bundle if self.wants_draft else "",
            approve=tuple(sorted(asked - self._write_tools)),
            listed=tuple(sorted(self._write_tools - asked)),
        )

    @property
    def query(self) -> str:
        return self.spelt_out.query

    @property
    def is_drill(self) -> bool:
        return (self.choice.model or "").startswith(DRILL_PREFIX)

    def prepared(self) -> Prepared:
        self.ensure_open()
        self.ensure_on_offer()
        return self._snapshot.get(prepare, self.choice)

    def new_run(self, text: str, address: str) -> NewRun:
        if not self.is_visitor:
            return NewRun(self.caller, self.choice, text, private=self.wants_draft)
        visitor = Caller(self.caller.visitor_id, self.caller.name)
        quota = partial(take_quota, visitor, address, is_free=self.repl or self.is_drill)
        return NewRun(visitor, self.choice, text, quota=quota)

    @property
    def controls(self) -> Controls:
        return self._snapshot.get(Controls.current)

    @property
    def host(self) -> Host:
        return self._snapshot.get(policy.host_in_force)

    @property
    def _approve(self) -> tuple[str, ...]:
        unlisted = set() if EVERY_TOOL in self.picks.listed else self._write_tools - set(self.picks.listed)
        ticked = set(self.picks.approve) & {*self.tools, "run_python"}
        return tuple(sorted(ticked | unlisted))

    @property
    def _write_tools(self) -> set[str]:
        return {name for name, effect in self.tools.items() if effect == "write"}

    @property
    def _audience(self) -> Audience:
        return Audience(self.tenant, self.is_visitor)

    @cached_property
    def _snapshot(self) -> ConfigCache:
        return ConfigCache.current()
