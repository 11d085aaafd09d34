"""How many runs a visitor may start. The day's tokens and spend are shared budgets, reserved call by call."""

from runs import budgets as allowances
from runs.access import Caller
from runs.kernel.errors import Refusal
from runs.models import Controls
from runs.timeline.formats import plural


def take_quota(visitor: Caller, address: str, *, is_free: bool) -> None:
    """Runs in the transaction that stores the run, so a refusal takes nothing, and two at once cannot both slip in."""
    controls = Controls.current()
    if not controls.playground_open:
        raise Refusal("playground/closed", "The playground is closed to visitors for now.", 403)
    # The visitor's own counter first: its row lock makes the count of live runs below exact.
    hourly = [
        (f"runs:{visitor.id}", controls.visitor_hourly_runs, "You have"),
        (f"runs:address:{address}", controls.address_hourly_runs, "Visitors from your address have"),
    ]
    for name, most, who in hourly:
        counter = allowances.counter(name, "hour")
        if not allowances.take(counter, 1, most):
            raise _reached(
                f"{who} used this hour's {plural(most, 'run')}. More are free at {counter.expires_at:%H:%M} UTC."
            )
    if visitor.runs().live().count() > controls.visitor_live_runs:
        raise _reached(
            f"You can have {plural(controls.visitor_live_runs, 'run')} going at once. Wait for one, or kill it."
        )
    if not is_free and any(budget.counter().used >= budget.limit for budget in allowances.playground_budgets(controls)):
        raise _reached("The playground has used today's share of the model, until 00:00 UTC. The drills still work.")


def _reached(message: str) -> Refusal:
    return Refusal("playground/quota", message, 429)
