"""The names of the models that a server has."""

import asyncio

from runs.config import policy
from runs.config.models import credential_of
from runs.kernel.documents.host import Host
from runs.kernel.errors import Stop
from runs.kernel.providers import open_remote
from runs.kernel.providers.base import ModelError

MOST_NAMES = 1000
LIST_SECONDS = 10


async def listed_names(host: Host, alias: str) -> tuple[list[str], str]:
    """What the model's server lists, as it spells them, and a sentence about that."""
    model, keyring = host.models[alias], policy.keyring_of(host)
    try:
        async with asyncio.timeout(LIST_SECONDS):
            provider = await open_remote(model, keyring, credential_of(host, alias))
            names = await provider.model_names()
    except (Stop, ModelError) as error:
        return [], keyring.scrub(f"{error.message} {error.hint or ''}")
    except TimeoutError:
        return [], f"The server gave no list in {LIST_SECONDS} s."
    if names is None:
        return [], "What the server sent is not a list of models. Check the Address, which often ends in /v1."
    return sorted(map(provider.target.quote, names[:MOST_NAMES])), "" if names else "The server lists no model."
