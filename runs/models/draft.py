from django.db import models

from runs.models.bundle import Bundle, BundleVersion
from runs.models.tenant import Tenant


class Draft(models.Model):
    """One person's unsaved changes to a bundle, for use in one tenant or in none. Each edit is a new `version`."""

    owner = models.CharField(max_length=64)  # A `Caller.id`.
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, related_name="+")
    bundle = models.ForeignKey(Bundle, models.CASCADE, related_name="+")
    base = models.ForeignKey(BundleVersion, models.PROTECT, related_name="+")  # What it was begun from.
    version = models.ForeignKey(BundleVersion, models.PROTECT, related_name="+")

    class Meta:
        ordering = ["bundle"]
        constraints = [
            models.UniqueConstraint(fields=["owner", "tenant", "bundle"], name="one_draft_per_tenant"),
            models.UniqueConstraint(
                fields=["owner", "bundle"], condition=models.Q(tenant=None), name="one_draft_with_no_tenant"
            ),
        ]

    def __str__(self) -> str:
        return f"draft of {self.bundle_id}"
