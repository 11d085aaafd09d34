from typing import Any

from django.db import migrations, models


def keep_the_playground_as_it_was(apps: Any, schema_editor: object) -> None:
    """With no row of controls, an installation counts as new, and closes its playground on a public address."""
    if apps.get_model("auth", "User").objects.exists():
        apps.get_model("runs", "Controls").objects.get_or_create(pk=1)


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial")]

    operations = [
        migrations.RenameModel("Generation", "ConfigVersion"),
        migrations.AddField(
            "bundle", "shared", models.BooleanField(default=False, verbose_name="shared with every tenant")
        ),
        migrations.AddField(
            "controls",
            "playground_repl",
            models.BooleanField(
                default=False,
                help_text="On an address that only this machine can reach, they always have it.",
                verbose_name="visitors may use the REPL",
            ),
        ),
        migrations.RunPython(keep_the_playground_as_it_was, migrations.RunPython.noop),
    ]
