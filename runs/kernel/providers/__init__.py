"""Model servers, behind one protocol."""

from runs.kernel.documents.host import DRILL, Credential, Model
from runs.kernel.providers.base import Provider
from runs.kernel.providers.drills import DrillProvider
from runs.kernel.providers.pools import close_connections
from runs.kernel.providers.remote import RemoteProvider

__all__ = ["close_connections", "connect"]


def connect(model: Model, key: str | None, credential: Credential | None = None) -> Provider:
    """Cheap, and does no I/O. `credential` says where `key` came from, for hints."""
    if model.provider == DRILL:
        return DrillProvider(model.name)
    return RemoteProvider(model, key, credential)
