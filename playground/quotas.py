"""How many runs a visitor may start. The day's tokens and spend are shared budgets, reserved call by call."""

from runs import budgets
from runs.access import Caller
from runs.kernel.errors import Refusal
from runs.kernel.record.prices import prices_for
from runs.kernel.terms.terms import Terms
from runs.models import Controls, VisitorRuns
from runs.timeline.formats import plural


def take_quota(visitor: Caller, address: str, terms: Terms, *, is_free: bool) -> None:
    """Runs in the transaction that stores the run, so a refusal takes nothing, and two at once cannot both slip in."""
    controls = Controls.current()
    # The visitor's own counter first: its row lock makes the count of live runs below exact.
    hourly = [
        (f"runs:{visitor.id}", controls.visitor_hourly_runs, "You have"),
        (f"runs:address:{address}", controls.address_hourly_runs, "Visitors from your address have"),
    ]
    for name, most, who in hourly:
        if not VisitorRuns.take(name, most):
            again = budgets.span("hour")[1]
            raise _reached(f"{who} used this hour's {plural(most, 'run')}. More are free at {again:%H:%M} UTC.")
    if visitor.runs().live().count() > controls.visitor_live_runs:
        raise _reached(
            f"You can have {plural(controls.visitor_live_runs, 'run')} going at once. Wait for one, or kill it."
        )
    if not is_free and _share_is_spent(terms):
        raise _reached("The playground has used today's share of the model, until 00:00 UTC. The drills still work.")


def _share_is_spent(terms: Terms) -> bool:
    """Calls in flight are left out, since a run can wait for those. The day's spend does not bind a free model."""
    prices = prices_for(terms.model(terms.agent.model)[1]) if terms.agent.model else None
    costs_money = prices is not None and prices.bound(1, 1) > 0
    for budget in budgets.in_force([budgets.VISITORS])[budgets.VISITORS]:
        budget.read_use()
        if not budget.left and (budget.unit == "tokens" or costs_money):
            return True
    return False


def _reached(message: str) -> Refusal:
    return Refusal("playground/quota", message, 429)
