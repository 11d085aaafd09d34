"""Stores many runs at once, without running them. Django must be set up."""

import random
import time
from datetime import UTC, datetime

from django.db import transaction

from runs.config.prepare import SessionOptions, prepare
from runs.models import Run, Session, Tenant
from runs.models.fields import id_floor

ENDINGS = [("ok", None)] * 16 + [
    ("killed", "guardrail/loop"),
    ("error", "model/unreachable"),
    ("limit", "run_duration_ms"),
]


@transaction.atomic
def store_runs(number, live=0, days=20):
    chance, choice = (
        random.Random(number),
        SessionOptions(bundle="code-reviewer", workspace="demo:shop", model="drill:behave"),
    )
    prepared = prepare(choice)
    tenants = [Tenant.objects.get_or_create(id=f"team-{n}")[0] for n in range(5)]
    bulk = {
        "usage": {"padding": "u" * 330},
        "peaks": {"padding": "p" * 520},
        "answer": "An answer of usual length. " * 40,
    }
    for start in range(0, number, 2000):
        sessions, runs = [], []
        for index in range(start, min(number, start + 2000)):
            at = time.time() - days * 86_400 * (1 - index / number)
            moment, id = datetime.fromtimestamp(at, UTC), f"{id_floor(at)}{chance.getrandbits(76):019x}"
            common = {"id": id, "tenant": chance.choice(tenants), "owner": "key:0", "created_at": moment}
            outcome, cause = chance.choice(ENDINGS)
            ended = {
                "status": "stopped",
                "ended_at": moment,
                "outcome": outcome,
                "cause": cause,
                "charged_microusd": index % 9000,
            }
            state = {"status": "queued"} if index >= number - live else ended | bulk
            sessions.append(Session(choice=choice, **common))
            about = {
                "bundle": "code-reviewer",
                "owner_name": "a key",
                "message": f"Review change number {index} for bugs.",
            }
            runs.append(Run(session_id=id, setup_id=prepared.setup_id, **about, **common, **state))
        Session.objects.bulk_create(sessions)
        Run.objects.bulk_create(runs)
