"""Whether a server answers, takes the key and lists the model. No tokens are spent."""

import asyncio

from runs.kernel.documents.host import Credential, Model
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Stop
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.probe.report import CURRENT, PRESENT, REACHABLE, Check, Report, Status
from runs.kernel.providers import open_remote
from runs.kernel.providers.advice import retirement
from runs.kernel.providers.base import ModelError
from runs.kernel.providers.failures import fetch_hint
from runs.kernel.providers.listing import ListedModel, find_listed, plain_name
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
    """The checks `reachable` and `present`, any warning of retirement, and a provider unless one of them failed."""
    await current_pool()  # Loading the HTTP libraries is not the server's slowness.
    try:
        async with asyncio.timeout(timeout_ms / 1000):
            provider = await open_remote(model, keyring, credential)
            models = await _listed_models(provider)
    except (Stop, ModelError) as error:
        return None, [Check(REACHABLE, "failed", keyring.scrub(error.message), error.hint)]
    except TimeoutError:
        hint = f"Check that the server at {Target(model, None, None).address} is up, and not overloaded."
        return None, [Check(REACHABLE, "failed", too_slow, hint)]
    present = _presence(provider.target, models)
    checks = [Check(REACHABLE, "ok", f"{provider.target.address} answered."), present]
    if (listed := find_listed(model.name, models or ())) and listed.retires_on:
        advice = await asyncio.to_thread(retirement, model, listed.retires_on)  # It loads the price list.
        checks.append(Check(CURRENT, "warning", *advice))
    return None if present.status == "failed" else provider, checks


async def _listed_models(provider: RemoteProvider) -> list[ListedModel] | None:
    try:
        return await provider.client.models()
    except ModelError as error:
        if error.status in _UNLISTED:
            return None
        raise


def _presence(target: Target, models: list[ListedModel] | None) -> Check:
    name = target.model.name
    if models is None:
        hint = "Check the Address (base_url), which often ends in /v1. `planter models doctor` makes a real call."
        return Check(PRESENT, "warning", "The server gave no list of its models.", hint)
    if find_listed(name, models):
        return Check(PRESENT, "ok", f"The server lists {name}.")
    # Only Ollama's list is the whole truth. Others take aliases that they do not list, or any name at all.
    status: Status = "failed" if target.preset.protocol == "ollama" else "warning"
    nearest = suggestion(plain_name(name), [plain_name(model.name) for model in models])
    return Check(PRESENT, status, target.quote(f"The server does not list {name}{nearest}."), fetch_hint(target))
