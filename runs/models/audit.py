from django.db import models


class AuditEntry(models.Model):
    at = models.DateTimeField(auto_now_add=True)
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=32)  # Such as "run.kill": a noun, then a verb.
    subject = models.CharField(max_length=200)  # The id or name of that noun.
    tenant = models.CharField(max_length=64, blank=True)
    detail = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "audit log"

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.subject}"

    @classmethod
    def note(cls, actor: str, action: str, subject: object, tenant: str | None = None, detail: str = "") -> None:
        cls.objects.create(actor=actor, action=action, subject=str(subject), tenant=tenant or "", detail=detail)
