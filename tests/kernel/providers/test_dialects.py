"""What is particular to one protocol's replies."""

import pytest

from runs.kernel.messages import Message, ToolCall, Usage
from tests.kernel.providers.wire import HELLO, delta, sse
from tests.support.model_server import failure

COUNTS = {"prompt_tokens": 100, "completion_tokens": 20}


def piece(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


ONE, TWO = '{"a":1}', '{"a":2}'
ASSEMBLIES = {
    "no index": ([piece('{"a"', "t", id="x"), piece(":1}", "", id="")], [ONE]),
    "one index, two ids": ([piece(ONE, "t", id="x", index=0), piece(TWO, "t", id="y", index=0)], [ONE, TWO]),
    "neither id nor index": ([piece(ONE, "t"), piece(TWO, "t")], [ONE, TWO]),
    "an object": ([piece({"a": 1}, "t", id="x")], [ONE]),
    "the name in every piece": ([piece(part, "t", id="x", index=0) for part in ('{"a":', "{", "}", "}")], ['{"a":{}}']),
    "a new id in every piece": ([piece('{"a"', "t", id="x", index=0), piece(":1}", id="y", index=0)], [ONE]),
    "the name last": ([piece(ONE, index=0), piece("", "t", id="x", index=0)], [ONE]),
    "interleaved": (
        [piece('{"a"', "t", id=f"c{n}", index=n) for n in (0, 1)] + [piece(f":{n + 1}}}", index=n) for n in (0, 1)],
        [ONE, TWO],
    ),
    "interleaved by id": (
        [piece('{"a"', "t", id=id, index=0) for id in "12"] + [piece(f":{id}}}", id=id, index=0) for id in "12"],
        [ONE, TWO],
    ),
}


@pytest.mark.parametrize("events, arguments", ASSEMBLIES.values(), ids=ASSEMBLIES)
async def test_calls_are_assembled_however_they_are_marked(openai, events, arguments):
    reply = await openai.ask(sse(*events, "[DONE]"))
    assert [(call.name, call.arguments) for call in reply.calls] == [("t", each) for each in arguments]


@pytest.mark.parametrize(
    "more, usage",
    [
        ({"total_tokens": 150}, Usage(100, 50)),
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, Usage(100, 20, 60, 30)),
        ({"prompt_cache_hit_tokens": 64, "prompt_tokens_details": None}, Usage(100, 20, 64)),
        ({"total_tokens": 170, "completion_tokens_details": {"reasoning_tokens": 50}}, Usage(100, 70, reasoning=50)),
        ({"prompt_tokens_details": {"cached_tokens": 101}}, None),
        ({"completion_tokens_details": {"reasoning_tokens": 21}}, None),
    ],
)
async def test_the_last_usage_wins_and_its_parts_are_kept_apart(openai, more, usage):
    early = delta(content="Hi") | {"usage": {"prompt_tokens": 100, "completion_tokens": 1}}
    assert (await openai.ask(sse(early, {"usage": COUNTS | more}, {"usage": None}, "[DONE]"))).usage == usage


async def test_usage_beside_an_error_is_kept(openai):
    error = await openai.fail(sse(delta(content="Hi"), {"error": {"code": 402, "message": "Pay"}, "usage": COUNTS}))
    assert (error.code, error.usage, error.never_ran) == ("model/no_credit", Usage(100, 20), False)


@pytest.mark.parametrize(
    "reason, code",
    [
        ("content_filter", "model/filtered"),
        ("content_filter: RECITATION", "model/filtered"),
        ("error", "model/broken_reply"),
        ("something_new", "model/broken_reply"),
    ],
)
async def test_a_reply_that_the_server_stopped_is_no_answer(openai, reason, code):
    error = await openai.fail(sse(delta(content="Half"), {"choices": [{"finish_reason": reason}]}, "[DONE]"))
    assert error.code == code


async def test_events_may_span_lines_or_lack_their_blank_line(openai):
    spanning = 'data: {"choices": [{"delta":\ndata: {"content": "a"}}]}\n\n'
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "b"}]
    assert (await openai.ask([spanning, sse(delta(content=parts))[0][:-1], "data:[DONE]"])).text == "ab"


async def test_signatures_go_back_whole(openai):
    extra, text = {"google": {"thought_signature": "S"}}, {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "D", "index": 0}
    fragments = [text | {"text": "Let"}, text | {"text": " me"}, text | {"signature": "SIG"}, sealed]
    events = [delta(reasoning_details=[fragment]) for fragment in fragments]
    reply = await openai.ask(sse(*events, piece(ONE, "t", id="x", extra_content=extra), "[DONE]"))
    sent = openai.body([*HELLO, reply.message()])["messages"][-1]
    assert sent["reasoning_details"] == [text | {"text": "Let me", "signature": "SIG"}, sealed]
    assert sent["tool_calls"][0]["extra_content"] == extra


async def test_anthropic_counts_are_running_totals_that_leave_out_the_cache(anthropic):
    opening = {"input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}
    closing = {"input_tokens": 10, "output_tokens": 40, "cache_read_input_tokens": None}
    closing["output_tokens_details"] = {"thinking_tokens": 25}
    reply = await anthropic.ask(anthropic.wire.stream([({"type": "text", "text": "Hi"}, [])], opening, closing))
    assert reply.usage == Usage(100, 40, cache_read=70, cache_write=20, reasoning=25)


async def test_anthropic_thinking_blocks_go_back_unchanged_and_first(anthropic):
    redacted = {"type": "redacted_thinking", "data": "D"}
    deltas = [{"type": "thinking_delta", "thinking": part} for part in ("Let", " me")]
    blocks = [
        (
            {"type": "thinking", "thinking": "", "signature": ""},
            [*deltas, {"type": "signature_delta", "signature": "S"}],
        ),
        (redacted, []),
        ({"type": "server_tool_use", "id": "s", "name": "web"}, [{"type": "input_json_delta", "partial_json": "{}"}]),
        ({"type": "tool_use", "id": "toolu_1", "name": "search", "input": {}}, []),
    ]
    reply = await anthropic.ask(anthropic.wire.stream(blocks, None, None, "tool_use"))
    assert anthropic.body([*HELLO, reply.message()])["messages"][-1]["content"] == [
        {"type": "thinking", "thinking": "Let me", "signature": "S"},
        redacted,
        blocks[-1][0],
    ]


REJECTION = {"error": {"code": "tool_use_failed", "message": "Failed", "failed_generation": "<function=search{"}}


@pytest.mark.parametrize(
    "turn, name",
    [
        (failure(400, REJECTION), "search"),
        (sse(piece(ONE, "read_file", id="x"), REJECTION), "search"),
        (failure(500, {"error": "error parsing tool call: raw='{'"}), "unreadable_call"),
        (sse({"choices": [{"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}]}), "unreadable_call"),
    ],
)
async def test_a_call_that_the_server_rejected_comes_as_a_call_that_cannot_run(openai, turn, name):
    reply = await openai.ask(turn)
    assert [(call.name, call.arguments[:19]) for call in reply.calls] == [(name, "The server rejected")]


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
async def test_reasoning_goes_back_with_a_plain_answer_until_it_is_refused(openai, field):
    messages = [
        *HELLO,
        (await openai.ask(sse(delta(**{field: "Hm."}), delta(content="Hi"), "[DONE]"))).message(),
        *HELLO,
    ]
    assert openai.body(messages)["messages"][1] == {"role": "assistant", "content": "Hi", field: "Hm."}
    refusal = failure(400, {"error": {"message": f"messages.1: property '{field}' is unsupported"}})
    assert (await openai.fail(refusal, messages=messages)).adjusted
    assert openai.body(messages)["messages"][1] == {"role": "assistant", "content": "Hi"}


async def test_a_server_that_wants_reasoning_gets_it_even_where_there_was_none(client_for, openai):
    messages = [*HELLO, Message("assistant", "From another model."), *HELLO]
    refusal = failure(400, {"error": "The `reasoning_content` in the thinking mode must be passed back to the API."})
    assert (await openai.fail(refusal, messages=messages)).adjusted
    for client in openai, client_for("openai", provider="deepseek"):
        assert client.body(messages)["messages"][1]["reasoning_content"]


@pytest.mark.parametrize(
    "status, complaint",
    [
        (400, "Unexpected role 'user' after role 'tool'"),
        (500, "Error: Jinja Exception: After the optional system message, conversation roles must alternate user and"),
    ],
)
async def test_a_note_goes_inside_the_result_where_no_user_may_follow_one(openai, status, complaint):
    refusal = failure(status, {"error": {"message": complaint}})
    assert not (await openai.fail(refusal, messages=HELLO)).adjusted
    asked = Message("assistant", "", (ToolCall("a", "t", "{}"),))
    messages = [*HELLO, asked, Message("tool", "Found.", call_id="a"), Message("user", "Answer now.")]
    assert (await openai.fail(refusal, messages=messages)).adjusted
    assert openai.body(messages)["messages"][2:] == [
        {"role": "tool", "tool_call_id": "a", "content": "Found.\n\nAnswer now."}
    ]


def test_gemini_gets_a_stand_in_for_the_signature_of_another_model_s_call(client_for):
    body = client_for("openai", provider="gemini").body([Message("assistant", "", (ToolCall("c", "search", "{}"),))])
    assert body["messages"][0]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]


@pytest.mark.parametrize(
    "name, complaint",
    [("anthropic", "Invalid `signature` in `thinking` block"), ("responses", "invalid_encrypted_content")],
)
async def test_thinking_that_the_server_disowns_is_dropped(client_for, name, complaint):
    client = client_for(name)
    messages = [*HELLO, (await client.ask(client.says("Hi", thought="PRIVATE"))).message(), *HELLO]
    assert "PRIVATE" in str(client.body(messages))
    assert (await client.fail(failure(400, {"error": complaint}), messages=messages)).adjusted
    assert "PRIVATE" not in str(client.body(messages))
    assert not (await client.fail(failure(400, {"error": complaint}), messages=messages)).adjusted


async def test_thinking_between_calls_goes_back_in_its_place(anthropic):
    thoughts = [{"type": "redacted_thinking", "data": data} for data in "AB"]
    calls = [{"type": "tool_use", "id": id, "name": "search", "input": {}} for id in "ab"]
    content = [thoughts[0], {"type": "text", "text": "Two looks."}, calls[0], thoughts[1], calls[1]]
    reply = await anthropic.ask(anthropic.wire.stream([(block, []) for block in content], None, None, "tool_use"))
    assert anthropic.body([*HELLO, reply.message()])["messages"][-1]["content"] == content
