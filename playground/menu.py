"""What the playground offers one caller, and what they have picked from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from urllib.parse import urlencode

from django.conf import settings

from playground.quotas import take_quota
from runs.access import Caller
from runs.config import policy
from runs.config.cache import ConfigCache
from runs.config.prepare import Prepared, SessionOptions, WorkspaceRef, bundles_for, places_for, prepare
from runs.journal.admission import NewRun
from runs.kernel.documents.bundle import PARENT
from runs.kernel.documents.host import DRILL_PREFIX, Model, default_alias
from runs.kernel.errors import Refusal
from runs.kernel.providers.drills import DRILLS
from runs.kernel.terms.terms import Audience
from runs.models import Controls, Tenant

FIRST_BUNDLE, FIRST_WORKSPACE, FIRST_DRILL = "code-reviewer", "demo:shop", f"{DRILL_PREFIX}skip-once"
NO_WORKSPACE, BUNDLES_OWN_MODEL = "-", "-"


@dataclass
class Menu:
    caller: Caller
    picked: Mapping[str, str]
    repl: bool = False

    @classmethod
    def showing(cls, caller: Caller, choice: SessionOptions) -> "Menu":
        picked = {
            "tenant": choice.tenant or "",
            "bundle": choice.bundle,
            "workspace": choice.workspace or NO_WORKSPACE,
            "model": choice.model or BUNDLES_OWN_MODEL,
            "writes": "" if choice.read_only else "on",
        }
        return cls(caller, picked)

    @cached_property
    def tenants(self) -> list[str]:
        return (
            list(Tenant.objects.values_list("id", flat=True)) if self.caller.is_admin else sorted(self.caller.tenants)
        )

    @cached_property
    def tenant(self) -> str | None:
        """An administrator may go without one. Anyone else who has none is a visitor."""
        if picked := self.picked.get("tenant"):
            if picked not in self.tenants:
                raise Refusal("not_found", "There is no such tenant.", 404)
            return picked
        return None if self.caller.is_admin or not self.tenants else self.tenants[0]

    @property
    def is_visitor(self) -> bool:
        return self.tenant is None and not self.caller.is_admin

    @property
    def offers_repl(self) -> bool:
        """It runs a visitor's own code, so on a public address it takes an administrator's word."""
        return not (self.is_visitor and settings.ON_PUBLIC_ADDRESS) or self._controls.playground_repl

    @property
    def is_closed(self) -> bool:
        return self.is_visitor and not self._controls.playground_open

    def ensure_open(self) -> None:
        if self.is_closed:
            raise Refusal("playground/closed", "The playground is closed to visitors. Sign in to use it.", 403)
        if self.repl and not self.offers_repl:
            raise Refusal("playground/closed", "The REPL is closed to visitors. Sign in to use it.", 403)

    @cached_property
    def bundles(self) -> list[str]:
        offered = bundles_for(SessionOptions(self.tenant, visitor=self.is_visitor, playground=True))
        return sorted(offered, key=lambda name: (name == PARENT, name))

    @cached_property
    def places(self) -> dict[str, WorkspaceRef]:
        return places_for(self.tenant)

    @cached_property
    def models(self) -> dict[str, Model]:
        return Audience(self.tenant, self.is_visitor).models(self._snapshot.get(policy.host_in_force))

    @property
    def default_model(self) -> str | None:
        return default_alias(self.models)

    @property
    def drills(self) -> Mapping[str, object]:
        return {f"{DRILL_PREFIX}{name}": drill for name, drill in DRILLS.items()}

    @cached_property
    def choice(self) -> SessionOptions:
        """Names that are not on offer are passed on as they are, to be refused with the reason."""
        drill = DRILLS.get(self.picked.get("drill", ""))
        bundle = self.picked.get("bundle") or (
            FIRST_BUNDLE if FIRST_BUNDLE in self.bundles else next(iter(self.bundles), PARENT)
        )
        workspace = self.picked.get("workspace") or FIRST_WORKSPACE
        model = self.picked.get("model") or (
            BUNDLES_OWN_MODEL if self.default_model else next(iter(self.models), FIRST_DRILL)
        )
        if drill:
            model = f"{DRILL_PREFIX}{self.picked['drill']}"
            if drill.agents > 1:
                bundle = PARENT
            elif bundle == PARENT and FIRST_BUNDLE in self.bundles:
                bundle = FIRST_BUNDLE
        return SessionOptions(
            tenant=self.tenant,
            bundle=bundle,
            workspace=None if workspace == NO_WORKSPACE else workspace,
            model=None if model == BUNDLES_OWN_MODEL else model,
            read_only=not self.picked.get("writes"),
            visitor=self.is_visitor,
            playground=True,
            repl=self.repl,
        )

    @property
    def query(self) -> str:
        """The picks, for a link."""
        return urlencode(Menu.showing(self.caller, self.choice).picked)

    @property
    def is_drill(self) -> bool:
        return (self.choice.model or "").startswith(DRILL_PREFIX)

    def prepared(self) -> Prepared:
        return self._snapshot.get(prepare, self.choice)

    def new_run(self, text: str, address: str) -> NewRun:
        quota = (
            partial(take_quota, self.caller, address, is_free=self.repl or self.is_drill) if self.is_visitor else None
        )
        return NewRun(self.caller, self.choice, text, quota=quota)

    @property
    def _controls(self) -> Controls:
        return self._snapshot.get(Controls.current)

    @cached_property
    def _snapshot(self) -> ConfigCache:
        return ConfigCache.current()
