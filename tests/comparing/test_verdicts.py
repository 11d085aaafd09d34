from datetime import timedelta

import pytest
from django.utils import timezone

from console.operations import retention
from console.views.compare.side_by_side import difference
from runs.comparing.results import Grid
from runs.comparing.significance import Tally, p_value
from runs.config import tenants
from runs.models import ComparedTask, Comparison, Task, Trial
from tests.support.comparisons import store_comparison

PASS, FAIL = Tally(1, 1), Tally(0, 1)


def test_the_test_agrees_with_the_sign_test_and_with_fisher_s():
    assert p_value([(FAIL, PASS)] * 8 + [(PASS, FAIL)] * 2 + [(PASS, PASS)] * 50) == pytest.approx(112 / 1024)
    assert p_value([(Tally(1, 4), Tally(3, 4))]) == pytest.approx(34 / 70)
    assert p_value([]) == 1


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        (["- +"] * 5, "too_few"),
        (["- +"] * 6, "better"),
        (["- + -"] * 6, "too_few"),  # Two rivals are two chances of a fluke.
        (["+ -"] * 6 + ["+ +"] * 30, "worse"),
        (["+ -"] * 5 + ["+ ?"] * 30, "too_few"),
        (["+++++ -----"], "worse"),
        (["+ +", "- -"], "same"),
        (["+ ?"], "too_few"),
    ],
)
def test_a_difference_is_named_only_when_there_are_enough_runs(db, rows, verdict):
    assert Grid(store_comparison(rows)).standings[1].verdict == verdict


def test_tasks_that_got_worse_come_first_and_a_live_comparison_has_no_verdict(db):
    comparison = store_comparison(["++ ++", *["-- ++"] * 6, "++ +-"])
    assert [row.number for row in Grid(comparison).worst_first] == [7, 1, 2, 3, 4, 5, 6, 0]
    comparison.ended_at = None
    assert Grid(comparison).standings[1].verdict == "unfinished"


def test_a_difference_marks_words_and_keeps_text_as_text():
    marked = difference("It is <b>499</b> cents.", "It is <b>500</b> cents.")
    assert marked == "<span>It is &lt;b&gt;</span><del>499</del><ins>500</ins><span>&lt;/b&gt; cents.</span>"


def test_prune_takes_old_comparisons_and_a_deleted_tenant_takes_its_tasks(db):
    team = tenants.create_tenant("team", "bo")
    Task.objects.create(tenant=team, set="default", name="Kept", message="Go.")
    store_comparison(["+ -"], tenant=team, ended_at=timezone.now() - timedelta(days=9))
    store_comparison(["+ -"], tenant=team)
    store_comparison(["+ -"], tenant=team, ended_at=None)
    assert retention.prune(7, dry_run=True).comparisons == retention.prune(7).comparisons == 1
    assert (Comparison.objects.count(), Trial.objects.count(), Task.objects.count()) == (2, 4, 1)
    tenants.delete_tenant(team, "bo")
    assert not any(model.objects.exists() for model in (Comparison, ComparedTask, Trial, Task))
