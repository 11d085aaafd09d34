"""Old comparisons go when their runs do. Tasks are configuration, and stay."""

from datetime import datetime

from runs.models import Comparison


def prune_comparisons(cutoff: datetime, *, dry_run: bool = False) -> int:
    """Returns how many had ended before `cutoff`. Each goes in a transaction of its own."""
    old = list(Comparison.objects.filter(ended_at__lt=cutoff).values_list("id", flat=True))
    if not dry_run:
        for comparison_id in old:
            Comparison.objects.filter(id=comparison_id).delete()
    return len(old)
