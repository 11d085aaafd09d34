import json

from hypothesis import given
from hypothesis import strategies as st

from runs.kernel.limits.meters import Meters
from runs.kernel.record.clip import clip
from runs.kernel.record.events import ENVELOPE_BYTES, Event
from runs.kernel.record.trace import Trace
from runs.kernel.record.transcript import Transcript
from runs.kernel.text import encode
from tests.support.model_server import answer, look
from tests.support.rig import agent

long_text = st.builds(lambda piece, times: piece * times, st.text(max_size=4), st.integers(0, 6000))
values = st.recursive(
    long_text | st.integers() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=4).map(lambda items: items * 40) | st.dictionaries(long_text, inner, max_size=4)
    ),
    max_leaves=4,
)


@given(values, values)
def test_a_clipped_payload_fits_and_keeps_its_small_fields(args, output):
    payload = {"call": 7, "tool": "read_file", "args": args, "ok": True, "output": output}
    clipped = clip(payload, len(encode(payload)), 8211)
    assert len(encode(clipped)) <= 8211
    assert (clipped["call"], clipped["tool"], clipped["ok"], clipped["clipped"]) == (7, "read_file", True, True)


@given(
    st.integers(3, 40),
    st.integers(0, 50_000),
    st.lists(st.tuples(st.sampled_from(["tool_result", "killed"]), st.integers(0, 12_000))),
)
def test_a_trace_keeps_its_bounds_and_accounts_for_every_event(count, spare, events):
    room, stored = 3 * (8211 + ENVELOPE_BYTES) + spare, []
    meters = Meters({"event_payload_bytes": 8211, "normal_event_count": count, "normal_event_bytes": room})
    untraced = []
    trace = Trace(Transcript("r" * 32, untraced.append, str), 10, meters, lambda event, slim: stored.append(event))
    for kind, size in [("run_started", 20_000), *events]:
        trace.record("a" * 80, kind, {"text": "é" * size})
    trace.close("a", {"outcome": "ok"})
    assert [event.seq for event in stored] == list(range(11, 11 + len(stored)))
    assert (stored[0].kind, stored[-1].kind) == ("run_started", "run_stopped")
    assert len(stored) <= count and sum(len(event.json().encode()) for event in stored) <= room
    dropped = sum(json.loads(event.payload)["count"] for event in stored if event.kind == "events_dropped")
    assert dropped + sum(event.kind in ("tool_result", "killed") for event in stored) == len(events)
    results = len(untraced) + sum(event.kind == "tool_result" for event in stored)
    assert results == sum(kind == "tool_result" for kind, _ in events)


def test_an_event_is_one_line_to_any_reader():
    line = Event(1, 0.5, "r", "a", "tool_result", encode({"text": "a\u2028b\x85c\nd"}).decode()).json()
    assert len(line.splitlines()) == 1 and json.loads(line)["payload"]["text"] == "a\u2028b\x85c\nd"


async def test_routine_events_leave_room_for_why_the_run_ended(rig, model):
    turns = [look(f"{name}.txt") for name in "abcdefgh"] + [look()]
    run = await rig.start(agent(limits={"normal_event_count": 32}), model.script(*turns))
    assert run.kinds[-5:] == ["killed", "agent_finished", "run_error", "events_dropped", "run_stopped"]


async def test_a_full_private_trace_ends_the_run_and_keeps_its_ending(rig, model):
    script = model.script(look(), look("b.txt"), answer())
    run = await rig.start(agent(limits={"normal_event_count": 6}, events={"policy": "private"}), script)
    assert (run.ending.error["limit"], len(script.heard)) == ("normal_event_count", 1)
    assert run.kinds[-4:] == ["limit_exceeded", "agent_finished", "run_error", "run_stopped"]
