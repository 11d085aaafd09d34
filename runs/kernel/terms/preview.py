"""What limits a bundle would run under, for those who ask before any run: `validate`, and the pages."""

from runs.kernel.documents.bundle import Bundle
from runs.kernel.documents.host import BUILT_IN_TOOLS, Host, default_alias
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.terms.resolve import Effective, Source, check_event_room, resolve_limits
from runs.kernel.text import byte_size, suggestion

DECIDED_BY: dict[Source, str] = {
    "default": "the default",
    "host": "the host policy",
    "model": "the host policy (the model's ceiling)",
    "manifest": "the manifest",
    "wall_seconds": "the manifest (wall_seconds)",
    "off": "the host policy (not set)",
}


def preview_limits(bundle: Bundle, host: Host) -> dict[str, Effective]:
    """Raises the `Refusal` that every run would get. Having no model installed yet is not one."""
    manifest = bundle.manifest
    known = [*BUILT_IN_TOOLS, *(name for server in host.tool_servers.values() for name in server.remote_names)]
    bundle.check_tools_exist(known)
    alias = manifest.runtime.model or default_alias(host.models)
    if host.models and alias and alias not in host.models:
        message = f"runtime.model: no model called {alias} is installed{suggestion(alias, host.models)}"
        raise Refusal("application/model_unavailable", message)
    effective = resolve_limits(manifest, host, host.models.get(alias or ""))
    check_event_room(manifest, effective)
    if (size := byte_size(bundle.entry_source)) > (most := effective["entry_source_bytes"].value or 0):
        message = f"entry_source_bytes limit {most} would be exceeded by {size} bytes of source"
        raise Refusal("run/limit_exceeded", f"{message}; {CATALOG['entry_source_bytes'].cure}")
    return effective
