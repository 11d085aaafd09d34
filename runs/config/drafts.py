"""Drafts: one person's changes to an agent's prompt, tools and budgets, which nobody else's runs get."""

from dataclasses import dataclass, replace

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from runs.access import Caller
from runs.config import bundles as library
from runs.config.prepare import SessionOptions, recipe_for
from runs.config.setting_edit import with_setting
from runs.kernel.documents import bundle as kernel
from runs.kernel.documents.manifest import Manifest
from runs.kernel.errors import Refusal
from runs.models import Bundle, BundleVersion, Install
from runs.models.draft import Draft


@dataclass(frozen=True)
class Edits:
    """All that a draft can change."""

    prompt: str
    tools: list[str]
    require_tool: str | None
    max_steps: int
    tokens: int
    wall_seconds: float | None

    @classmethod
    def of(cls, bundle: kernel.Bundle) -> Edits:
        runtime, budget = bundle.manifest.runtime, bundle.manifest.budget
        return cls(
            bundle.prompt, runtime.tools, runtime.require_tool, runtime.max_steps, budget.tokens, budget.wall_seconds
        )


@dataclass(frozen=True)
class Allowance:
    """What a member's draft may ask for: no more than some agent that the tenant can run does."""

    tools: frozenset[str]
    unasked: frozenset[str]  # Those of the tools that some agent calls with nobody's approval.
    most: dict[str, float]

    @classmethod
    def of(cls, tenant: str) -> Allowance:
        installs = Install.objects.filter(tenant=tenant).select_related("version", "bundle__current")
        usable = {row.name: row.current for row in library.available_to([tenant]).select_related("current")}
        usable |= {install.bundle_id: install.in_use for install in installs}
        manifests = [version.load().manifest for name, version in usable.items() if name != library.GATEWAY]
        runtimes = [manifest.runtime for manifest in manifests]
        asked = [_budgets_of(manifest) for manifest in manifests]
        return cls(
            frozenset(name for runtime in runtimes for name in runtime.tools),
            frozenset(name for runtime in runtimes for name in runtime.tools if name not in runtime.approve),
            {key: max(each[key] for each in asked) for key in asked[0]},
        )

    def check(self, manifest: Manifest) -> None:
        for name in manifest.runtime.tools:
            if name not in (self.tools if name in manifest.runtime.approve else self.unasked):
                raise Refusal("draft/not_allowed", f"The draft uses {name} as no agent of this tenant may.")
        for key, asked in _budgets_of(manifest).items():
            if asked > self.most[key]:
                message = f"The draft asks for {asked:,.0f} {key}, but this tenant's agents get at most"
                raise Refusal("draft/not_allowed", f"{message} {self.most[key]:,.0f}.")


def _budgets_of(manifest: Manifest) -> dict[str, float]:
    budget = manifest.budget
    return {"steps": manifest.runtime.max_steps, "tokens": budget.tokens, "seconds": budget.wall_seconds or 0}


def allowance_for(caller: Caller, tenant: str | None) -> Allowance | None:
    """None for an administrator, who could store any bundle."""
    return None if caller.is_admin else Allowance.of(tenant or "")


def drafts_of(caller: Caller, tenant: str | None) -> QuerySet[Draft]:
    own = Draft.objects.filter(owner=caller.id, tenant=tenant).select_related("version")
    if caller.is_admin:
        return own
    return own.filter(tenant__in=caller.tenants, bundle__in=library.available_to([tenant or ""]))


@transaction.atomic
def keep(caller: Caller, choice: SessionOptions, base: BundleVersion, edits: Edits) -> Draft:
    """Raises `Refusal`, with nothing stored, unless a run of `choice` could start with these edits."""
    allowance = allowance_for(caller, choice.tenant)
    guarded = [name for name in edits.tools if allowance and name in allowance.tools - allowance.unasked]
    bundle = kernel.load_bundle(_edited(base.load(), edits, guarded), base.name)
    if allowance:
        allowance.check(bundle.manifest)
    version = library.keep_version(bundle, caller.name, draft=True)
    recipe_for(replace(choice, version=version.id)).terms(needs_model=False)
    versions = {"base": base, "version": version}
    return Draft.objects.update_or_create(versions, owner=caller.id, tenant_id=choice.tenant, bundle_id=base.name)[0]


def _edited(base: kernel.Bundle, edits: Edits, guarded: list[str]) -> dict[str, str]:
    runtime, before = base.manifest.runtime, Edits.of(base)
    dropped = set(runtime.tools) - set(edits.tools)
    tools = sorted(edits.tools, key=[*runtime.tools, *edits.tools].index)
    values = [
        ("runtime", "tools", before.tools, tools),
        ("runtime", "require_tool", before.require_tool, edits.require_tool),
        ("runtime", "max_steps", before.max_steps, edits.max_steps),
        ("runtime", "may_repeat", runtime.may_repeat, [name for name in runtime.may_repeat if name not in dropped]),
        ("runtime", "approve", runtime.approve, list(dict.fromkeys([*runtime.approve, *guarded]))),
        ("budget", "tokens", before.tokens, edits.tokens),
        ("budget", "wall_seconds", before.wall_seconds, edits.wall_seconds),
    ]
    files = dict(base.files)
    if edits.prompt.strip() != before.prompt.strip():
        files[kernel.PROMPT_FILE] = edits.prompt.strip() + "\n"
    for table, key, old, new in values:
        if new != old:
            files = with_setting(files, f"{table}.{key}", new)
    return files


@transaction.atomic
def save_as_version(draft: Draft, by: str) -> str | None:
    """It becomes the current version, unless that would do harm. Then it is only stored, and the reason returned."""
    bundle, reason = draft.version.load(), _why_not_current(draft)
    if reason:
        library.store_candidate(bundle, by)
    else:
        library.store(bundle, by)
    draft.delete()
    return reason


def _why_not_current(draft: Draft) -> str | None:
    row = Bundle.objects.select_for_update().get(name=draft.bundle_id)
    if row.current_id != draft.base_id:
        return "it was not begun from the current version, whose changes it would undo."
    followers = Install.objects.filter(bundle=row, version=None).values_list("tenant", flat=True)
    choices = [SessionOptions(tenant, row.name, folder=str(settings.DEMO_WORKSPACES)) for tenant in followers]
    for choice in choices:
        if (refusal := _refusal_of(replace(choice, version=draft.version_id))) and not _refusal_of(choice):
            return f"the runs of {choice.tenant} would be refused: {refusal.message}"
    return None


def _refusal_of(choice: SessionOptions) -> Refusal | None:
    try:
        recipe_for(choice).terms(needs_model=False)
    except Refusal as refusal:
        return refusal
    return None
