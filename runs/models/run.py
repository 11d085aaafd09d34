from django.db import models
from django.urls import reverse

from runs.kernel.documents.host import DRILL_PREFIX
from runs.models.bundle import BundleVersion
from runs.models.fields import JsonText, new_id
from runs.models.session import Session
from runs.models.tenant import Tenant

STATUSES = ("queued", "running", "waiting", "stopped")


class Setup(models.Model):
    """What a run started with. Never changed, and shared by all runs that started with the same."""

    id = models.CharField(primary_key=True, max_length=64)  # A digest of the rest.
    version = models.ForeignKey(BundleVersion, models.PROTECT, related_name="+")
    identity = models.CharField(max_length=64)
    limits = JsonText()  # Name → effective value.
    recipe = JsonText()  # A `prepare.PinnedConfig`, from which any process can rebuild the terms.

    def __str__(self) -> str:
        return self.id[:12]


class Runner(models.Model):
    """A process that hosts runs. Its commits count only while this row exists."""

    id = models.CharField(primary_key=True, max_length=32)
    name = models.CharField(max_length=200)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class RunQuerySet(models.QuerySet["Run"]):
    def live(self) -> RunQuerySet:
        return self.filter(ended_at=None)

    def active(self) -> RunQuerySet:
        """Queued or running. These have an index of their own, which any number of waiting runs leave small."""
        return self.filter(ended_at=None, waiting_since=None)

    def waiting(self) -> RunQuerySet:
        """Among the live, or listing them in order would read every run."""
        return self.live().filter(waiting_since__isnull=False)


class Run(models.Model):
    # Short columns first: SQLite reads a row from its start, and lists need only these.
    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    session = models.ForeignKey(Session, models.CASCADE, related_name="runs")
    tenant = models.ForeignKey(Tenant, models.PROTECT, null=True, db_index=False, related_name="runs")
    setup = models.ForeignKey(Setup, models.PROTECT, db_index=False, related_name="+")
    bundle = models.CharField(max_length=64)
    model = models.CharField(max_length=80, blank=True)
    owner = models.CharField(max_length=64)  # A `Caller.id`, and that caller's name at the time.
    owner_name = models.CharField(max_length=200)
    private = models.BooleanField(default=False)
    status = models.CharField(max_length=8, choices=[(name, name) for name in STATUSES])
    runner = models.CharField(max_length=32, null=True)  # None while it waits for a worker.
    kill_by = models.CharField(max_length=200, null=True)  # How a kill reaches a run in another process.
    idempotency_key = models.CharField(max_length=64, null=True)
    after_seq = models.PositiveBigIntegerField(default=0)  # Its events are the session's next ones after this.
    created_at = models.DateTimeField()
    job = models.CharField(max_length=32, null=True)  # The first run of those that it continues. None: no transcript.
    continues = models.CharField(max_length=32, null=True)
    comparison = models.CharField(max_length=32, null=True)  # Whose cost cap it shares.
    waiting_since = models.DateTimeField(null=True)  # While it waits for a person: when it first asked.

    # Set once, when it ends.
    ended_at = models.DateTimeField(null=True)
    last_seq = models.PositiveBigIntegerField(null=True)
    outcome = models.CharField(max_length=16, null=True)
    cause = models.CharField(max_length=64, null=True)  # The limit's name, or else the error's code.
    withheld = models.PositiveIntegerField(null=True)  # Answers that the required-tool guardrail dropped.
    tokens = models.PositiveBigIntegerField(null=True)
    charged_microusd = models.PositiveBigIntegerField(null=True)  # None also when it is unpriced.
    read_nothing = models.BooleanField(null=True)
    partial = models.CharField(max_length=64, null=True)  # The setting that ran out, if its answer is a wrap-up.

    message = models.TextField()
    error = JsonText(null=True)
    usage = JsonText(null=True)
    peaks = JsonText(null=True)  # Limit → the most that the run used of it.
    trips = JsonText(null=True)  # The causes that stopped one of its agents alone. None if there were none.
    failed_agents = JsonText(null=True)
    input = JsonText(null=True)
    answer = models.TextField(null=True)
    result = JsonText(null=True)
    pause = JsonText(null=True)  # A `past.Pause`, once it has waited.

    objects = RunQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["tenant", "id"], name="run_by_tenant"),
            models.Index(fields=["owner", "id"], name="run_by_owner"),
            models.Index(fields=["id"], condition=models.Q(ended_at=None), name="live_runs"),
            models.Index(fields=["id"], condition=models.Q(ended_at=None, waiting_since=None), name="active_runs"),
            models.Index(
                fields=["waiting_since"], condition=models.Q(waiting_since__isnull=False), name="waiting_runs"
            ),
            models.Index(fields=["id"], condition=models.Q(trips__isnull=False), name="tripped_runs"),
            # Covers the overview's sums and the list's filters, which would otherwise read every wide row.
            models.Index(
                fields=[
                    "id",
                    "ended_at",
                    "outcome",
                    "cause",
                    "partial",
                    "withheld",
                    "charged_microusd",
                    "bundle",
                    "tenant",
                    "owner",
                    "private",
                ],
                condition=models.Q(ended_at__isnull=False),
                name="ended_runs",
            ),
        ]
        constraints = [
            models.UniqueConstraint(fields=["session"], condition=models.Q(ended_at=None), name="one_live_run"),
            models.UniqueConstraint(
                fields=["idempotency_key"], condition=models.Q(idempotency_key__isnull=False), name="one_run_per_key"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.bundle} {self.id[-8:]}"

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.id])

    @property
    def is_live(self) -> bool:
        return self.ended_at is None

    @property
    def is_whole(self) -> bool:
        """Whether it ended with an answer that nothing cut short."""
        return self.outcome == "ok" and not self.partial

    @property
    def is_drill(self) -> bool:
        return self.model.startswith(DRILL_PREFIX)
