import base64
import hmac
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from console.operations.retention import prune
from runs.config import policy, tenants
from runs.kernel.documents.host import parse_host
from runs.kernel.errors import Refusal
from runs.models.outbox import MOST_TRIES, Notice
from runs.notices import courier
from tests.operations.helpers import ended_run, hanging_run
from tests.support.inbox import HANG, Inbox
from tests.support.model_server import answer, failure, look
from tests.support.pages import Person, add_member, text_of
from tests.support.rig import PRICED
from tests.support.waiting import wait_for

KEY = b"a key of exactly thirty-two byte"
SIGNING = {"signing": {"literal": f"whsec_{base64.b64encode(KEY).decode()}"}}
REFUSED = failure(400, {"error": {"message": "Confidential words of the provider."}})
SLACK = "https://hooks.slack.com/services/T1/B2/its-secret-part"


@pytest.fixture
def inbox():
    with Inbox() as server:
        yield server


def notify(tenant, **receivers):
    """Each receiver hears of this tenant alone, under a name that no other test's notices have."""
    admin = tenant.planter.admin
    document = admin.get("/host").json()
    document["credentials"] |= SIGNING
    document["notify"] = {f"{name}-{tenant.id}": {"tenants": [tenant.id]} | each for name, each in receivers.items()}
    admin.put("/host", json=document).raise_for_status()


def bodies(inbox, count):
    wait_for(lambda: len(inbox.taken) >= count)
    return [json.loads(letter.body) for letter in inbox.taken]


def is_signed(letter, key):
    signed = f"{letter.headers['webhook-id']}.{letter.headers['webhook-timestamp']}.".encode() + letter.body
    return letter.headers["webhook-signature"] == "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


def test_a_budget_is_told_of_once_when_near_and_once_when_spent(planter, inbox):
    planter.configure(params={"max_tokens": 100}, **PRICED)
    tenant = planter.tenant()
    notify(tenant, ops={"url": inbox.url, "on": ["budget_near", "budget_spent"], "credential": "signing"})
    planter.admin.patch(tenant.path, json={"daily_microusd": 1_000_000})
    for tokens in 390_000, 10_000, 99_800, 1, 1:
        ended_run(tenant, answer(usage=(tokens, 1)), budget={"tokens": 10**7})
    planter.admin.patch(tenant.path, json={"daily_microusd": 999_999})  # Its notice shows that no other came between.
    ended_run(tenant, answer())

    heard = [(each["type"], each["data"]["charged"], each["data"]["limit"]) for each in bodies(inbox, 3)]

    assert heard == [
        ("budget_near", 800_020, 1_000_000),
        ("budget_spent", 999_630, 1_000_000),
        ("budget_spent", 999_630, 999_999),
    ]
    assert all(is_signed(letter, KEY) for letter in inbox.taken)


def test_notices_of_runs_hold_no_words_and_a_private_run_s_no_details(planter, tenant, inbox):
    notify(tenant, ops={"url": inbox.url, "on": ["run_failed", "approval_requested"]})
    ended_run(tenant)
    ended_run(planter.tenant(), REFUSED)
    assert hanging_run(tenant)[0].kill()
    failed = ended_run(tenant, REFUSED)
    private = ended_run(tenant, REFUSED, events={"policy": "private"})
    asking = tenant.start(tenant.agent({"approve": ["read_file"]}), planter.model.script(look("Confidential.txt")))

    first, second, third = bodies(inbox, 3)
    asking.kill()

    assert (first["type"], first["data"]["url"], first["data"]["bundle"]) == (
        "run_failed",
        failed.page,
        failed.now()["bundle"],
    )
    assert second["data"] == {
        "tenant": tenant.id,
        "run_id": private.id,
        "session_id": private.session_id,
        "private": True,
        "outcome": "error",
        "url": private.page,
    }
    assert (third["type"], third["data"]["run_id"], third["data"]["tool"]) == (
        "approval_requested",
        asking.id,
        "read_file",
    )
    assert not any(b"Confidential" in letter.body or b"<cue" in letter.body for letter in inbox.letters)


def test_a_hanging_receiver_holds_up_no_other_and_a_redirect_is_not_followed(tenant, inbox):
    with Inbox(HANG) as hanging, Inbox(307) as moved:
        moved.reply_headers = {"location": f"{inbox.url}/moved"}
        on = {"on": ["run_failed"]}
        notify(
            tenant, a={"url": hanging.url} | on, b={"url": moved.url} | on, c={"url": inbox.url, "format": "slack"} | on
        )
        runs = [ended_run(tenant, REFUSED) for _ in range(2)]

        messages = bodies(inbox, 2)
        wait_for(lambda: len(moved.letters) > 1 and hanging.letters)

    assert [f"<{run.page}|" in message["text"] for run, message in zip(runs, messages, strict=True)] == [True, True]
    assert [letter.path for letter in inbox.letters] == ["/", "/"]


def test_notices_outlast_a_crash_and_tell_of_it(start_planter, inbox):
    planter = start_planter(PLNT_LEASE_SECONDS="4")
    planter.configure()
    tenant = planter.tenant()
    notify(tenant, ops={"url": inbox.url, "on": ["run_failed"]})
    admin = Person(planter, planter.sign_in_link())
    lost, _ = hanging_run(tenant)
    inbox.status, inbox.reply_headers = 503, {"retry-after": "3"}
    failed = ended_run(tenant, REFUSED)
    wait_for(lambda: "503 Service Unavailable" in admin.get("/notices/").text)
    for process in planter.process, *planter.workers:
        process.kill()
        process.wait()
    inbox.status = 200

    planter.start()

    wait_for(lambda: len(inbox.taken) == 2, 60)
    assert {(each["data"]["run_id"], each["data"]["outcome"]) for each in bodies(inbox, 2)} == {
        (failed.id, "error"),
        (lost.id, "lost"),
    }
    assert len({letter.headers["webhook-id"] for letter in inbox.letters}) == 2


def test_a_receiver_is_added_tested_changed_and_removed_on_the_page(planter, tenant, inbox):
    admin = Person(planter, planter.sign_in_link())
    fields = {"name": "hook", "format": "json", "url": inbox.url, "on": ["run_failed", "budget_near"]}
    assert "Choose at least one tenant" in admin.submit("/notices/+new/", **fields).text
    assert "http://" in text_of(admin.submit("/notices/+new/", **fields | {"url": "hooks", "for_everyone": "on"}))
    secret = admin.secret_from("/notices/+new/", **fields, tenants=[tenant.id])

    admin.submit("/notices/hook/test/")
    inbox.status = 404
    admin.submit("/notices/hook/test/")

    page = text_of(admin.get("/notices/"))
    assert is_signed(inbox.letters[0], base64.b64decode(secret.removeprefix("whsec_")))
    assert "200 OK" in page and "did not take the test notice. It answered 404" in page and secret not in page
    assert admin.submit(
        "/notices/hook/", **fields | {"format": "slack", "url": SLACK, "for_everyone": "on"}
    ).is_redirect
    number = re.search(r"revision (\d+)", admin.get("/audit/").text)[1]
    for path in (
        f"/admin/runs/hostpolicy/{number}/change/",
        "/notices/",
        "/notices/hook/",
        "/admin/ceilings/",
        "/audit/",
    ):
        assert not re.search("its-secret-part|gAAAA", admin.get(path).raise_for_status().text)
    assert add_member(admin, tenant, tenant.id).submit("/notices/hook/remove/").status_code == 403
    admin.submit("/notices/hook/remove/")
    document = planter.admin.get("/host").json()
    assert (document["notify"], list(document["credentials"])) == ({}, ["key"])


def save(**document):
    return policy.save(parse_host({"install": {}} | document), "bo")


def test_a_slack_address_is_stored_encrypted_and_an_import_keeps_it(db):
    stored = save(notify={"chat": {"url": SLACK, "on": ["run_failed"], "format": "slack"}})
    exported = policy.export(stored)
    host = policy.host_of(save(**exported))

    assert "its-secret-part" not in json.dumps([stored.document, exported])
    assert (host.notify["chat"].url, policy.keyring_of(host).scrub(SLACK)) == (SLACK, "[redacted]")
    with pytest.raises(Refusal, match=r"notify\.other\.url: is a placeholder"):
        save(notify={"other": exported["notify"]["chat"]})


@pytest.mark.parametrize(
    "change, fault",
    [
        ({"on": ["run_faild"]}, "notify.ops.on.0"),
        ({"on": []}, "notify.ops.on"),
        ({"url": "ftp://example.test"}, "notify.ops.url"),
        ({"credential": "nobody"}, "notify.ops.credential"),
        ({"credential": "plain"}, "credentials.plain.literal: signs notices"),
    ],
)
def test_a_faulty_receiver_is_refused(db, change, fault):
    with pytest.raises(Refusal, match=fault):
        save(
            credentials={"plain": {"literal": "not base64!"}},
            notify={"ops": {"url": "http://127.0.0.1:1", "on": ["run_failed"]} | change},
        )


def test_a_deleted_tenant_s_receiver_hears_of_nobody(db):
    acme = tenants.create_tenant("acme", "bo")
    save(notify={"ops": {"url": SLACK, "on": ["run_failed"], "tenants": ["acme"]}})

    tenants.delete_tenant(acme, "bo")

    receiver = policy.host_in_force().notify["ops"]
    assert receiver.url == SLACK
    assert not any(receiver.wants("run_failed", tenant) for tenant in ("acme", "other", None))


def stored_notice(cause, **fields):
    return Notice.objects.create(receiver="ops", cause=cause, type="test", data={"tenant": None}, **fields)


def test_pauses_grow_and_a_notice_is_given_up_in_the_end(db):
    def pause(tries, result):
        notice = stored_notice(f"{tries} {result}", tries=tries)
        courier._record(notice, result)
        notice.refresh_from_db()
        return notice.due_at and round((notice.due_at - timezone.now()) / timedelta(minutes=1))

    failed = courier.Result("It failed.")
    assert [pause(tries, failed) for tries in (1, 9, 11, 30, MOST_TRIES)] == [0, 4, 17, 60, None]
    assert pause(1, failed._replace(least_pause=timedelta(minutes=5))) == 5


def test_each_notice_is_taken_by_one_sender(transactional_db):
    for number in range(40):
        stored_notice(str(number), due_at=timezone.now())

    def take_all(_):
        taken = []
        while rows := Notice.objects.take(3, 600):
            taken += [row.cause for row in rows]
        connection.close()
        return taken

    with ThreadPoolExecutor(4) as senders:
        taken = [cause for causes in senders.map(take_all, range(4)) for cause in causes]
    assert sorted(map(int, taken)) == list(range(40))


def test_prune_keeps_notices_that_are_due_or_of_this_period(db):
    long_ago = timezone.now() - timedelta(40)
    stored_notice("old", created_at=long_ago)
    stored_notice("due", created_at=long_ago, due_at=timezone.now())
    stored_notice("this month", created_at=timezone.now() - timedelta(31))

    prune(0)

    assert set(Notice.objects.values_list("cause", flat=True)) == {"due", "this month"}
