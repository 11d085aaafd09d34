"""Model servers, behind one protocol."""

from runs.kernel.host import DRILL, Credential, Model
from runs.kernel.providers.base import Provider
from runs.kernel.providers.drills import DrillProvider


def connect(model: Model, key: str | None, credential: Credential | None = None) -> Provider:
    """Cheap, and does no I/O. `credential` says where `key` came from, for hints."""
    if model.provider == DRILL:
        return DrillProvider(model.name)
    raise NotImplementedError


async def close_connections() -> None:
    """Close the running event loop's connection pool."""
