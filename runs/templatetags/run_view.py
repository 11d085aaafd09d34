"""Filters for the run view's templates."""

from django import template

from runs.timeline import markup, structured, wording

register = template.Library()
for function in markup.visible, structured.structured, wording.why_stopped:
    register.filter(function)


@register.filter
def has_structure(value: object) -> bool:
    return isinstance(value, dict | list)
