"""The cost ceiling per run: when a host can have one, and what to tell an operator about it."""

from runs.kernel.documents.host import Host, Model
from runs.kernel.limits.units import dollars
from runs.kernel.record.ledger import COST

FIRST_CEILING_MICROUSD = 2_000_000


def ceiling_of(host: Host) -> int | None:
    return host.limits.get(COST)


def is_free(model: Model) -> bool:
    tariff = model.reservation_tariff
    return bool(tariff and not tariff.input_per_million and not tariff.output_per_million)


def uncountable(host: Host) -> dict[str, str]:
    """The models that stand in the way of a ceiling, and what each one lacks."""
    lacks = {}
    for alias, model in host.models.items():
        if not (model.reservation_tariff and model.usage_guarantees.cost_currency):
            lacks[alias] = "has no prices"
        elif not model.usage_guarantees.tokens:
            lacks[alias] = "is not marked as reporting token counts"
    return lacks


def has_paid_model(host: Host) -> bool:
    """One whose price is unknown counts."""
    return not all(map(is_free, host.models.values()))


def calls_for_ceiling(host: Host) -> bool:
    """The first ceiling is set by the change that makes this true. So one that was taken off stays off."""
    return has_paid_model(host) and not uncountable(host)


def obstacles_in_words(lacks: dict[str, str]) -> str:
    return " and ".join(f"{alias} {lack}" for alias, lack in lacks.items())


def ceiling_in_words(host: Host) -> str:
    """Empty where there is nothing to say: no ceiling, and no model that costs anything."""
    if ceiling := ceiling_of(host):
        return f"Each run has a cost ceiling of {dollars(ceiling)}."
    if lacks := uncountable(host):
        return f"Runs have no cost ceiling, and can have none while {obstacles_in_words(lacks)}."
    return "Runs have no cost ceiling." if has_paid_model(host) else ""
