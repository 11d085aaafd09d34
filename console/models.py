from django.db import models


class Submission(models.Model):
    """A form that was sent, kept for a day so that sending it again does nothing. See `console.views.once`."""

    key = models.CharField(primary_key=True, max_length=64)
    sent_at = models.DateTimeField(auto_now_add=True, db_index=True)
    reply = models.TextField(blank=True)  # Encrypted. Empty until the form has been carried out.

    def __str__(self) -> str:
        return self.key[:12]
