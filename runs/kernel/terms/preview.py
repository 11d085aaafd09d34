"""What limits a bundle would run under, for those who ask before any run: `validate`, and the pages."""

from runs.kernel.documents.bundle import Bundle
from runs.kernel.documents.host import Host, default_alias
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.terms.resolve import Effective, Source
from runs.kernel.terms.terms import Installed, Terms
from runs.kernel.text import byte_size

DECIDED_BY: dict[Source, str] = {
    "default": "the default",
    "host": "the host policy",
    "model": "the host policy (the model's ceiling)",
    "manifest": "the manifest",
    "wall_seconds": "the manifest (wall_seconds)",
    "run": "the request that started the run",
    "off": "the host policy (not set)",
}


def preview_limits(bundle: Bundle, host: Host, *, read_only: bool = False) -> dict[str, Effective]:
    """Raises the `Refusal` that every run would get. Having no model, or no default one, yet is not one."""
    has_model = bool(host.models and (bundle.manifest.runtime.model or default_alias(host.models)))
    terms = Terms(host, Keyring({}), Installed(bundle, None), read_only=read_only, has_base=True, needs_model=has_model)
    limit, size = CATALOG["entry_source_bytes"], byte_size(bundle.entry_source)
    if size > (most := terms.limits[limit.name] or 0):
        message = f"{limit.name} limit {most} would be exceeded by {size} bytes of source; {limit.cure}"
        raise Refusal("run/limit_exceeded", message, limit=limit.name, value=most, key=f"limits.{limit.name}")
    return terms.effective
