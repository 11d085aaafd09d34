"""One task's runs next to each other, and the differences between answers and between prompts."""

import difflib
import re
from dataclasses import dataclass, field, replace
from html import escape

from django.utils.safestring import SafeString, mark_safe

from runs.access import Caller
from runs.comparing.checks import KINDS, Check, kind_of, text_of
from runs.comparing.grading import answer_of
from runs.comparing.variants import offered_to
from runs.kernel.documents.bundle import PROMPT_FILE
from runs.kernel.text import Json
from runs.kernel.tools.diff import shared_ends
from runs.models import ComparedTask, Comparison, Run, Trial, Variant
from runs.timeline import steps
from runs.timeline.fold import Row
from runs.timeline.usage import Gauge, meters_of

LATEST_STEPS = 4
_MOST_PIECES = 3000  # Compared on each side, since difflib's time grows faster than its input.
_WORDS = re.compile(r"\w+\s*|[^\w\s]\s*|\s+")


@dataclass
class Column:
    variant: Variant
    trial: Trial
    checks: list[Json]
    run: Run | None = None  # None before it starts, once it is pruned, and if it is another's private one.
    meters: list[Gauge] = field(default_factory=list)
    latest: list[Row] = field(default_factory=list)

    @property
    def answer(self) -> str:
        return answer_of(self.run) if self.run else ""


def described(checks: list[Check]) -> list[Json]:
    return [{"label": KINDS[kind_of(check)], "text": text_of(check)} for check in checks]


def column_of(caller: Caller, task: ComparedTask, variant: Variant, trial: Trial) -> Column:
    checks = [check | finding for check, finding in zip(described(task.checks), trial.findings, strict=False)]
    column = Column(variant, trial, checks)
    if trial.run_id and (run := caller.runs().select_related("setup").filter(id=trial.run_id).first()):
        timeline = steps.load_timeline(run)
        if timeline.private <= run.private:  # Otherwise it turned private while its events were read.
            column.run = run
            column.meters = [_under(task.comparison.cap_microusd, each) for each in meters_of(run, timeline.outline())]
            column.latest = timeline.rows[-LATEST_STEPS:]
    return column


def _under(cap: int, meter: Gauge) -> Gauge:
    """A run with no cost limit of its own still has the comparison's."""
    return replace(meter, cap=cap) if meter.name == "Cost" and meter.cap is None and cap else meter


def prompt_changes(caller: Caller, comparison: Comparison) -> dict[str, SafeString]:
    """By letter, against the baseline's: of the variants that are other versions of its bundle."""
    baseline, *others = comparison.variants.select_related("version")
    name = baseline.version.name
    if name not in offered_to(caller, comparison.tenant_id):  # Its prompt is not the caller's to read.
        return {}
    before = baseline.version.files.get(PROMPT_FILE, "")
    prompts = {each.letter: each.version.files.get(PROMPT_FILE, "") for each in others if each.version.name == name}
    return {letter: difference(before, prompt) for letter, prompt in prompts.items() if prompt != before}


def difference(before: str, after: str) -> SafeString:
    """Word by word, or line by line where that is too much."""
    old, new = _WORDS.findall(before), _WORDS.findall(after)
    if max(len(old), len(new)) > _MOST_PIECES:
        old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    head, tail = shared_ends(old, new)
    middle = _changes(old[head : len(old) - tail], new[head : len(new) - tail])
    return mark_safe(_marked("span", old[:head]) + middle + _marked("span", old[len(old) - tail :]))


def _changes(old: list[str], new: list[str]) -> str:
    if max(len(old), len(new)) > _MOST_PIECES:
        return _marked("del", old) + _marked("ins", new)
    parts = []
    for kind, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind == "equal":
            parts.append(_marked("span", old[old_start:old_end]))
        else:
            parts.append(_marked("del", old[old_start:old_end]) + _marked("ins", new[new_start:new_end]))
    return "".join(parts)


def _marked(tag: str, pieces: list[str]) -> str:
    return f"<{tag}>{escape(''.join(pieces))}</{tag}>" if pieces else ""
