"""Filters for every template."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime

from django import template
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.safestring import SafeString

from runs.access import caller_of
from runs.kernel.documents.manifest import PARSERS
from runs.kernel.limits.units import dollars
from runs.models import Controls, Run
from runs.timeline import formats, markup, wording
from runs.timeline.rows import LANE_COLOURS

_TONES = {"running": "live", "skipped": "warn", "waiting": "warn", "partial": "warn"}

register = template.Library()
for function in (
    formats.money,
    formats.count,
    formats.duration,
    formats.plural,
    markup.markdown,
    markup.python,
    markup.diff,
):
    register.filter(function)
register.filter(wording.one_line)
register.filter(wording.cause_in_words)


@register.filter
def pretty(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


@register.filter
def exact_money(microusd: int | None) -> str:
    return formats.money(None) if microusd is None else dollars(microusd)


@register.filter
def manifest_first(files: Mapping[str, str]) -> list[tuple[str, str]]:
    return sorted(files.items(), key=lambda file: file[0] not in PARSERS)


@register.filter
def is_text(value: object) -> bool:
    return isinstance(value, str)


@register.filter
def pill(state: str) -> SafeString:
    """A run's or an agent's status or outcome."""
    label, tone = wording.OUTCOMES.get(state) or (state, _TONES.get(state, "quiet"))
    return format_html('<span class="pill {}">{}</span>', tone, label)


@register.filter
def run_pill(run: Run) -> SafeString:
    return pill("partial" if run.partial else run.outcome or run.status)


@register.filter
def waiting_runs(request: HttpRequest) -> int:
    """How many of the runs that this person may see wait for an approval."""
    return caller_of(request).runs().waiting().count()


@register.filter
def may_open_playground(request: HttpRequest) -> bool:
    return request.user.is_authenticated or Controls.current().playground_open


@register.filter
def lane_class(number: int) -> str:
    return f"lane-{number % LANE_COLOURS}"


@register.filter
def when(moment: datetime | float) -> SafeString:
    """In UTC, until the page's script puts it in the reader's own terms."""
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return format_html(
        '<time datetime="{}">{}</time>', moment.isoformat(timespec="seconds"), f"{moment:%Y-%m-%d %H:%M} UTC"
    )


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, label: str, url: str) -> SafeString:
    """The link with the longest address that the page's own starts with is the current one."""
    path = getattr(context.get("request"), "path", "")
    in_own_section = url == "/admin/" and path.startswith(
        ("/admin/ceilings/", "/admin/models/", "/admin/tool-servers/")
    )
    is_current = path == url if url == "/" else path.startswith(url) and not in_own_section
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, "page" if is_current else "false", label)
