"""The models that a run calls. Each is looked up, priced and given its credential once."""

from runs.kernel.documents.host import DRILL, Model
from runs.kernel.errors import Refusal, Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.gate.state import OpenModel
from runs.kernel.gate.visitors import keep_from_visitors
from runs.kernel.providers import open_provider
from runs.kernel.providers.pools import current_pool
from runs.kernel.record.prices import prices_for


async def open_model(gate: Gate, asked_for: str | None) -> OpenModel:
    """`asked_for` is an alias, or None for the default. The session's choice may stand in for either."""
    models = gate.run.models
    if asked_for not in models:
        try:
            alias, model = gate.run.terms.model(asked_for)
        except Refusal as refusal:
            raise Stop("error", refusal.code, refusal.message) from None
        opened = models.get(alias) or await _preflight(gate, alias, model)
        models[asked_for] = models.setdefault(alias, opened)
    return models[asked_for]


async def _preflight(gate: Gate, alias: str, model: Model) -> OpenModel:
    terms = gate.run.terms
    async with gate.clock("local_preflight_timeout_ms"):
        try:
            provider = await open_provider(model, terms.keyring, terms.host.credentials.get(model.credential or ""))
        except Stop as stop:
            keep_from_visitors(gate.run, stop)
            raise
    if model.provider != DRILL:
        await current_pool()  # The first one loads libraries: not a wait for a call's deadline or reservation.
    return OpenModel(alias, model, provider, prices_for(model))


def output_cap(gate: Gate, model: Model) -> int:
    cap = gate.limit("llm_request_output_tokens")
    return min(cap, model.params.max_tokens or cap)
