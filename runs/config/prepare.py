"""From what a session chose, and the rows in force, to the frozen terms of a run."""

from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings
from django.db.models import Q
from pydantic import TypeAdapter

from runs.config import policy
from runs.kernel.documents.bundle import PARENT
from runs.kernel.errors import Refusal
from runs.kernel.terms.terms import Audience, Installed, ParentOptions, Terms
from runs.kernel.text import Json, digest, suggestion
from runs.kernel.workspace import WorkspaceSource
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
    version: int | None = None  # These two are the operator's alone: a `BundleVersion`, and a server's folder.
    folder: str | None = None


@dataclass(frozen=True)
class WorkspaceRef:
    name: str
    location: str
    git: bool = False
    mounts: tuple[str, ...] = ()

    def source(self, session_id: str, tenant: str = "") -> WorkspaceSource:
        home, max_bytes = settings.PLNT.home, settings.PLNT.workspace_max_bytes
        return WorkspaceSource(self.location, home, session_id, self.git, self.mounts, max_bytes, tenant)


@dataclass(frozen=True)
class Pinned:
    version: int
    settings: Json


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

    def terms(self, *, needs_model: bool = True) -> Terms:
        host = policy.host_of(policy.revision(self.policy))
        versions = BundleVersion.objects.in_bulk([each.version for each in (self.root, *self.installs.values())])

        def load(pinned: Pinned) -> Installed:
            return Installed(versions[pinned.version].load(), pinned.settings)

        return Terms(
            host,
            policy.keyring_of(host),
            load(self.root),
            self.audience,
            {name: load(pinned) for name, pinned in self.installs.items()},
            chosen_model=self.model,
            read_only=self.read_only,
            has_workspace=self.place is not None,
            parent=self.parent,
            needs_model=needs_model,
        )


@dataclass(frozen=True)
class Prepared:
    setup_id: str
    recipe: PinnedConfig
    terms: Terms


def prepare(choice: SessionOptions) -> Prepared:
    """Raises `Refusal` if no run could start now."""
    recipe = recipe_for(choice)
    terms = recipe.terms(needs_model=not choice.repl)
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
    recipe = _recipes().validate_python(Setup.objects.get(id=setup_id).recipe)
    return Prepared(setup_id, recipe, recipe.terms())


@cache
def _recipes() -> TypeAdapter[PinnedConfig]:
    return TypeAdapter(PinnedConfig)


def recipe_for(choice: SessionOptions) -> PinnedConfig:
    """Raises `Refusal` if the choice names a bundle or workspace that is not its to use."""
    offered = bundles_for(choice)
    root = Pinned(choice.version, {}) if choice.version else offered.get(choice.bundle)
    if root is None:
        where = f"installed for {choice.tenant}" if choice.tenant else "available"
        message = f"No bundle called {choice.bundle:.80} is {where}{suggestion(choice.bundle, offered)}."
        raise Refusal("application/bundle_unavailable", message)
    delegates = choice.bundle == PARENT or BundleVersion.objects.get(id=root.version).load().manifest.workflow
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
    installs = Install.objects.filter(tenant=choice.tenant).values_list("bundle", "bundle__current", "config")
    return offered | {name: Pinned(id, config) for name, id, config in installs}


def places_for(tenant: str | None) -> dict[str, WorkspaceRef]:
    """A tenant's workspaces, then the demos, by name."""
    own = [
        WorkspaceRef(w.name, w.git or w.path, bool(w.git), tuple(w.mount_list))
        for w in Workspace.objects.filter(tenant=tenant)
    ]
    folders = sorted(folder for folder in Path(settings.DEMO_WORKSPACES).iterdir() if folder.is_dir())
    return {place.name: place for place in (*own, *(WorkspaceRef(DEMO_PREFIX + f.name, str(f)) for f in folders))}


def place_of(choice: SessionOptions) -> WorkspaceRef | None:
    if choice.folder:
        return WorkspaceRef(Path(choice.folder).name, choice.folder)
    if choice.workspace is None:
        return None
    places = places_for(choice.tenant)
    if choice.workspace not in places:
        known = suggestion(choice.workspace, places) or f" (known: {', '.join(places)})"
        raise Refusal("workspace/unknown", f"No workspace is called {choice.workspace:.80}{known}.")
    return places[choice.workspace]
