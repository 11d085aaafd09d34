"""The tools that a form lists: those that a check found, and those that were chosen before."""

import json
from contextlib import suppress
from dataclasses import astuple

from django import forms

from console.views.host_forms.form import VERBATIM
from runs.kernel.text import Json
from runs.kernel.tool_servers import Offer

MOST_TOOLS = 300  # Each has two fields, and Django takes a form of at most 1,000.


def effect_field(remote: str) -> str:
    return f"effect:{remote}"


def name_field(remote: str) -> str:
    return f"as:{remote}"


def fields_of(remote: str) -> dict[str, forms.Field]:
    effects = [("", "Off"), ("read", "Read"), ("write", "Write")]
    return {
        effect_field(remote): forms.ChoiceField(
            label=remote, choices=effects, widget=forms.RadioSelect, required=False
        ),
        name_field(remote): forms.CharField(
            label=f"Name of {remote} in bundles", required=False, widget=forms.TextInput(VERBATIM)
        ),
    }


def values_of(tools: Json) -> Json:
    """What the form opens with, for a server's `tools` table."""
    values = {"offers": encoded([Offer(remote) for remote in tools])}
    for remote, tool in tools.items():
        values[effect_field(remote)] = tool["effect"]
        values[name_field(remote)] = tool.get("as", "")
    return values


def offers_in(values: Json) -> list[Offer]:
    """The form carries them in a hidden field from one drawing to the next."""
    offers = {}
    with suppress(ValueError, TypeError):
        for name, summary, claim in json.loads(values.get("offers") or "[]")[:MOST_TOOLS]:
            offers[str(name)] = Offer(str(name), str(summary), claim if isinstance(claim, str) else "")  # type: ignore[arg-type]
    for field, effect in values.items():
        remote = field.removeprefix(effect_field(""))
        if remote != field and effect:
            offers.setdefault(remote, Offer(remote))
    return list(offers.values())


def all_chosen(values: Json) -> Json:
    """Each tool that is off gets the effect that is safe by its server's word."""
    return values | {
        effect_field(offer.name): "read" if offer.claim == "reads" else "write"
        for offer in offers_in(values)
        if not values.get(effect_field(offer.name))
    }


def encoded(offers: list[Offer]) -> str:
    return json.dumps([astuple(offer) for offer in offers])
