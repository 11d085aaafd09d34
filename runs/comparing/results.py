"""A comparison's grid, each variant's totals, and what may fairly be said of them."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Literal, NamedTuple

from runs.comparing.significance import LEVEL, Tally, p_value
from runs.models import Comparison, Trial, Variant
from runs.timeline.formats import plural

State = Trial.State
Change = Literal["worse", "better", "same"]
Verdict = Literal["baseline", "unfinished", "worse", "better", "same", "too_few"]
_TITLES: dict[Verdict, str] = {
    "baseline": "Baseline",
    "unfinished": "Not finished",
    "worse": "Worse than A",
    "better": "Better than A",
    "same": "No difference seen",
    "too_few": "Too few runs to tell",
}
_COUNTED = frozenset({State.PASSED, State.FAILED})
# A run that a person killed is not counted, so `killed` is the loop detector or the token budget.
_LIMIT_STOPS = frozenset({"limit", "wall_budget", "max_steps", "partial", "killed"})


class Result(NamedTuple):
    """A `Trial`'s figures. Thousands of model instances would take longer than all else."""

    task: int
    variant: int
    state: str
    run_id: str | None
    outcome: str | None
    checks_passed: int
    microusd: int
    ms: int
    steps: int
    withheld: int
    reason: str


@dataclass
class Results:
    """Several trials: a cell's, or all of a variant's. The averages are of those that count."""

    trials: list[Result] = field(default_factory=list)
    checks: int = 0  # That the counted ones had between them.

    @cached_property
    def counted(self) -> list[Result]:
        return [trial for trial in self.trials if trial.state in _COUNTED]

    @cached_property
    def tally(self) -> Tally:
        return Tally(sum(trial.state == State.PASSED for trial in self.counted), len(self.counted))

    @property
    def checks_passed(self) -> int:
        return sum(trial.checks_passed for trial in self.counted)

    @property
    def microusd(self) -> int:
        return sum(trial.microusd for trial in self.trials)

    @property
    def microusd_per_run(self) -> int:
        return round(sum(trial.microusd for trial in self.counted) / (len(self.counted) or 1))

    @property
    def median_ms(self) -> int:
        return round(median([trial.ms for trial in self.counted] or [0]))

    @property
    def steps_per_run(self) -> float:
        return round(sum(trial.steps for trial in self.counted) / (len(self.counted) or 1), 1)

    @property
    def withheld(self) -> int:
        return sum(trial.withheld for trial in self.trials)

    @property
    def reason(self) -> str:
        """Why the first that did not pass did not."""
        return next((trial.reason for trial in self.counted or self.trials if trial.reason), "")

    @property
    def limit_stops(self) -> int:
        return sum(trial.outcome in _LIMIT_STOPS for trial in self.counted)


@dataclass
class Row:
    number: int
    name: str
    check_count: int
    cells: list[Results]

    @cached_property
    def changes(self) -> list[Change | None]:
        """Of each cell against the baseline's. None where either has no run that counts."""
        return [None, *(_change(self.cells[0].tally, cell.tally) for cell in self.cells[1:])]

    @property
    def rank(self) -> int:
        return 0 if "worse" in self.changes else 1 if "better" in self.changes else 2


def _change(baseline: Tally, other: Tally) -> Change | None:
    if not (baseline.runs and other.runs):
        return None
    lead = other.passed * baseline.runs - baseline.passed * other.runs
    return "same" if lead == 0 else "better" if lead > 0 else "worse"


@dataclass
class Standing:
    """One variant, over all the tasks."""

    variant: Variant
    totals: Results
    changes: Counter[Change | None]
    verdict: Verdict = "unfinished"
    p_value: float | None = None

    @property
    def title(self) -> str:
        return _TITLES[self.verdict]

    @property
    def words(self) -> str:
        """The verdict, with what it rests on."""
        if self.verdict == "baseline":
            return "The others are judged against this one."
        better, worse, same = self.changes["better"], self.changes["worse"], self.changes["same"]
        counts = f"it did better on {plural(better, 'task')} and worse on {worse or 'none'}"
        if not better:
            counts = f"it did worse on {plural(worse, 'task')} and better on none" if worse else "no task differs"
        if self.verdict == "unfinished":
            return f"So far, {counts}."
        if not better + worse + same:
            return "No task has a run that counts for both this and A."
        if self.verdict == "same":
            return f"It passed as often as A on {f'each of {same:,} tasks' if same > 1 else 'the one task'}."
        if self.verdict == "too_few" or self.p_value is None:
            return f"{counts.capitalize()}, which could well be chance. More tasks or repeats would tell."
        odds = "less than 0.1" if self.p_value < 0.001 else f"{100 * self.p_value:.2g}"
        return f"{counts.capitalize()}. Chance alone gives such a gap {odds}% of the time."


class Grid:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.variants = list(comparison.variants.select_related("version"))
        self.trials = [Result._make(trial) for trial in comparison.trials.values_list(*Result._fields)]
        self.rows = [
            Row(number, name, len(checks), [Results() for _ in self.variants])
            for number, name, checks in comparison.tasks.values_list("number", "name", "checks")
        ]
        for trial in self.trials:
            row = self.rows[trial.task]
            row.cells[trial.variant].trials.append(trial)
            if trial.state in _COUNTED:
                row.cells[trial.variant].checks += row.check_count
        self.states = Counter(trial.state for trial in self.trials)

    @property
    def finished(self) -> int:
        return len(self.trials) - self.states[State.PENDING] - self.states[State.RUNNING]

    @property
    def uncounted(self) -> int:
        return self.states[State.UNCOUNTED]

    @property
    def status(self) -> str:
        """ "running", "complete", or "incomplete" if some run does not count."""
        if self.comparison.is_live:
            return "running"
        return "incomplete" if self.uncounted else "complete"

    @property
    def worst_first(self) -> list[Row]:
        """Once it has ended. Until then no row moves under the pointer."""
        return self.rows if self.comparison.is_live else sorted(self.rows, key=lambda row: row.rank)

    @property
    def regressions(self) -> list[Row]:
        return [row for row in self.rows if "worse" in row.changes]

    @cached_property
    def standings(self) -> list[Standing]:
        return [self._standing(variant) for variant in self.variants]

    def _standing(self, variant: Variant) -> Standing:
        cells = [row.cells[variant.number] for row in self.rows]
        totals = Results([*cell.trials for cell in cells], sum(cell.checks for cell in cells))
        standing = Standing(variant, totals, Counter(row.changes[variant.number] for row in self.rows))
        if variant.number == 0:
            standing.verdict = "baseline"
        elif not self.comparison.is_live:  # Testing again at each new result would find a difference in the end.
            self._judge(standing)
        return standing

    def _judge(self, standing: Standing) -> None:
        number = standing.variant.number
        pairs = [(row.cells[0].tally, row.cells[number].tally) for row in self.rows if row.changes[number]]
        # Each variant that is set against the baseline is one more chance of a fluke.
        standing.p_value = min(1.0, p_value(pairs) * (len(self.variants) - 1))
        if pairs and standing.changes["same"] == len(pairs):
            standing.verdict = "same"
        elif standing.p_value >= LEVEL:
            standing.verdict = "too_few"
        else:
            surplus = sum(b.passed - b.runs * (a.passed + b.passed) / (a.runs + b.runs) for a, b in pairs)
            standing.verdict = "better" if surplus > 0 else "worse"
