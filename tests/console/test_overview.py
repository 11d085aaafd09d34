import html
import re

from runs.models import Receipt

LOOP, STEPS = "guardrail/loop", "guardrail/max_steps"


def legend(client, name):
    return {series.label: total for series, total, _ in client.get("/").context[name].legend}


def listed(client, url):
    return re.findall(r'data-run="(\w+)"', client.get(html.unescape(url)).text)


def test_trips_are_counted_one_by_one_and_lead_to_their_runs(admin_client, install, past_run):
    install("mine")
    answered = past_run("mine", trips=[LOOP, LOOP, "protocol_errors"], withheld=3)
    failed = past_run("mine", trips=[LOOP], outcome="killed", cause=LOOP)
    past_run("mine", outcome="max_steps", cause=STEPS)
    past_run("mine", outcome="error", cause="model/unreachable")
    assert legend(admin_client, "trips") == {
        "Answer withheld": "3",
        "Loop detector": "3",
        "Step budget": "1",
        "A limit": "1",
    }
    links = {series.label: url for series, _, url in admin_client.get("/").context["trips"].legend}
    assert listed(admin_client, links["Loop detector"]) == [failed.id, answered.id]
    assert listed(admin_client, links["A limit"]) == [answered.id]


def test_an_answer_that_was_cut_short_is_never_shown_as_whole(admin_client, install, past_run):
    install("mine")
    whole, cut = past_run("mine"), past_run("mine", partial="runtime.max_steps")
    assert legend(admin_client, "outcomes") == {"answered": "1", "partial": "1"}
    assert [listed(admin_client, f"/runs/?outcome={name}") for name in ("ok", "partial")] == [[whole.id], [cut.id]]
    for path in "/runs/", "/admin/runs/run/":
        assert '<span class="pill warn">partial</span>' in admin_client.get(path).text


def test_spend_has_what_live_runs_were_charged_but_not_what_they_hold(admin_client, install, past_run):
    install("mine")
    past_run("mine", charged_microusd=1_000_000)
    live = past_run("mine", status="running", outcome=None, ended_at=None)
    tokens = dict.fromkeys(["reserved_tokens", "charged_tokens", "prompt_tokens", "completion_tokens"], 1)
    for attempt, (basis, amount) in enumerate([("measured", 250_000), ("held", 9_000_000)]):
        Receipt.objects.create(
            run=live, attempt=attempt, basis=basis, reserved_microusd=amount, charged_microusd=amount, **tokens
        )
    assert legend(admin_client, "spend") == {"ended runs": "$1.00", "live runs, so far": "$0.25"}
    assert admin_client.get("/runs/").context["lines"][0].spend.reading == "$0.25"
