"""From what someone asked to compare, to a version and a model that are theirs to run."""

from dataclasses import dataclass

from runs.access import Caller
from runs.comparing.checks import tidy
from runs.config import bundles
from runs.config.prepare import SessionOptions, bundles_for, recipe_for
from runs.kernel.documents.bundle import PROMPT_FILE, load_bundle
from runs.kernel.errors import Refusal
from runs.kernel.text import suggestion
from runs.models import BundleVersion, Variant


@dataclass(frozen=True)
class VariantSpec:
    bundle: str
    version: str | None = None  # A digest. None: the one that the tenant uses.
    model: str | None = None  # None: the bundle's own.
    prompt: str | None = None  # In place of that version's, which makes it a draft.
    files: dict[str, str] | None = None  # A whole draft.

    @classmethod
    def parse(cls, text: str) -> VariantSpec:
        """`BUNDLE[@VERSION][+MODEL]`."""
        rest, _, model = text.partition("+")
        bundle, _, version = rest.partition("@")
        return cls(bundle, version or None, model or None)


def offered_to(caller: Caller, tenant: str | None) -> dict[str, int]:
    """The bundles that can be compared, each with the id of the version in use."""
    # Being open to the playground lets anyone run a bundle, but not read or change its prompt.
    readable = bundles.visible_to(caller) if caller.is_admin else bundles.available_to([tenant or ""])
    names = set(readable.values_list("name", flat=True))
    runnable = bundles_for(SessionOptions(tenant, playground=True))
    return {name: each.version for name, each in runnable.items() if name in names and name != bundles.GATEWAY}


def resolve(caller: Caller, tenant: str | None, spec: VariantSpec, number: int) -> Variant:
    """Not yet saved. Raises `Refusal`."""
    return Variant(number=number, version=_version(caller, tenant, spec), model=spec.model)


def admit(tenant: str | None, variant: Variant, workspace: str | None, folder: str | None) -> None:
    """Learn its model. Raises `Refusal` if no run of it could start in that workspace."""
    terms = recipe_for(options_for(tenant, variant, workspace, folder)).terms()
    variant.shown_model = terms.agent.model or ""
    if terms.agent.model and terms.model(terms.agent.model)[1].reservation_tariff is None:
        message = f"The model {terms.agent.model} has no price, so a cost cap could not hold."
        raise Refusal("host/model_unpriced", f"{message} Give it one on the Models page; it may be zero.")


def is_private(variant: Variant) -> bool:
    """A draft is its author's alone, and a run's trace shows its prompt."""
    return variant.version.is_draft or variant.version.load().manifest.is_private


def options_for(
    tenant: str | None, variant: Variant, workspace: str | None, folder: str | None = None
) -> SessionOptions:
    return SessionOptions(
        tenant=tenant,
        bundle=variant.version.name,
        workspace=workspace,
        model=variant.model,
        playground=True,
        version=variant.version_id,
        folder=None if workspace else folder,
    )


def _version(caller: Caller, tenant: str | None, spec: VariantSpec) -> BundleVersion:
    if spec.files is None:
        version = _stored_version(caller, tenant, spec)
        if spec.prompt is None:
            return version
        if version.load().manifest.workflow:
            raise Refusal("request/invalid", f"{spec.bundle} is a workflow, so it has no prompt to change.")
        files = version.files
    elif caller.is_admin:
        files = spec.files
    else:
        raise Refusal("auth/admin_only", "Only an administrator may give a variant's files. Give a prompt.", 403)
    if spec.prompt is not None and tidy(spec.prompt) != tidy(files.get(PROMPT_FILE, "")):
        files = files | {PROMPT_FILE: spec.prompt}
    return bundles.keep_version(load_bundle(files, spec.bundle), caller.name, draft=True)


def _stored_version(caller: Caller, tenant: str | None, spec: VariantSpec) -> BundleVersion:
    offered = offered_to(caller, tenant)
    if spec.bundle not in offered:
        where = f"installed for {tenant}" if tenant else "available"
        message = f"No bundle called {spec.bundle:.80} is {where}{suggestion(spec.bundle, offered)}."
        raise Refusal("application/bundle_unavailable", message)
    if spec.version:
        return bundles.find_version(caller, tenant, spec.bundle, spec.version)
    return BundleVersion.objects.get(id=offered[spec.bundle])
