from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0009_outbox")]

    operations = [
        migrations.CreateModel(
            name="Draft",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("owner", models.CharField(max_length=64)),
                ("tenant", models.ForeignKey(null=True, on_delete=models.CASCADE, related_name="+", to="runs.tenant")),
                ("bundle", models.ForeignKey(on_delete=models.CASCADE, related_name="+", to="runs.bundle")),
                ("base", models.ForeignKey(on_delete=models.PROTECT, related_name="+", to="runs.bundleversion")),
                ("version", models.ForeignKey(on_delete=models.PROTECT, related_name="+", to="runs.bundleversion")),
            ],
            options={
                "ordering": ["bundle"],
                "constraints": [
                    models.UniqueConstraint(fields=("owner", "tenant", "bundle"), name="one_draft_per_tenant"),
                    models.UniqueConstraint(
                        condition=models.Q(("tenant", None)),
                        fields=("owner", "bundle"),
                        name="one_draft_with_no_tenant",
                    ),
                ],
            },
        ),
    ]
