"""What budgets are judged by equals the receipts, whatever two processes do to one database."""

import random
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from console.operations import retention
from runs import budgets
from runs.journal.draws import Account, Draw, Round
from runs.journal.recovery import close_unattended
from runs.kernel.documents.host import Tariff
from runs.kernel.errors import Stop
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.messages import Usage
from runs.kernel.record import ledger
from runs.kernel.record.prices import prices_of
from runs.models import BundleVersion, Comparison, PlaceInLine, Receipt, Run, Session, Setup, Spend, Tenant
from tests.support.planter import ROOT, SQLITE, Installation

PER_TOKEN = prices_of(Tariff(currency="USD", input_per_million=1, output_per_million=1))


class Process:
    """A runner with one run, whose commits happen when the test says so."""

    def __init__(self, setup, comparison=None):
        session = Session.objects.create(created_at=timezone.now(), choice={})
        self.run = Run.objects.create(
            session=session,
            setup=setup,
            tenant_id="team",
            bundle="reviewer",
            created_at=timezone.now(),
            comparison=comparison,
        )
        self.account = Account("team")
        self.ledger = ledger.Ledger()
        self.open, self.new, self.closed = [], [], []

    def draw(self, microusd):
        held = self.ledger.ask("a", "main", PER_TOKEN, microusd, 0)
        self.open.append(Draw(self.account, self.run.id, "reviewer", held, False, self.run.comparison))
        self.new.append(self.open[-1])

    def close(self, draw, settled):
        draw.close(settled)
        self.open.remove(draw)
        self.closed.append(draw)

    def commit(self, *, fails_first=False, meanwhile=lambda: None):
        """Returns the draws that it granted."""
        round, closed = Round(self.new, {"team": self.account}), self.closed
        self.new, self.closed = [], []
        before = [draw for draw in self.open if not draw.day]
        for fails in [True, False] if fails_first else [False]:
            with transaction.atomic(), connection.cursor() as cursor:
                round.write(cursor, closed)
                transaction.set_rollback(fails)
        meanwhile()
        round.announce()
        return [draw for draw in before if draw.day]

    def crash(self):
        close_unattended(Run.objects.filter(id=self.run.id), Stop.lost("It crashed."))


@pytest.fixture
def setup(db):
    Tenant.objects.create(id="team")
    version = BundleVersion.objects.create(name="reviewer", digest="0", files={})
    limits = {name: limit.default for name, limit in CATALOG.items()}
    return Setup.objects.create(id="0", version=version, limits=limits, recipe={"place": None})


def by_receipts():
    sums = Counter()
    for receipt in Receipt.objects.exclude(basis="free"):
        sums[receipt.day, f"{receipt.basis}_microusd"] += receipt.charged_microusd
        sums[receipt.day, "held_tokens" if receipt.basis == "held" else "settled_tokens"] += receipt.charged_tokens
    return +sums


def by_spend():
    names = "measured_microusd", "upper_bound_microusd", "held_microusd", "settled_tokens", "held_tokens"
    return {(row.day, name): getattr(row, name) for row in Spend.objects.all() for name in names if getattr(row, name)}


def close_one(chance, process):
    if not process.open:
        return
    draw = chance.choice(process.open)
    used = Usage(chance.randint(0, draw.held.reserved_tokens * 5 // 4), 0)
    endings = [ledger.free(draw.held), None]
    if draw.day:
        endings += [ledger.unmeasured(draw.held), *[ledger.measured(draw.held, PER_TOKEN, used)] * 4]
    process.close(draw, chance.choice(endings))


@pytest.mark.parametrize("seed", range(12))
def test_spend_equals_the_receipts_through_draws_settles_changes_and_crashes(setup, monkeypatch, seed):
    chance, processes, now = random.Random(seed), [Process(setup), Process(setup)], [timezone.now()]
    monkeypatch.setattr(timezone, "now", lambda: now[0])
    limit = None
    for _ in range(150):
        process, roll = chance.choice(processes), chance.random()
        if roll < 0.33:
            process.draw(chance.choice([0, 10, 40, 90]))
        elif roll < 0.55:
            close_one(chance, process)
        elif roll < 0.63:
            spent = budgets.charged("team", "day")
            limit = chance.choice([None, 0, spent // 2, spent + 20, spent + 100, spent + 200])
            Tenant(id="team", daily_microusd=limit, created_at=now[0]).save()
        elif roll < 0.66:
            process.crash()
            processes[processes.index(process)] = Process(setup)
        elif roll < 0.67:
            now[0] += timedelta(days=1)
        else:
            meanwhile = (lambda: close_one(chance, process)) if roll < 0.75 else lambda: None  # noqa: B023
            granted = process.commit(fails_first=chance.random() < 0.2, meanwhile=meanwhile)
            if limit is not None and any(draw.held.reserved_microusd for draw in granted):
                assert budgets.charged("team", "day") <= limit
            assert all(draw.day for draw in process.open if not draw.held.reserved_microusd)
        assert by_spend() == by_receipts()
    for process in processes:
        process.crash()
    stored = by_receipts()
    assert by_spend() == stored and not PlaceInLine.objects.exists() and not Receipt.objects.filter(basis="held")
    now[0] += timedelta(days=1)
    retention.prune(0)
    assert by_spend() == stored and not Receipt.objects.exists()


def test_a_call_cannot_take_the_room_that_another_process_has_waited_for(setup):
    Tenant.objects.update(daily_microusd=100)
    here, there = Process(setup), Process(setup)
    here.draw(60)
    [holder] = here.commit()
    there.draw(60)
    assert not there.commit()
    here.close(holder, ledger.free(holder.held))
    here.draw(60)
    assert not here.commit()
    assert there.commit()


def test_a_comparison_s_cap_holds_across_processes_and_crashes_and_binds_no_other_run(setup):
    comparison = Comparison.objects.create(tenant_id="team", repeats=1, concurrency=2, cap_microusd=100)
    here, there, outsider = Process(setup, comparison.id), Process(setup, comparison.id), Process(setup)
    here.draw(60)
    assert here.commit()
    there.draw(60)
    assert not there.commit() and there.open[0].shortage.limit == budgets.CAP
    outsider.draw(500)
    assert outsider.commit()
    here.crash()
    assert not there.commit()
    assert (there.open[0].refusal.limit, there.open[0].refusal.remaining) == (budgets.CAP, 40)
    comparison.refresh_from_db()
    assert (comparison.settled_microusd, comparison.held_microusd, budgets.charged("team", "day")) == (60, 0, 560)


def test_a_new_tenant_does_not_inherit_a_deleted_one_s_spend(setup):
    process = Process(setup)
    process.draw(60)
    process.commit()
    process.crash()
    retention.prune(0)
    assert budgets.charged("team", "month") == 60
    Tenant.objects.get().delete()
    assert budgets.charged("team", "month") == 0


def test_an_upgrade_sums_the_receipts_and_keeps_the_other_counters(tmp_path):
    installation = Installation(tmp_path, SQLITE)
    installation.home.mkdir(mode=0o700)
    with closing(sqlite3.connect(installation.home / "planter.sqlite3", isolation_level=None)) as database:
        database.executescript((ROOT / "tests/operations/stored/0.1/planter.sql").read_text(encoding="utf-8"))
        database.execute("UPDATE runs_allowance SET used = 999999")  # As a crash could leave it.
        database.execute("INSERT INTO runs_allowance VALUES ('pruned:tokens', 7, '9000-01-01 00:00:00')")
        receipts = database.execute(
            "SELECT coalesce(tenant_id, ''), date(created_at), bundle, sum(r.charged_microusd) FROM runs_receipt r"
            " JOIN runs_run ON runs_run.id = run_id WHERE r.model NOT LIKE 'drill:%' GROUP BY 1, 2, 3"
        ).fetchall()
        installation.python("from console.operations.migrate import prepare_database; prepare_database()")
        spend = "SELECT payer, day, bundle, measured_microusd + upper_bound_microusd + held_microusd FROM runs_spend"
        assert sorted(database.execute(spend)) == sorted(receipts) != []
        assert database.execute("SELECT name, amount FROM runs_prunedtotal").fetchall() == [("tokens", 7)]
    rebuild = "from runs.config.prepare import _recipes; from runs.models import Setup\n"
    rebuild += "print(len([_recipes().validate_python(setup.recipe) for setup in Setup.objects.all()]))"
    assert int(installation.python(rebuild)) > 0
