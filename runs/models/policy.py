from django.db import models

from runs.models.fields import JsonText


class HostPolicy(models.Model):
    """One save of the host document. The highest number is in force; none is ever changed."""

    number = models.PositiveIntegerField(primary_key=True)
    document = JsonText()  # With each literal credential encrypted.
    saved_by = models.CharField(max_length=200)
    saved_at = models.DateTimeField(auto_now_add=True)
    note = models.CharField(max_length=200, blank=True)

    class Meta:
        ordering = ["-number"]
        verbose_name_plural = "host policy"

    def __str__(self) -> str:
        return f"Revision {self.number}"


class Controls(models.Model):
    """The one row of switches and playground quotas."""

    paused = models.BooleanField("pause all new runs", default=False, help_text="Live runs go on.")
    playground_open = models.BooleanField("open to visitors", default=True)
    playground_repl = models.BooleanField(
        "visitors may use the REPL",
        default=False,
        help_text="On an address that only this machine can reach, they always have it.",
    )
    visitor_live_runs = models.PositiveIntegerField("live runs per visitor", default=2)
    visitor_hourly_runs = models.PositiveIntegerField("runs per visitor and hour", default=30)
    address_hourly_runs = models.PositiveIntegerField("runs per address and hour", default=90)
    playground_daily_tokens = models.PositiveBigIntegerField("tokens a day, all visitors", default=2_000_000)
    playground_daily_microusd = models.PositiveBigIntegerField("spend a day, all visitors", default=2_000_000)

    class Meta:
        verbose_name = verbose_name_plural = "pause and playground quotas"

    def __str__(self) -> str:
        return "Pause and playground quotas"

    @classmethod
    def current(cls) -> Controls:
        return cls.objects.filter(pk=1).first() or cls(pk=1)


class ConfigVersion(models.Model):
    """One row, whose token changes with every change of configuration. See `runs.config.cache`."""

    token = models.CharField(max_length=32)

    def __str__(self) -> str:
        return self.token
