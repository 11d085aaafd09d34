import json

from tests.support.model_server import answer, hang, look
from tests.support.rig import KEY
from tests.support.waiting import wait_for

STORED = """
import json
from runs.models import Event, Run, TranscriptEntry
from runs.record import conversation_at, steps_of
run = Run.objects.get(id={run!r})
steps = [json.loads(step.json()) for step in steps_of(run)]
calls = [step["payload"] for step in steps if step["kind"] == "model_call"]
print(json.dumps({{
    "rows": [*Event.objects.of_run(run).values_list("payload", flat=True), *map(repr, run.entries.all().loaded())],
    "steps": steps,
    "sent": [[m.text for m in conversation_at(run, c["branch"], c["position"]).messages()] for c in calls],
}}))
"""


def stored(run):
    return json.loads(run.tenant.planter.python(STORED.format(run=run.id)))


def test_an_output_is_stored_once_without_a_credential_and_comes_back_in_its_event(tenant, model):
    (tenant.workspace / "a.txt").write_text(f'A needle, "quoted", and {KEY}.\n' + "Hay.\n" * 500)
    run = tenant.start(tenant.agent(), model.script(look(), answer(f"It is {KEY}.")))
    run.ended()
    rows = "".join(stored(run)["rows"])
    [result] = [event["payload"] for event in run.events() if event["kind"] == "tool_result"]
    assert (rows.count("A needle"), KEY in rows) == (1, False) and 'A needle, "quoted"' in result["output"]


def test_with_a_full_trace_the_record_has_every_call_and_all_that_was_sent(tenant, model):
    for number in range(24):
        (tenant.workspace / f"{number}.txt").write_text(f"This is file {number}, at some length.\n" * 300)
    bundle = tenant.agent({"max_steps": 40}, budget={"tokens": 10**7}, limits={"normal_event_count": 24})
    script = model.script(look(), answer(), *(look(f"{number}.txt") for number in range(24)), answer())
    run = tenant.start(bundle, script).then("Read on.")
    assert run.ended()["outcome"] == "ok" and "events_dropped" in [event["kind"] for event in run.events()]
    record = stored(run)
    results = [step["payload"]["output"] for step in record["steps"] if step["kind"] == "tool_result"]
    assert [output.split()[4] for output in results] == [f"{number}," for number in range(24)]
    assert record["sent"] == [[m["content"] or "" for m in heard.body["messages"]] for heard in script.heard[2:]]
    assert "Removed" in json.dumps(record["sent"][-1])


def test_a_crash_loses_none_of_the_turn_s_finished_work(start_planter, model):
    planter = start_planter(PLNT_LEASE_SECONDS="4")
    planter.configure()
    tenant, script = planter.tenant(), model.script(look("c.txt"), hang(), answer())
    run = tenant.start(tenant.agent(), script)
    wait_for(lambda: len(script.heard) == 2)
    planter.host.kill()
    planter.host.wait()
    planter.start()
    assert (run.ended()["outcome"], run.then("What did you find?").ended()["outcome"]) == ("lost", "ok")
    assert "This is file c." in script.results[0]
