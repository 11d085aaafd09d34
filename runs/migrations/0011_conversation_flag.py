"""Whether a session is a conversation in the playground becomes a column."""

from typing import Any

from django.db import migrations, models

_BATCH = 500


def mark_conversations(apps: Any, _editor: Any) -> None:
    sessions, last = apps.get_model("runs", "Session").objects, ""
    while batch := list(sessions.filter(id__gt=last).order_by("id").values_list("id", "choice")[:_BATCH]):
        marked = [id for id, choice in batch if choice["playground"] and not choice["repl"]]
        sessions.filter(id__in=marked).update(is_conversation=True)
        last = batch[-1][0]


class Migration(migrations.Migration):
    dependencies = [("runs", "0010_drafts")]

    operations = [
        migrations.AddField("session", "is_conversation", models.BooleanField(default=False)),
        migrations.RunPython(mark_conversations, migrations.RunPython.noop),
    ]
