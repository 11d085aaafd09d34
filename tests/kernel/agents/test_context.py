import itertools
import json
import re

from runs.kernel.agents.summary import PROMPT
from runs.kernel.record.conversation import READ_ON, REMOVED
from tests.support.model_server import Turn, answer, call, failure, look
from tests.support.rig import PRICED, READ_TOOLS, agent

ROOMY = {"tokens": 10**8, "wall_seconds": 600}
OVERFLOW = failure(400, {"error": {"message": "the request exceeds the available context size"}})


def long_job(runtime=None, **limits):
    return agent({"max_steps": 120} | (runtime or {}), budget=ROOMY, limits={"normal_event_count": 4000} | limits)


def fill(rig, count, lines=250):
    for number in range(count):
        (rig.workspace / f"f{number}.py").write_text(f"total_{number} = price * count + shipping\n" * lines)
    return [look(f"f{number}.py") for number in range(count)]


def size_of(body):
    return len(json.dumps(body["messages"], ensure_ascii=False).encode())


def with_context(size, *turns):
    """A server that holds `size` bytes of messages, counts honestly, and writes a summary when it is asked to."""
    left = list(turns)

    def reply(body):
        if size_of(body) > size:
            return OVERFLOW
        turn = answer("Notes.") if body["messages"][0]["content"] == PROMPT else left.pop(0)
        return Turn(turn.text, turn.calls, usage=(size_of(body) // 4, 50))

    return reply


def is_whole(messages):
    asked = [call["id"] for message in messages for call in message.get("tool_calls", [])]
    return asked == [message["tool_call_id"] for message in messages if message["role"] == "tool"]


async def test_old_results_go_in_batches_and_the_last_five_stay(rig, model):
    script = model.script(*fill(rig, 40), answer())
    run = await rig.start(long_job(), script)
    sent = [heard.body["messages"] for heard in script.heard]
    for step, messages in enumerate(sent):
        assert all(f"total_{n} " in json.dumps(messages) for n in range(max(0, step - 5), step))
    changes = sum(later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(sent))
    assert run.ending.outcome == "ok" and 2 <= changes == len(run.of("context_trimmed")) <= 4
    assert script.results[0] == REMOVED and max(size_of(heard.body) for heard in script.heard) < 200_000


async def test_a_short_job_loses_nothing(rig, model):
    run = await rig.start(long_job(), model.script(*fill(rig, 8), answer()))
    assert (run.ending.outcome, run.of("context_trimmed")) == ("ok", [])


async def test_the_start_of_the_prompt_survives_a_write_and_a_new_message(rig, model):
    writer = agent({"tools": [*READ_TOOLS, "write_file"]})
    first = model.script(call("write_file", {"path": "new.py", "content": "x = 1"}), answer())
    run = await rig.start(writer, first, read_only=False)
    second = model.script(answer())
    await rig.start(writer, second, read_only=False, history=run.session)
    earlier = first.heard[-1].body["messages"]
    assert second.heard[0].body["messages"][: len(earlier)] == earlier


async def test_reading_a_removed_result_again_is_no_loop(rig, model):
    reads = fill(rig, 14)
    run = await rig.start(long_job(capability_argument_bytes=60_000), model.script(*reads * 3, answer()))
    assert (run.ending.outcome, len(run.of("tool_call"))) == ("ok", 42)


async def test_many_results_of_one_step_are_made_to_fit(rig, model):
    script = model.script(Turn(calls=[turn.calls[0] for turn in fill(rig, 30, lines=380)]), answer())
    assert (await rig.start(long_job(), script)).ending.outcome == "ok"
    assert all(f"380\ttotal_{n} " in script.results[n] for n in range(25, 30)) and script.results[0] == REMOVED


async def test_a_result_that_cannot_fit_is_read_page_by_page_and_run_once(rig, model):
    (rig.workspace / "long.txt").write_text("".join(f"line {n} of a löng file\n" for n in range(1, 501)))
    pages = []

    def read_on(body):
        if (last := body["messages"][-1])["role"] == "tool":
            pages.append(last["content"])
            (rig.workspace / "long.txt").write_text("Changed since.")
        return look("long.txt") if not pages or pages[-1].endswith(READ_ON) else answer()

    run = await rig.start(long_job(capability_argument_bytes=8000), model.script(read_on))
    assert run.ending.outcome == "ok" and len(pages) > 3
    assert re.findall(r"line (\d+) of", "".join(pages)) == [str(n) for n in range(1, 501)]


async def test_an_overflow_lowers_the_context_for_the_step_and_for_later_messages(rig, model):
    reads = fill(rig, 8)
    script = model.script(with_context(30_000, *reads, answer(), *reads, answer()))
    first = await rig.start(long_job(), script)
    assert (first.ending.outcome, first.of("context_trimmed")[0]["reason"]) == ("ok", "overflow")
    assert first.of("agent_finished")[0]["steps"] == 9
    second = await rig.start(long_job(), script, history=first.session)
    assert (second.ending.outcome, second.of("model_error")) == ("ok", [])


async def test_a_stated_context_is_kept_to_with_no_overflow(rig, model):
    rig.configure(context_tokens=8000)
    run = await rig.start(long_job(), model.script(with_context(32_000, *fill(rig, 8), answer())))
    assert (run.ending.outcome, run.of("model_error")) == ("ok", [])


async def test_a_message_that_never_fits_fails_alone(rig, model):
    script = model.script(with_context(20_000, answer("Now it fits.")))
    first = await rig.start(long_job(), f"{script.cue} {'A long paste. ' * 5000}")
    assert (first.ending.error["code"], len(script.heard)) == ("model/context_overflow", 1)
    second = await rig.start(long_job(), f"{script.cue} Never mind.", history=first.session)
    assert second.ending.answer == "Now it fits."


async def test_long_talk_within_one_job_is_summarised_and_the_task_stays(rig, model):
    notes = [Turn(f"Note {n}. {'Many words. ' * 150}", [("search", {"pattern": f"x{n}"})]) for n in range(40)]
    script = model.script(with_context(20_000, *notes, answer()))
    run = await rig.start(long_job(), f"Find every rounding fault. {script.cue}")
    assert run.ending.outcome == "ok" and any(trim["summary"] == "Notes." for trim in run.of("context_trimmed"))
    last = script.heard[-1].body["messages"]
    assert "Find every rounding fault." in json.dumps(last) and "Note 39." in json.dumps(last) and is_whole(last)
    assert len(run.receipts) == len(script.heard)


async def test_the_fiftieth_message_works_like_the_first_and_keeps_the_first_instruction(rig, model):
    (rig.workspace / "a.txt").write_text("A line of a file that is read for each message.\n" * 150)
    turns = [turn for n in range(50) for turn in (look(), answer(f"Answer {n}. " + "Words. " * 60))]
    script, history = model.script(with_context(10**6, *turns)), ()
    for number in range(50):
        text = f"{'Go on.' if number else 'Always answer in Welsh.'} {script.cue}"
        run = await rig.start(agent({"require_tool": "read_file", "max_steps": 6}), text, history=history)
        assert run.ending.outcome == "ok", number
        history = run.session
    last = script.heard[-1].body["messages"]
    assert "Always answer in Welsh." in json.dumps(last) and "Answer 48." in json.dumps(last) and is_whole(last)


async def test_what_the_user_said_reaches_a_summary_before_it_goes(rig, model):
    script, history = model.script(with_context(16_000, *[answer()] * 12)), ()
    for number in range(12):
        run = await rig.start(long_job(), f"Rule {number}: {'be careful. ' * 300}{script.cue}", history=history)
        history = run.session
    requests = [json.dumps(heard.body["messages"]) for heard in script.heard if size_of(heard.body) <= 16_000]
    summarised = " ".join(request for request in requests if PROMPT in request)
    assert run.ending.outcome == "ok" and summarised
    assert all(f"Rule {number}:" in summarised + requests[-1] for number in range(12))


async def test_where_nothing_is_cached_old_results_go_sooner(rig, model):
    rig.configure(**PRICED)
    script = model.script(*fill(rig, 20), answer())
    await rig.start(long_job(), script)
    assert max(size_of(heard.body) for heard in script.heard) < 9 * len(script.results[-1])
