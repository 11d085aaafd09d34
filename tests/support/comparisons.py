"""Stores a finished comparison without running it. Django must be set up."""

from django.utils import timezone

from runs.models import BundleVersion, ComparedTask, Comparison, Trial, Variant
from runs.models.fields import new_id

STATES = {"+": "passed", "-": "failed", "?": "uncounted"}


def store_comparison(rows, **fields):
    """A row such as "++ +-" has a word for each variant, and in that a mark for each repeat."""
    cells = rows[0].split()
    usual = {"title": "Stored", "concurrency": 4, "cap_microusd": 10**6, "ended_at": timezone.now()}
    comparison = Comparison.objects.create(repeats=len(cells[0]), **usual | fields)
    version, _ = BundleVersion.objects.get_or_create(name="reviewer", digest="0" * 64, defaults={"files": {}})
    Variant.objects.bulk_create(Variant(comparison=comparison, number=n, version=version) for n in range(len(cells)))
    ComparedTask.objects.bulk_create(
        ComparedTask(comparison=comparison, number=number, name=f"Task {number}", checks=[{"contains": "499"}])
        for number in range(len(rows))
    )
    Trial.objects.bulk_create(
        Trial(comparison=comparison, task=task, variant=variant, repeat=repeat, state=STATES[mark], run_id=new_id())
        for task, row in enumerate(rows)
        for variant, cell in enumerate(row.split())
        for repeat, mark in enumerate(cell)
    )
    return comparison
