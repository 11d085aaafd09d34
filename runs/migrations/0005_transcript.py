import django.db.models.deletion
from django.db import migrations, models

import runs.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0004_search_index"),
    ]

    operations = [
        migrations.RemoveIndex(model_name="run", name="ended_runs"),
        migrations.CreateModel(
            name="Approval",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("agent_id", models.CharField(max_length=100)),
                ("tool", models.CharField(max_length=64)),
                ("asked_at", models.DateTimeField()),
                ("allow", models.BooleanField(null=True)),
                ("for_run", models.BooleanField(default=False)),
                ("by", models.CharField(blank=True, max_length=200)),
                ("note", models.TextField(blank=True)),
                ("decided_at", models.DateTimeField(null=True)),
                ("args", runs.models.fields.JsonText()),
                ("diff", models.TextField(null=True)),
            ],
            options={
                "ordering": ["asked_at"],
            },
        ),
        migrations.CreateModel(
            name="TranscriptEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("branch", models.TextField()),
                ("position", models.PositiveIntegerField()),
                ("kind", models.CharField(max_length=16)),
                ("data", runs.models.fields.JsonText()),
                ("text", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="event",
            name="entry",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="continues",
            field=models.CharField(max_length=32, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="job",
            field=models.CharField(max_length=32, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="partial",
            field=models.CharField(max_length=64, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="pause",
            field=runs.models.fields.JsonText(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="trips",
            field=runs.models.fields.JsonText(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="waiting_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="run",
            name="status",
            field=models.CharField(
                choices=[("queued", "queued"), ("running", "running"), ("waiting", "waiting"), ("stopped", "stopped")],
                max_length=8,
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("ended_at", None), ("waiting_since", None)), fields=["id"], name="active_runs"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("waiting_since__isnull", False)), fields=["waiting_since"], name="waiting_runs"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("trips__isnull", False)), fields=["id"], name="tripped_runs"),
        ),
        migrations.AddField(
            model_name="approval",
            name="run",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="approvals",
                to="runs.run",
            ),
        ),
        migrations.AddField(
            model_name="transcriptentry",
            name="run",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="entries",
                to="runs.run",
            ),
        ),
        migrations.AddConstraint(
            model_name="transcriptentry",
            constraint=models.UniqueConstraint(fields=("run", "number"), name="one_entry_per_number"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", False)),
                fields=[
                    "id",
                    "ended_at",
                    "outcome",
                    "cause",
                    "partial",
                    "withheld",
                    "charged_microusd",
                    "bundle",
                    "tenant",
                    "owner",
                    "private",
                ],
                name="ended_runs",
            ),
        ),
    ]
