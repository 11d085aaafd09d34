from functools import lru_cache

from django.db import models

from runs.kernel.documents import bundle as kernel
from runs.models.fields import JsonText, valid_name
from runs.models.tenant import Tenant


class BundleVersion(models.Model):
    """Never changed, so that a run keeps the files that it started with."""

    name = models.CharField(max_length=64)
    digest = models.CharField(max_length=64)
    files = JsonText()
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(auto_now_add=True)
    is_draft = models.BooleanField(default=False, db_default=False)  # Tried out, but saved by no administrator.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "digest"], name="one_version_per_digest")]

    def __str__(self) -> str:
        return f"{self.name} {self.digest[:8]}"

    def load(self) -> kernel.Bundle:
        return _load(self.name, tuple(self.files.items()))


@lru_cache(maxsize=128)
def _load(name: str, files: tuple[tuple[str, str], ...]) -> kernel.Bundle:
    return kernel.load_bundle(dict(files), name)


class Bundle(models.Model):
    name = models.CharField(primary_key=True, max_length=64, validators=[valid_name])
    current = models.ForeignKey(BundleVersion, models.PROTECT, related_name="+")
    shipped = models.BooleanField(default=False, editable=False)
    shared = models.BooleanField("shared with every tenant", default=False)
    playground = models.BooleanField("open to the playground", default=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Install(models.Model):
    """A tenant's use of a bundle. Unless it is pinned to a version, it follows the current one."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="installs")
    bundle = models.ForeignKey(Bundle, models.CASCADE, related_name="installs")
    config = models.JSONField("settings", default=dict, blank=True)
    version = models.ForeignKey(BundleVersion, models.PROTECT, null=True, blank=True, related_name="+")

    class Meta:
        ordering = ["bundle"]
        constraints = [models.UniqueConstraint(fields=["tenant", "bundle"], name="one_install_per_bundle")]

    def __str__(self) -> str:
        return f"{self.bundle_id} for {self.tenant_id}"

    @property
    def in_use(self) -> BundleVersion:
        return self.version or self.bundle.current
