"""Small counters: what may happen only so often in an hour, and the sums of pruned runs."""

from datetime import timedelta

from django.db import models
from django.utils import timezone


class HourlyCount(models.Model):
    key = models.CharField(primary_key=True, max_length=200)  # A name and its hour.
    used = models.BigIntegerField(default=0)
    expires_at = models.DateTimeField()

    objects = models.Manager()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.key

    @classmethod
    def take(cls, name: str, most: int) -> str | None:
        """Count one more and return the counter's key, unless this hour has had `most`. It is one conditional
        update, so that many at once cannot pass the limit."""
        start = timezone.now().replace(minute=0, second=0, microsecond=0)
        key = f"{name}@{start:%Y-%m-%dT%H}"
        cls.objects.get_or_create(key=key, defaults={"expires_at": start + timedelta(hours=1)})
        return key if cls.objects.filter(key=key, used__lt=most).update(used=models.F("used") + 1) else None

    @classmethod
    def give_back(cls, key: str) -> None:
        cls.objects.filter(key=key).update(used=models.F("used") - 1)


class VisitorRuns(HourlyCount):
    """By visitor, and by address."""


class SignInTries(HourlyCount):
    """By name, by address, and by both."""


class PrunedTotal(models.Model):
    """What pruned runs added to one of the metrics, which never fall."""

    name = models.CharField(primary_key=True, max_length=200)
    amount = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return self.name
