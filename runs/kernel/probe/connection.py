"""Whether a server answers, takes the key and lists the model. No tokens are spent."""

import asyncio

from runs.kernel.documents.host import Credential, Model
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Stop
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.probe.report import PRESENT, REACHABLE, Check, Report, Status
from runs.kernel.providers.base import ModelError
from runs.kernel.providers.failures import fetch_hint
from runs.kernel.providers.pools import current_pool
from runs.kernel.providers.remote import RemoteProvider
from runs.kernel.providers.target import Target
from runs.kernel.text import suggestion

_LIMIT = CATALOG["doctor_connectivity_timeout_ms"]
_UNLISTED = (403, 404, 405, 501)  # A server may serve a model, and yet give this key no list.


async def check_connection(
    alias: str, model: Model, keyring: Keyring, credential: Credential | None, timeout_ms: int
) -> Report:
    """For `doctor --connect`. `timeout_ms` is the host's doctor_connectivity_timeout_ms."""
    too_slow = f"{_LIMIT.name} limit {timeout_ms} was exceeded; {_LIMIT.cure}"
    _, checks = await reach(model, keyring, credential, timeout_ms, too_slow)
    return Report(alias, model.model, checks).skip_the_rest(PRESENT)


async def reach(
    model: Model, keyring: Keyring, credential: Credential | None, timeout_ms: int, too_slow: str
) -> tuple[RemoteProvider | None, list[Check]]:
    """The checks `reachable` and `present`, and a provider unless one of them failed."""
    await current_pool()  # Loading the HTTP libraries is not the server's slowness.
    try:
        async with asyncio.timeout(timeout_ms / 1000):
            key = await keyring.secret(model.credential) if model.credential else None
            provider = RemoteProvider(model, key, credential)
            names = await _listed_models(provider)
    except (Stop, ModelError) as error:
        return None, [Check(REACHABLE, "failed", keyring.scrub(error.message), error.hint)]
    except TimeoutError:
        hint = f"Check that the server at {Target(model, None, None).address} is up, and not overloaded."
        return None, [Check(REACHABLE, "failed", too_slow, hint)]
    present = _presence(provider.target, names)
    checks = [Check(REACHABLE, "ok", f"{provider.target.address} answered."), present]
    return None if present.status == "failed" else provider, checks


async def _listed_models(provider: RemoteProvider) -> list[str] | None:
    try:
        return await provider.model_names()
    except ModelError as error:
        if error.status in _UNLISTED:
            return None
        raise


def _plain(name: str) -> str:
    """Without what Gemini and Ollama add to a name."""
    return name.lower().removeprefix("models/").removesuffix(":latest")


def _presence(target: Target, names: list[str] | None) -> Check:
    name = target.model.name
    if names is None:
        hint = "Check base_url, which often ends in /v1. `planter models doctor` makes a real call."
        return Check(PRESENT, "warning", "The server gave no list of its models.", hint)
    names = [_plain(each) for each in names]
    if _plain(name) in names:
        return Check(PRESENT, "ok", f"The server lists {name}.")
    # Only Ollama's list is the whole truth. Others take aliases that they do not list, or any name at all.
    status: Status = "failed" if target.preset.protocol == "ollama" else "warning"
    detail = target.quote(f"The server does not list {name}{suggestion(_plain(name), names)}.")
    return Check(PRESENT, status, detail, fetch_hint(target))
