"""The size of a model's context, where the host document does not give it. It is looked up once in a process."""

import asyncio
from contextlib import suppress

from runs.kernel.providers.base import ModelError
from runs.kernel.providers.client import Client
from runs.kernel.providers.listing import as_size, find_listed
from runs.kernel.providers.prices import listed_context_tokens
from runs.kernel.providers.reader import WRONG_SHAPE

LOOKUP_SECONDS = 5


async def look_up_context(client: Client) -> int | None:
    quirks = client.target.quirks
    lookup = quirks.context_lookup
    if lookup is None or lookup.cancelled() or not (lookup.done() or lookup.get_loop() is asyncio.get_running_loop()):
        lookup = quirks.context_lookup = asyncio.create_task(_look_up(client))
    # Other runs share the task, so it outlives a run that is killed.
    return lookup.result() if lookup.done() else await asyncio.shield(lookup)


async def _look_up(client: Client) -> int | None:
    if listed := await asyncio.to_thread(listed_context_tokens, client.target.model.model):
        return listed
    with suppress(TimeoutError):
        async with asyncio.timeout(LOOKUP_SECONDS):
            for ask in _from_model_list, _from_llama_cpp, _from_lm_studio:
                with suppress(ModelError, *WRONG_SHAPE):
                    if size := await ask(client):
                        return size
    return None


async def _from_model_list(client: Client) -> int | None:
    listed = find_listed(client.target.model.name, await client.models() or ())
    return listed.context_tokens if listed else None


async def _from_llama_cpp(client: Client) -> int | None:
    """Its list gives the size that the model was trained for, and not the one that it was started with."""
    if client.target.quirks.keeps_connections:  # Only llama.cpp does not, whichever provider it was installed as.
        return None
    properties = await client.get(client.target.url_at_root("/props"))
    return as_size(properties["default_generation_settings"]["n_ctx"])


async def _from_lm_studio(client: Client) -> int | None:
    if client.target.model.provider != "lmstudio":
        return None
    listing = await client.get(client.target.url_at_root("/api/v0/models"))
    sizes = {entry["id"]: entry.get("loaded_context_length") for entry in listing["data"]}
    return as_size(sizes.get(client.target.model.name))
