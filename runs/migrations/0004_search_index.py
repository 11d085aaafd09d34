import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

# Entries are added and deleted, but never changed. The runs that exist are added by housekeeping.
INDEX = {
    "sqlite": [
        """CREATE VIRTUAL TABLE runs_searchentry_fts USING fts5(
            text, content='runs_searchentry', content_rowid='id',
            tokenize='trigram case_sensitive 1', detail=none, columnsize=0
        )""",
        """CREATE TRIGGER runs_searchentry_added AFTER INSERT ON runs_searchentry BEGIN
            INSERT INTO runs_searchentry_fts(rowid, text) VALUES (new.id, new.text);
        END""",
        """CREATE TRIGGER runs_searchentry_deleted AFTER DELETE ON runs_searchentry BEGIN
            INSERT INTO runs_searchentry_fts(runs_searchentry_fts, rowid, text) VALUES ('delete', old.id, old.text);
        END""",
    ],
    "postgresql": [
        "CREATE INDEX runs_searchentry_trigrams ON runs_searchentry USING gin (string_to_array(trigrams, ' '))"
    ],
}


def add_index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in INDEX[editor.connection.vendor]:
        editor.execute(statement)


def drop_index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    editor.execute("DROP TABLE IF EXISTS runs_searchentry_fts")  # The rest goes with the entries' table.


class Migration(migrations.Migration):
    dependencies = [("runs", "0003_spend")]

    operations = [
        migrations.CreateModel(
            name="SearchEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.TextField()),
                ("trigrams", models.TextField(blank=True)),
                (
                    "run",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="search_entry",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.RunPython(add_index, drop_index),
    ]
