from django.conf import settings
from django.db import models

from runs.kernel.workspace import public_url
from runs.models.fields import valid_name


class Tenant(models.Model):
    id = models.CharField(primary_key=True, max_length=64, validators=[valid_name])
    members = models.ManyToManyField(settings.AUTH_USER_MODEL, blank=True, related_name="tenants")
    paused = models.BooleanField(default=False, help_text="Refuse new runs. Live ones go on.")
    gateway = models.BooleanField(default=False, db_default=False, help_text="Its keys may call models directly.")
    daily_microusd = models.PositiveBigIntegerField("daily budget", null=True, blank=True)
    monthly_microusd = models.PositiveBigIntegerField("monthly budget", null=True, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.id


class ApiKey(models.Model):
    """The key itself is shown once. Only its hash, and its first characters, are kept."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="keys")
    name = models.CharField(max_length=64, blank=True)
    prefix = models.CharField(max_length=16, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return f"key {self.name or self.prefix}"


class Workspace(models.Model):
    # With no tenant, it is the administrators' own.
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, blank=True, related_name="workspaces")
    name = models.CharField(max_length=64, validators=[valid_name])
    path = models.CharField(max_length=1000, blank=True, help_text="A folder on the server.")
    git = models.CharField("git URL", max_length=1000, blank=True, help_text="In place of a folder.")
    mounts = models.TextField(blank=True, help_text="Folders that execute sees read-only, one on each line.")

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["tenant", "name"], name="one_workspace_per_name"),
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(tenant=None), name="one_own_workspace_per_name"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def shown_location(self) -> str:
        return self.path or public_url(self.git)

    @property
    def mount_list(self) -> list[str]:
        return [line.strip() for line in self.mounts.splitlines() if line.strip()]
