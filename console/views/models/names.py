"""Names to offer for a provider's models."""

import asyncio

from runs.config import policy
from runs.config.models import credential_of
from runs.kernel.documents.host import Host
from runs.kernel.errors import Stop
from runs.kernel.providers.base import ModelError
from runs.kernel.providers.remote import RemoteProvider

MOST_NAMES = 1000
LIST_SECONDS = 10
SUGGESTED = {
    "openai": ["gpt-5-mini", "gpt-5.4-mini", "gpt-5.4"],
    "anthropic": ["claude-haiku-4-5", "claude-sonnet-4-6", "claude-sonnet-5"],
    "openrouter": ["openai/gpt-5-mini", "anthropic/claude-haiku-4.5"],
    "gemini": ["gemini-3.5-flash", "gemini-3.1-flash-lite"],
    "deepseek": ["deepseek-v4-flash", "deepseek-v4-pro"],
    "groq": ["openai/gpt-oss-120b", "openai/gpt-oss-20b"],
    "ollama": ["qwen3:8b", "llama3.1:8b"],
}


async def listed_names(host: Host, alias: str) -> tuple[list[str], str]:
    """What the model's server lists, as it spells them, and a sentence about that."""
    model, keyring = host.models[alias], policy.keyring_of(host)
    try:
        async with asyncio.timeout(LIST_SECONDS):
            key = await keyring.secret(model.credential) if model.credential else None
            provider = RemoteProvider(model, key, credential_of(host, alias))
            names = await provider.model_names()
    except (Stop, ModelError) as error:
        return [], keyring.scrub(f"{error.message} {error.hint or ''}")
    except TimeoutError:
        return [], f"The server gave no list in {LIST_SECONDS} s."
    if names is None:
        return [], "What the server sent is not a list of models. Check the address, which often ends in /v1."
    return sorted(map(provider.target.quote, names[:MOST_NAMES])), "" if names else "The server lists no model."
