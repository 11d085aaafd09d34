"""From what a session chose, and the rows in force, to the frozen terms of a run."""

from dataclasses import asdict, dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings
from django.db.models import Q
from django.db.models.functions import Coalesce
from pydantic import TypeAdapter

from runs.config import policy
from runs.kernel.documents.bundle import PARENT
from runs.kernel.errors import Refusal
from runs.kernel.terms.terms import Audience, Installed, ParentOptions, RunSpec, Terms
from runs.kernel.text import Json, digest, suggestion
from runs.kernel.workspace import WorkspaceSource, check_revision
from runs.models import Bundle, BundleVersion, Install, Setup, Workspace

DEMO_PREFIX = "demo:"


@dataclass(frozen=True)
class SessionOptions:
    """What a session is about. Names are looked up anew for each message."""

    tenant: str | None = None  # With none: a visitor's session, or else the operator's.
    bundle: str = PARENT
    workspace: str | None = None
    model: str | None = None
    read_only: bool = False  # Asked for. The host's setting, or being a visitor, imposes it anyway.
    visitor: bool = False
    playground: bool = False  # Adds the bundles that are open to the playground to a tenant's own.
    repl: bool = False
    version: int | None = None  # A `BundleVersion` that the caller has been checked for.
    folder: str | None = None  # On the server. This and `mounts` are the operator's alone.
    approve: tuple[str, ...] = ()  # Tools whose calls wait for a person.
    base: str | None = None  # What `read_diff` compares with.
    ref: str | None = None  # What to check out, for a git URL.
    mounts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in "approve", "mounts":  # They are stored as lists, and used in a key.
            object.__setattr__(self, name, tuple(getattr(self, name)))


@dataclass(frozen=True)
class WorkspaceRef:
    name: str
    location: str
    git: bool = False
    mounts: tuple[str, ...] = ()
    base: str | None = None
    ref: str | None = None

    def source(self, session_id: str, tenant: str = "") -> WorkspaceSource:
        home, max_bytes = settings.PLNT.home, settings.PLNT.workspace_max_bytes
        return WorkspaceSource(
            self.location, home, session_id, self.git, self.mounts, max_bytes, tenant, self.base, self.ref
        )


@dataclass(frozen=True)
class Pinned:
    version: int
    settings: Json
    limits_from: int | None = None  # A later version, whose limits and budgets a continued job runs under.

    def load(self, versions: dict[int, BundleVersion]) -> Installed:
        bundle = versions[self.version].load()
        if self.limits_from:
            bundle = replace(bundle, manifest=bundle.manifest.limited_as(versions[self.limits_from].load().manifest))
        return Installed(bundle, self.settings)


@dataclass(frozen=True)
class PinnedConfig:
    """A choice with every name resolved to something that never changes."""

    policy: int
    root: Pinned
    installs: dict[str, Pinned]
    audience: Audience
    model: str | None
    read_only: bool
    place: WorkspaceRef | None
    parent: ParentOptions
    approve: tuple[str, ...] = ()
    default_model: str | None = None  # In place of the host's, so that a continued job keeps its model.
    caps: dict[str, int] = field(default_factory=dict)  # Limits that were lowered for one run.

    def terms(self, *, needs_model: bool = True) -> Terms:
        host = policy.host_of(policy.revision(self.policy))
        bundles = self.root, *self.installs.values()
        versions = BundleVersion.objects.in_bulk(
            [id for each in bundles for id in (each.version, each.limits_from) if id]
        )
        return Terms(
            host,
            policy.keyring_of(host),
            self.root.load(versions),
            self.audience,
            {name: pinned.load(versions) for name, pinned in self.installs.items()},
            chosen_model=self.model,
            read_only=self.read_only,
            has_workspace=self.place is not None,
            has_base=bool(self.place and self.place.base),
            parent=self.parent,
            approve=self.approve,
            default_model=self.default_model,
            caps=self.caps,
            needs_model=needs_model,
        )


@dataclass(frozen=True)
class Prepared:
    setup_id: str
    recipe: PinnedConfig
    terms: Terms

    def spec(
        self, run_id: str, session_id: str, text: str, input: Json | None, last_seq: int, continues: str | None
    ) -> RunSpec:
        place = self.recipe.place
        workspace = place.source(session_id, self.recipe.audience.tenant or "") if place else None
        return RunSpec(run_id, self.terms, text, input, workspace, last_seq, session_id, continues)


def prepare(choice: SessionOptions) -> Prepared:
    """Raises `Refusal` if no run could start now."""
    return prepare_recipe(recipe_for(choice), needs_model=not choice.repl)


def prepare_capped(choice: SessionOptions, *caps: tuple[str, int]) -> Prepared:
    return prepare_recipe(replace(recipe_for(choice), caps=dict(caps)))


def prepare_recipe(recipe: PinnedConfig, *, needs_model: bool = True) -> Prepared:
    terms = recipe.terms(needs_model=needs_model)
    stored = {
        "version_id": recipe.root.version,
        "identity": terms.identity,
        "limits": terms.limits,
        "recipe": asdict(recipe),
    }
    return Prepared(Setup.objects.get_or_create(id=digest(stored), defaults=stored)[0].id, recipe, terms)


@lru_cache(maxsize=256)
def prepared_as(setup_id: str) -> Prepared:
    """The terms of a run that another process accepted."""
    recipe = recipe_of(Setup.objects.get(id=setup_id))
    return Prepared(setup_id, recipe, recipe.terms())


def recipe_of(setup: Setup) -> PinnedConfig:
    return _recipes().validate_python(setup.recipe)


@cache
def _recipes() -> TypeAdapter[PinnedConfig]:
    return TypeAdapter(PinnedConfig)


def recipe_for(choice: SessionOptions) -> PinnedConfig:
    """Raises `Refusal` if the choice names a bundle or workspace that is not its to use."""
    offered = bundles_for(choice)
    root = offered.get(choice.bundle)
    if choice.version:
        root = Pinned(choice.version, root.settings if root else {})
    if root is None:
        where = f"installed for {choice.tenant}" if choice.tenant else "available"
        message = f"No bundle called {choice.bundle:.80} is {where}{suggestion(choice.bundle, offered)}."
        raise Refusal("application/bundle_unavailable", message)
    delegates = BundleVersion.objects.get(id=root.version).load().may_start_agents
    return PinnedConfig(
        policy=policy.revision().number,
        root=root,
        installs={
            name: pinned for name, pinned in offered.items() if delegates and name not in (PARENT, choice.bundle)
        },
        audience=Audience(choice.tenant, choice.visitor),
        model=choice.model,
        read_only=choice.read_only or choice.visitor or settings.PLNT.read_only,
        place=place_of(choice),
        parent=ParentOptions(**settings.PLNT.parent),
        approve=choice.approve,
    )


def bundles_for(choice: SessionOptions) -> dict[str, Pinned]:
    """The bundles that a session like this one may use, by name."""
    if choice.visitor:
        usable = Q(playground=True)
    elif choice.tenant:
        usable = Q(name=PARENT) | Q(playground=True) if choice.playground else Q(name=PARENT)
    else:
        usable = Q()
    offered = {name: Pinned(id, {}) for name, id in Bundle.objects.filter(usable).values_list("name", "current")}
    installs = Install.objects.filter(tenant=choice.tenant).values_list(
        "bundle", Coalesce("version", "bundle__current"), "config"
    )
    return offered | {name: Pinned(id, config) for name, id, config in installs}


def places_for(tenant: str | None, *, visitor: bool = False) -> dict[str, WorkspaceRef]:
    """A tenant's workspaces, or the operator's own, then the demos, by name."""
    rows = Workspace.objects.none() if visitor and not tenant else Workspace.objects.filter(tenant=tenant)
    own = [WorkspaceRef(w.name, w.git or w.path, bool(w.git), tuple(w.mount_list)) for w in rows]
    folders = sorted(folder for folder in Path(settings.DEMO_WORKSPACES).iterdir() if folder.is_dir())
    return {place.name: place for place in (*own, *(WorkspaceRef(DEMO_PREFIX + f.name, str(f)) for f in folders))}


def place_of(choice: SessionOptions) -> WorkspaceRef | None:
    place = _named_place(choice)
    for key, revision in ("base", choice.base), ("ref", choice.ref):
        if revision is not None:
            check_revision(key, revision)
            if place is None:
                raise Refusal("request/invalid", f"{key}: needs a workspace, and this session names none.")
    if place is None:
        return None
    if choice.ref and not place.git:
        message = f"ref: {place.name} is a folder, which is read as it stands. Only a git URL can be checked out."
        raise Refusal("request/invalid", message)
    return replace(place, base=choice.base, ref=choice.ref, mounts=(*place.mounts, *choice.mounts))


def _named_place(choice: SessionOptions) -> WorkspaceRef | None:
    if choice.folder:
        return WorkspaceRef(Path(choice.folder).name, choice.folder)
    if choice.workspace is None:
        return None
    places = places_for(choice.tenant, visitor=choice.visitor)
    if choice.workspace not in places:
        known = suggestion(choice.workspace, places) or f" (known: {', '.join(places)})"
        raise Refusal("workspace/unknown", f"No workspace is called {choice.workspace:.80}{known}.")
    return places[choice.workspace]
