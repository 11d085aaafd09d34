from django.db import models

from runs.models.fields import JsonText, new_id
from runs.models.tenant import Tenant


class Session(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    tenant = models.ForeignKey(Tenant, models.PROTECT, null=True, db_index=False, related_name="+")
    owner = models.CharField(max_length=64)  # A `Caller.id`.
    created_at = models.DateTimeField()
    choice = JsonText()  # A `prepare.SessionOptions`: the bundle, workspace and model, by name.
    is_conversation = models.BooleanField(default=False)  # In the playground, and not a REPL.
    last_seq = models.PositiveBigIntegerField(default=0)  # As of its last finished run.

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.id
