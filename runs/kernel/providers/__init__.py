"""Model servers, behind one protocol."""

from runs.kernel.documents.host import DRILL, Credential, Model
from runs.kernel.documents.keyring import Keyring
from runs.kernel.providers.base import Provider
from runs.kernel.providers.drills import DrillProvider
from runs.kernel.providers.pools import close_connections
from runs.kernel.providers.remote import RemoteProvider

__all__ = ["close_connections", "open_provider", "open_remote"]


async def open_provider(model: Model, keyring: Keyring, credential: Credential | None) -> Provider:
    return DrillProvider(model.name) if model.provider == DRILL else await open_remote(model, keyring, credential)


async def open_remote(model: Model, keyring: Keyring, credential: Credential | None) -> RemoteProvider:
    """It reads the model's credentials, or raises `Stop`, and sends nothing. `credential` is the key's, for hints."""
    secrets = {name: await keyring.secret(name) for name in model.credentials}
    return RemoteProvider(model, secrets.get(model.credential or ""), credential, secrets)
