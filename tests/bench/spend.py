"""The spend report, on a month of a million receipts."""

from tests.bench.stage import median_ms

RECEIPTS = 1_000_000
MONTH = "from=2026-03-01&to=2026-03-31"


def post_receipts(tenants, bundles, models):
    """Through the journal's own postings, so that `Spend` is what these receipts make it. Django must be set up."""
    import random

    from django.db import connection, transaction

    from runs.journal.postings import Postings, Source
    from runs.kernel.record.ledger import Receipt
    from runs.models import Receipt as StoredReceipt
    from runs.models import Spend

    chance = random.Random(0)
    with connection.cursor() as cursor:
        for table in StoredReceipt, Spend:
            cursor.execute(f"DELETE FROM {table._meta.db_table}")
    for start in range(0, RECEIPTS, 50_000):
        postings = Postings()
        for number in range(start, start + 50_000, 10):
            source = Source(
                f"{number:032x}", f"team-{chance.randrange(tenants)}", f"bundle-{chance.randrange(bundles)}"
            )
            day, model = f"2026-03-{1 + 31 * number // RECEIPTS:02}", f"model-{chance.randrange(models)}"
            for attempt in range(10):
                basis = "measured" if attempt else "upper_bound"
                postings.change(source, day, None, Receipt(attempt, "agent", model, basis, 9000, 2000, 5000, 1000))
        with transaction.atomic(), connection.cursor() as cursor:
            postings.write(cursor)


def measure(stage):
    admin, api = stage.administrator(), stage.planter.admin
    for shape in (10, 5, 2), (50, 10, 3):
        stage.planter.python(f"from tests.bench.spend import post_receipts; post_receipts{shape}")
        report = api.get(f"/spend?{MONTH}").json()
        assert report["total"]["charged_microusd"] == 1000 * RECEIPTS
        size = "{} tenants, {} bundles, {} models".format(*shape) + f" ({len(report['spend']):,} rows)"
        for what, client, path in [
            ("JSON", api, f"/spend?{MONTH}"),
            ("CSV", api, f"/spend?{MONTH}&format=csv"),
            ("Spend page", admin, f"/spend/?{MONTH}"),
            ("Metrics", api, "/metrics"),
        ]:
            yield f"{what}, {size}", f"{median_ms(lambda c=client, p=path: c.get(p).raise_for_status(), 5):.0f} ms"
