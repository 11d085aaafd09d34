"""A job in parts: what came before a run, and what continuing it would keep, spend and run into."""

from dataclasses import dataclass

from django.db.models import Count

from runs import budgets
from runs.access import Caller
from runs.config.binding import TOKEN_BUDGET, Binding
from runs.config.continuing import continuing_recipe
from runs.config.prepare import SessionOptions
from runs.kernel.errors import Refusal
from runs.kernel.limits.units import spell
from runs.kernel.record.ledger import UNITS
from runs.kernel.terms.terms import AgentSpec, Terms
from runs.models import Receipt, Run, TranscriptEntry
from runs.models.run import RunQuerySet
from runs.timeline import formats
from runs.timeline.usage import Gauge, caps_of, cost_of
from runs.timeline.wording import budget_in_words

_ALWAYS_AGAIN = {
    "guardrail/loop": "the model's repeated call is kept, and the loop detector would refuse it again",
    "guardrail/required_tool": "both withheld answers are kept, and the guardrail would refuse them again",
    "run/diverged": "the program does not repeat what it did before",
}
# What broke one of these is kept, or is made again from what is kept.
_SAME_SIZE_AGAIN = frozenset(
    {
        "terminal_result_bytes",
        "entry_source_bytes",
        "capability_argument_bytes",
        "workflow_heap_words",
        "workflow_loop_iterations",
    }
)
_SIZE_OF_A_REPLY = frozenset({"capability_result_bytes", "provider_heap_words"})


def _up_to(runs: RunQuerySet, run: Run) -> RunQuerySet:
    return runs.filter(session=run.session_id, job=run.job, after_seq__lte=run.after_seq).order_by("after_seq")


def parts_before(caller: Caller, run: Run) -> list[Run]:
    if not run.continues:
        return []
    return list(_up_to(caller.runs(), run).exclude(id=run.id).defer("message", "answer", "result", "input"))


def cost_of_job(run: Run) -> Gauge:
    """Up to and with this part."""
    return cost_of(Receipt.objects.filter(run__in=_up_to(Run.objects.all(), run).values("id")))


@dataclass(frozen=True)
class Offer:
    """To continue. Each field is a sentence, or empty."""

    refusal: str = ""
    kept: str = ""
    most: str = ""
    obstacle: str = ""


def offer_for(run: Run, binding: Binding) -> Offer:
    """Under today's settings."""
    try:
        terms = continuing_recipe(run, SessionOptions(**run.session.choice)).terms()
    except Refusal as refusal:
        return Offer(refusal=refusal.message)
    shared = _budgets_of(run)
    obstacle = _obstacle(run, binding, terms) or _spent_budget(run, shared)
    return Offer(kept=_kept(run), most=_most(run, terms, shared), obstacle=obstacle)


def _budgets_of(run: Run) -> list[budgets.Budget]:
    payer = budgets.payer_of(run.tenant_id, run.owner)
    found = [] if run.is_drill else budgets.in_force([payer])[payer]
    for budget in found:
        budget.read_use()
    return found


def _kept(run: Run) -> str:
    entries = TranscriptEntry.objects.filter(run__in=_up_to(Run.objects.all(), run).values("id"))
    counts = dict(entries.filter(kind__in=["reply", "result"]).values_list("kind").annotate(Count("id")))
    nouns = {"reply": "model call", "result": "tool call"}
    kept = [formats.plural(counts[kind], noun) for kind, noun in nouns.items() if kind in counts]
    if not kept:
        return "No call had finished, so it starts from the message."
    return f"It keeps the {' and '.join(kept)} that had finished, and repeats none."


def _most(run: Run, terms: Terms, shared: list[budgets.Budget]) -> str:
    caps = caps_of(terms.limits, terms.root.bundle)
    others = [formats.plural(caps.steps, "step"), formats.duration(caps.ms)]
    if caps.tokens:
        others.insert(0, f"{formats.count(caps.tokens)} tokens")
    rest = f"{', '.join(others[:-1])} and {others[-1]}"
    if run.is_drill:
        return f"It costs nothing, and may use {rest} more."
    room = [budget.left for budget in shared if budget.unit == "microusd"]
    if caps.microusd is not None:
        room.append(caps.microusd)
    if not room:
        return f"It has no cap on cost, and may use {rest} more."
    return f"It may spend up to {formats.money(min(room))} more, within {rest}."


def _obstacle(run: Run, binding: Binding, terms: Terms) -> str:
    error = run.error or {}
    if why := _ALWAYS_AGAIN.get(error.get("code", "")):
        return f"It would stop again at once: {why}. Run it again instead."
    try:
        agent = terms.agent if binding.bundle == run.bundle else terms.installed_agent(binding.bundle)
    except Refusal:
        return ""
    if binding.key == TOKEN_BUDGET:
        return _too_few_tokens(run, agent)
    if (limit := binding.limit) is None or run.partial:
        return ""
    today = min(filter(None, [terms.limits[limit.name], agent.manifest.limits.get(limit.name)]), default=None)
    if today is None:
        return ""
    now = f"{limit.name} is {spell(limit, today)}"
    if limit.name in UNITS and error.get("needed", 0) > today:
        needed = formats.amount(error["needed"], error["unit"])
        return f"It would stop again at once: its next call needs {needed}, and {now}."
    if today <= error.get("value", 0) or today < (run.peaks or {}).get(limit.name, 0):
        if limit.name in _SAME_SIZE_AGAIN:
            return f"It would stop again at once: what it had made is as large as before, and {now}."
        if limit.name in _SIZE_OF_A_REPLY:
            return f"It will stop again at once unless the model's next reply is smaller: {now}."
    return ""


def _too_few_tokens(run: Run, agent: AgentSpec) -> str:
    stopped = (run.error or {}).get("agent")
    receipts = run.receipts.filter(agent_id=stopped) if stopped else run.receipts.all()
    last, tokens = receipts.last(), agent.manifest.budget.tokens
    if last is None or last.prompt_tokens <= tokens:
        return ""
    return (
        f"It would stop again at once: one step sends {last.prompt_tokens:,} tokens, and budget.tokens is {tokens:,}."
    )


def _spent_budget(run: Run, shared: list[budgets.Budget]) -> str:
    """The next call is taken to need what was refused, or else as much as the last one."""
    error, last = run.error or {}, run.receipts.last()
    for budget in shared:
        needed = last.load().reserved(budget.unit) if last else 0
        if error.get("unit") == budget.unit:
            needed = error["needed"]
        if needed > budget.left:
            left, wanted = formats.amount(budget.left, budget.unit), formats.amount(needed, budget.unit)
            room = f"{budget_in_words(budget.name)} has {left} left"
            return f"It would stop again at once: {room}, and its next call needs about {wanted}."
    return ""
