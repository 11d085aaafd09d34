"""What a server says about its models."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

from runs.kernel.text import Json

MOST_PAGES = 50
# As Anthropic, OpenRouter, Groq, vLLM and Mistral name it.
_CONTEXT_FIELDS = ("max_input_tokens", "context_length", "context_window", "max_model_len", "max_context_length")
_RETIREMENT_FIELDS = ("shutdown_date", "retires_at", "expiration_date")  # OpenAI, Anthropic, OpenRouter.

Get = Callable[[Json], Awaitable[Any]]


@dataclass(frozen=True)
class ListedModel:
    name: str  # As the server spells it.
    context_tokens: int | None = None
    retires_on: date | None = None


async def list_models(get: Get) -> list[ListedModel]:
    """Every page. `get` takes a page's query. Raises one of `WRONG_SHAPE` if what comes is no list."""
    models: dict[str, ListedModel] = {}
    query: Json | None = {}
    for _ in range(MOST_PAGES):
        if query is None:
            break
        page = await get(query)
        entries = page if isinstance(page, list) else page["data" if "data" in page else "models"]
        count = len(models)
        models |= {model.name: model for model in map(_listed, entries or [])}
        query = _next_page(page) if len(models) > count else None
    return list(models.values())


def _next_page(page: Any) -> Json | None:
    if isinstance(page, list):
        return None
    if page.get("has_more") and page.get("last_id"):
        return {"after_id": page["last_id"]}
    return {"pageToken": page["nextPageToken"]} if page.get("nextPageToken") else None


def _listed(entry: Json) -> ListedModel:
    name = (entry.get("id") or entry["name"]).removeprefix("models/")
    sizes = (as_size(entry.get(field)) for field in _CONTEXT_FIELDS)
    dates = (_as_date(entry.get(field)) for field in _RETIREMENT_FIELDS)
    return ListedModel(name, next(filter(None, sizes), None), next(filter(None, dates), None))


def as_size(value: object) -> int | None:
    return value if type(value) is int and value > 0 else None


def _as_date(value: object) -> date | None:
    try:
        return date.fromisoformat(str(value)[:10])
    except ValueError:
        return None


def plain_name(name: str) -> str:
    """Without what Gemini and Ollama add to a name."""
    return name.lower().removeprefix("models/").removesuffix(":latest")


def find_listed(name: str, models: Iterable[ListedModel]) -> ListedModel | None:
    return next((model for model in models if plain_name(model.name) == plain_name(name)), None)
