"""Taking a reservation from the run's ledger and the budgets that it shares, and settling it."""

from runs.kernel.errors import Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.record.ledger import COST, TOKENS, Overdrawn, Receipt, Room, free
from runs.kernel.record.prices import Prices


async def reserve(gate: Gate, alias: str, prices: Prices | None, prompt_bound: int, output_cap: int) -> Receipt:
    """The caller commits it before the request leaves, and settles it. Raises `Stop` with nothing held."""
    gate.ensure_running()
    try:
        held = gate.run.ledger.reserve(gate.meters, gate.agent_id, alias, prices, prompt_bound, output_cap)
    except Overdrawn as overdrawn:
        raise gate.breach(overdrawn.limit, overdrawn.scope, message=str(overdrawn)) from None
    try:
        await gate.run.recorder.draw(held)
    except BaseException as error:
        settle(gate, free(held))
        if isinstance(error, Stop):
            gate.end_run(error)
        raise
    gate.run.recorder.receipt(held)
    return held


def settle(gate: Gate, settled: Receipt) -> None:
    gate.run.ledger.settle(gate.meters, settled)
    gate.run.recorder.receipt(settled)


def rooms(gate: Gate) -> list[Room]:
    """Of every limit and budget on money or tokens that binds this agent."""
    return [
        Room(name, "microusd" if name == COST else "tokens", limit - scope.used(name))
        for scope in gate.meters.scopes
        for name in (COST, TOKENS)
        if (limit := scope.limits.get(name)) is not None
    ]
