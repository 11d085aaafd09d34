from datetime import UTC
from typing import Any

from django.db import migrations, models
from django.db.models import OuterRef, Q, Subquery, Sum
from django.db.models.functions import TruncDate


def sum_the_receipts(apps: Any, schema_editor: Any) -> None:
    """Not the old counters, which could drift. An old receipt has no day of its own, so it takes its run's."""
    receipts, spend = apps.get_model("runs", "Receipt").objects, apps.get_model("runs", "Spend")
    run = apps.get_model("runs", "Run").objects.filter(id=OuterRef("run_id"))
    receipts.update(day=Subquery(run.values(day=TruncDate("created_at", tzinfo=UTC))))
    payer = models.Case(
        models.When(run__tenant__isnull=False, then="run__tenant"),
        models.When(run__owner__startswith="visitor:", then=models.Value("visitor:")),
        default=models.Value(""),
        output_field=models.CharField(),
    )
    paid = receipts.exclude(model__startswith="drill:").exclude(basis="free")
    rows = paid.values("day", "model", payer=payer, bundle=models.F("run__bundle")).order_by()
    sums = rows.annotate(
        measured_microusd=Sum("charged_microusd", filter=Q(basis="measured"), default=0),
        upper_bound_microusd=Sum("charged_microusd", filter=Q(basis="upper_bound"), default=0),
        held_microusd=Sum("charged_microusd", filter=Q(basis="held"), default=0),
        settled_tokens=Sum("charged_tokens", filter=~Q(basis="held"), default=0),
        held_tokens=Sum("charged_tokens", filter=Q(basis="held"), default=0),
    )
    spend.objects.bulk_create(spend(**row) for row in sums)


def move_the_other_counters(apps: Any, schema_editor: Any) -> None:
    for old in apps.get_model("runs", "Allowance").objects.all():
        kind, _, name = old.key.partition(":")
        if kind == "pruned":
            apps.get_model("runs", "PrunedTotal").objects.create(name=name, amount=old.used)
        elif kind == "sign-in":
            apps.get_model("runs", "SignInTries").objects.create(key=name, used=old.used, expires_at=old.expires_at)
        elif kind == "runs":
            apps.get_model("runs", "VisitorRuns").objects.create(key=old.key, used=old.used, expires_at=old.expires_at)


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0002_access"),
    ]

    operations = [
        migrations.CreateModel(
            name="PlaceInLine",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("payer", models.CharField(max_length=100)),
                ("run_id", models.CharField(max_length=32)),
                ("microusd", models.PositiveBigIntegerField()),
                ("tokens", models.PositiveBigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="PrunedTotal",
            fields=[
                ("name", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("amount", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="SignInTries",
            fields=[
                ("key", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("used", models.BigIntegerField(default=0)),
                ("expires_at", models.DateTimeField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("payer", models.CharField(max_length=100)),
                ("day", models.DateField()),
                ("bundle", models.CharField(max_length=64)),
                ("model", models.CharField(max_length=80)),
                ("measured_microusd", models.BigIntegerField()),
                ("upper_bound_microusd", models.BigIntegerField()),
                ("held_microusd", models.BigIntegerField()),
                ("settled_tokens", models.BigIntegerField()),
                ("held_tokens", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="VisitorRuns",
            fields=[
                ("key", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("used", models.BigIntegerField(default=0)),
                ("expires_at", models.DateTimeField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="receipt",
            name="cache_read_tokens",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="receipt",
            name="cache_write_tokens",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="receipt",
            name="day",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="receipt",
            name="saved_microusd",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddConstraint(
            model_name="spend",
            constraint=models.UniqueConstraint(fields=("payer", "day", "bundle", "model"), name="one_spend_per_day"),
        ),
        migrations.RunPython(sum_the_receipts),
        migrations.RunPython(move_the_other_counters),
        migrations.DeleteModel(name="Allowance"),
    ]
