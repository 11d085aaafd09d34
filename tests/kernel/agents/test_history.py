import json

from hypothesis import given
from hypothesis import strategies as st

from runs.kernel.agents.history import DROPPED, SHORTENED, shorten
from runs.kernel.messages import Message, ToolCall
from runs.kernel.text import encode
from tests.support.model_server import Turn, answer, look
from tests.support.rig import agent


def turn(number, result_size=3000, answer_size=100):
    call = ToolCall(f"c{number}", "read_file", "{}")
    return [
        Message("user", f"Question {number}"),
        Message("assistant", "", (call,)),
        Message("tool", "r" * result_size, call_id=call.id, tool=call.name),
        Message("assistant", "a" * answer_size),
    ]


def test_old_results_go_before_any_turn_does():
    history = shorten(turn(1) + turn(2) + turn(3), room=6000)
    assert [m.text == SHORTENED for m in history.messages if m.role == "tool"] == [True, True, False]
    assert (history.shortened_results, history.dropped_turns) == (2, 0)


def test_then_the_oldest_turns_go_and_the_model_is_told():
    history = shorten([message for number in range(10) for message in turn(number)], room=1500)
    assert [m.text for m in history.messages if m.role == "user"] == [f"{DROPPED}Question 8", "Question 9"]


@given(st.lists(st.tuples(st.integers(0, 9000), st.integers(0, 9000)), min_size=1, max_size=12), st.integers(0, 30_000))
def test_what_is_left_fits_and_is_a_whole_conversation(sizes, room):
    messages = shorten([m for number, size in enumerate(sizes) for m in turn(number, *size)], room).messages
    assert sum(message.size for message in messages) <= max(room, 400) + 200
    assert (messages[0].role, messages[-1].role) == ("user", "assistant")
    assert [call.id for m in messages for call in m.calls] == [m.call_id for m in messages if m.role == "tool"]


async def test_the_fiftieth_message_works_like_the_first(rig, model):
    (rig.workspace / "a.txt").write_text("A line of a file that is read for each message.\n" * 150)

    def honestly_counted(reply):
        return lambda body: Turn(reply.text, reply.calls, usage=(len(json.dumps(body)) // 4, 100))

    history = ()
    for number in range(50):
        script = model.script(honestly_counted(look()), honestly_counted(answer(f"Answer {number}. " + "Words. " * 60)))
        run = await rig.start(agent({"require_tool": "read_file", "max_steps": 6}), script, history=history)
        assert run.ending.outcome == "ok", number
        history = [Message.from_json(stored) for stored in json.loads(encode(run.ending.conversation))]
    assert "Answer 48." in json.dumps(script.heard[0].body)
    assert run.of("agent_spawned")[0]["history"]["dropped_turns"]
