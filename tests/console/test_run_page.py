import json

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User

from runs.models import Event

EVENTS = 350


@pytest.mark.django_db(transaction=True)
def test_an_export_under_way_ends_with_its_reader_s_right(client, acme, install, past_run):
    install("reviewer")
    run, member = past_run("reviewer"), User.objects.create_user("member")
    about = {"session": run.session, "run": run, "ts": 0, "agent_id": "a", "kind": "plan", "payload": "{}"}
    Event.objects.bulk_create(Event(seq=seq + 1, **about) for seq in range(EVENTS))
    acme.members.add(member)
    client.force_login(member)
    response = client.get(f"/runs/{run.id}/export/")

    async def read_while_removed():
        pieces = []
        async for piece in response.streaming_content:
            pieces.append(piece)
            await acme.members.aremove(member)
        return b"".join(pieces).splitlines()

    *events, last = async_to_sync(read_while_removed)()
    assert 0 < len(events) < EVENTS
    assert json.loads(last)["error"]["code"] == "auth/changed"


def test_a_run_from_before_transcripts_says_why_it_cannot_be_continued(admin_client, install, past_run):
    install("reviewer")
    error = {"code": "guardrail/max_steps", "message": "Out.", "hint": None, "limit": None, "key": "runtime.max_steps"}
    run = past_run("reviewer", outcome="max_steps", error=error)
    page = admin_client.get(f"/runs/{run.id}/").text
    assert "stored before Planter kept transcripts" in page
    assert 'form="continue"' not in page
    assert admin_client.get(f"/runs/{run.id}/raise/").status_code == 409
