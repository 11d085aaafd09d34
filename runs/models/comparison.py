"""Saved tasks, and comparisons of variants over them. With no tenant, either is the administrators' own."""

from django.db import models
from django.urls import reverse

from runs.models.bundle import BundleVersion
from runs.models.fields import JsonText, new_id
from runs.models.tenant import Tenant


class TaskFields(models.Model):
    name = models.CharField(max_length=200)
    workspace = models.CharField(max_length=100, null=True)
    checks = JsonText(default=list)  # Each a `checks.Check`.
    message = models.TextField()
    input = JsonText(null=True)

    class Meta:
        abstract = True


class Task(TaskFields):
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, related_name="tasks")
    set = models.CharField(max_length=64)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["tenant", "set", "name"], name="one_task_per_name"),
            models.UniqueConstraint(
                fields=["set", "name"], condition=models.Q(tenant=None), name="one_own_task_per_name"
            ),
        ]

    def __str__(self) -> str:
        return self.name


class Comparison(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, related_name="comparisons")
    owner = models.CharField(max_length=64)  # A `Caller.id`, and that caller's name at the time.
    owner_name = models.CharField(max_length=200)
    private = models.BooleanField(default=False)  # As a run is. It is if any of its runs is.
    title = models.CharField(max_length=200)
    repeats = models.PositiveIntegerField()
    concurrency = models.PositiveIntegerField()
    folder = models.CharField(max_length=1000, null=True)  # The operator's, for tasks that name no workspace.
    cap_microusd = models.PositiveBigIntegerField()
    settled_microusd = models.BigIntegerField(default=0)  # These two change only with its runs' receipts.
    held_microusd = models.BigIntegerField(default=0)
    runner = models.CharField(max_length=32, null=True)  # The process that starts and checks its runs.
    held_up_by = models.TextField(blank=True)  # Why no run can start just now.
    stopped = models.CharField(max_length=16, null=True)  # "killed", "cap" or "budget": it starts no more runs.
    stop_message = models.TextField(blank=True)
    promotion = JsonText(null=True)  # What a roll-back needs.
    created_at = models.DateTimeField(auto_now_add=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["id"], condition=models.Q(ended_at=None), name="live_comparisons")]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("comparison", args=[self.id])

    @property
    def is_live(self) -> bool:
        return self.ended_at is None


class Variant(models.Model):
    """The first is the baseline, against which the others are judged."""

    comparison = models.ForeignKey(Comparison, models.CASCADE, related_name="variants")
    number = models.PositiveSmallIntegerField()
    version = models.ForeignKey(BundleVersion, models.PROTECT, related_name="+")
    model = models.CharField(max_length=80, null=True)  # None: the bundle's own.
    shown_model = models.CharField(max_length=80, blank=True)  # What that came to at the start.

    class Meta:
        ordering = ["number"]

    def __str__(self) -> str:
        return f"{self.version} with {self.shown_model or 'no model'}"

    @property
    def letter(self) -> str:
        return chr(ord("A") + self.number)


class ComparedTask(TaskFields):
    """A task as it was at the start, so that a later edit changes no result."""

    comparison = models.ForeignKey(Comparison, models.CASCADE, related_name="tasks")
    number = models.PositiveIntegerField()

    class Meta:
        ordering = ["number"]

    def __str__(self) -> str:
        return self.name


class Trial(models.Model):
    """One run of one task by one variant. It keeps its own figures, so that a grid reads no run."""

    class State(models.TextChoices):
        PENDING = "pending"
        RUNNING = "running"
        PASSED = "passed"
        FAILED = "failed"
        UNCOUNTED = "uncounted"  # Never run, or cut off by something that is not the variant's fault.

    comparison = models.ForeignKey(Comparison, models.CASCADE, db_index=False, related_name="trials")
    task = models.PositiveIntegerField()  # These two are the numbers within the comparison.
    variant = models.PositiveSmallIntegerField()
    repeat = models.PositiveSmallIntegerField()
    state = models.CharField(max_length=16, choices=State, default=State.PENDING)
    run_id = models.CharField(max_length=32, null=True)  # The latest, if a restart made it take several.
    outcome = models.CharField(max_length=16, null=True)  # The run's, or "partial".
    checks_passed = models.PositiveSmallIntegerField(default=0)
    microusd = models.PositiveBigIntegerField(default=0)
    ms = models.PositiveBigIntegerField(default=0)
    steps = models.PositiveIntegerField(default=0)
    withheld = models.PositiveIntegerField(default=0)
    reason = models.CharField(max_length=200, blank=True)  # Why it did not pass, in a few words.
    findings = JsonText(default=list)  # A `checks.Finding` for each check.

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["comparison", "state", "id"], name="trials_by_state")]

    def __str__(self) -> str:
        return f"task {self.task} by variant {self.variant}"
