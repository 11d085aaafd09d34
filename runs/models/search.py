from django.db import models

from runs.models.run import Run


class SearchEntry(models.Model):
    """What the run list finds a run by. `runs.journal.search_index` adds these, and tells how they are indexed."""

    run = models.OneToOneField(Run, models.CASCADE, db_constraint=False, related_name="search_entry")
    text = models.TextField()  # Its owner's name and its message, with case folded.
    trigrams = models.TextField(blank=True)  # On PostgreSQL alone, which has none of its own without an extension.

    def __str__(self) -> str:
        return self.run_id
