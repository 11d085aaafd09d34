"""What holds for a reply in every protocol."""

import itertools
import json

import pytest

from runs.kernel.messages import Message, Usage
from runs.kernel.providers.remote import DIALECTS
from tests.kernel.providers.wire import HELLO, PROTOCOLS
from tests.support.model_server import Raw

READ = ("c1", "read_file", '{"path":"é.txt"}')


def carried_on(reply):
    results = [Message("tool", "Found.", call_id=call.id, tool=call.name) for call in reply.calls]
    return [*HELLO, reply.message(), *results]


async def test_text_streams_and_usage_is_read(client):
    reply = await client.ask(client.says("Hello ", "wörld"))
    assert (reply.text, reply.usage, reply.cut) == ("Hello wörld", Usage(30, 10), False)
    assert "".join(client.pieces) == reply.text
    assert client.script.heard[0].path == client.wire.path


async def test_calls_count_whatever_the_finish_reason_says(client):
    reply = await client.ask(client.says(calls=[READ, ("c2", "search", "")]))
    assert [(c.id, c.name, c.arguments) for c in reply.calls] == [READ, ("c2", "search", "{}")]


async def test_every_call_has_an_id_that_is_new_to_the_conversation(client):
    first = await client.ask(client.says(calls=[READ, READ, ("", "search", "{}")]))
    second = await client.ask(client.says(calls=[READ]), carried_on(first))
    assert len({call.id for call in first.calls + second.calls} - {""}) == 4


async def test_arguments_cut_off_by_the_cap_do_not_parse(client, protocol):
    for arguments in ['{"path":"a'] + [""] * (protocol != "ollama"):
        reply = await client.ask(client.says(calls=[("c1", "read_file", arguments)], cut=True))
        assert reply.cut
        with pytest.raises(json.JSONDecodeError):
            json.loads(reply.calls[0].arguments)


@pytest.mark.parametrize(
    "pieces, answer",
    [
        (list("\n<think>Hm.</think>\n\nParis"), "Paris"),
        (["<think>a</think><thi", "nk>b</think>Paris"], "Paris"),
        (["Use ", "<think>", " tags</think>."], "Use <think> tags</think>."),
        (["<", "th", "ead>"], "<thead>"),
        (["    indented"], "    indented"),
    ],
)
async def test_thinking_tags_reach_neither_the_draft_nor_the_answer(client, pieces, answer):
    reply = await client.ask(Raw(client.says(*pieces), gap=0.001))
    assert reply.text == "".join(client.pieces) == answer


async def test_thinking_that_the_template_opened_is_not_the_answer(client):
    assert (await client.ask(client.says("Hm.\n</think>\n", "\nParis"))).text == "Paris"


async def test_reasoning_goes_back_to_its_own_provider_alone(client, client_for):
    reply = await client.ask(client.says("Looking.", calls=[READ], thought="PRIVATE"))
    assert reply.text == "".join(client.pieces) == "Looking."
    assert "PRIVATE" in json.dumps(client.body(carried_on(reply)))
    others = [client_for("openai", provider="groq"), client_for("openai", provider="deepseek")]
    others += [client_for(name) for name in PROTOCOLS if PROTOCOLS[name] is not client.wire]
    assert not any("PRIVATE" in json.dumps(other.body(carried_on(reply))) for other in others)


@pytest.mark.parametrize("texts", [[], [" \n"], ["<think>Never ends"]])
@pytest.mark.parametrize("cut, code", [(False, "model/empty_reply"), (True, "model/output_cap")])
async def test_an_empty_reply_is_an_error_that_carries_its_usage(client, texts, cut, code):
    error = await client.fail(client.says(*texts, cut=cut))
    assert (error.code, error.usage, error.passing) == (code, Usage(30, 10), False)


@pytest.mark.parametrize(
    "usage", [None, (-1, 5), (5, -1), (1.5, 5), ("5", 5), (True, 5), (10**30, 5), (5, None), (0, 0)]
)
async def test_unsound_usage_is_unknown(client, usage):
    assert (await client.ask(client.says("Hi", usage=usage))).usage is None


async def test_a_stream_that_just_ends_has_failed(client):
    error = await client.fail(client.wire.unfinished("Half"))
    assert (error.code, error.passing, error.never_ran, error.usage) == ("model/broken_reply", True, False, None)


async def test_an_error_inside_a_stream_has_failed_and_may_be_billed(client):
    error = await client.fail(client.wire.unfinished("Half") + client.wire.error("upstream gone"))
    assert (error.code, error.passing, error.never_ran) == ("model/server_error", True, False)
    assert "upstream gone" in error.message


@pytest.mark.parametrize("indent", [None, 2])
async def test_a_server_may_ignore_stream(client, indent):
    reply = await client.ask([json.dumps(client.wire.whole("Both.", {"a": 1}), indent=indent)])
    assert (reply.text, reply.usage) == ("Both.", Usage(30, 10))
    assert [json.loads(call.arguments) for call in reply.calls] == [{"a": 1}] * 2


@pytest.mark.parametrize("body", ["", "<html>\n<p>Sign in</p>\n</html>", "{broken", "[" * 5000, "data: 7\n\n"])
async def test_something_that_is_no_reply_points_at_the_address(client, body):
    error = await client.fail([body])
    assert (error.code, "base_url" in error.hint) == ("model/bad_reply", True)


async def test_text_is_fit_to_store(client):
    reply = await client.ask(Raw(client.says("a\0", "\ud83d", "\ude00", "\udc00"), gap=0.001))
    assert reply.text == "a\ufffd😀\ufffd"
    assert b"\0" not in "".join(client.pieces).encode()


async def test_a_byte_order_mark_and_carriage_returns_change_nothing(client):
    lines = [line.replace("\n", "\r\n") for line in client.says("a\u2028b")]
    assert (await client.ask(["\ufeff", *lines])).text == "a\u2028b"


async def test_keep_alives_are_not_held(client):
    lines = client.says("Hi")
    await client.ask([client.wire.keep_alive * 50] * 2 + lines[:1] + [client.wire.keep_alive * 50] * 20 + lines[1:])
    assert client.held < 200


@pytest.mark.parametrize("endless", ["line", "text", "thinking", "calls"])
async def test_what_is_held_is_reported_as_it_arrives(client, endless):
    def hold(size):
        if size > 20_000:
            raise MemoryError

    client.hold = hold
    streams = {
        "line": itertools.chain([client.says("Hi")[0][:12]], itertools.repeat("x" * 1000)),
        "text": client.says(*["x" * 1000] * 30)[:-3],
        "thinking": client.says(thought="x" * 30_000),
        "calls": client.says(calls=[(f"c{n}", "search", "") for n in range(100)])[:-3],
    }
    with pytest.raises(MemoryError):
        await client.ask(streams[endless], cap=10_000)


async def test_a_reply_is_not_kept_waiting_by_a_server_that_stays_open(client):
    stream = itertools.chain(client.says("Hi"), itertools.repeat(client.wire.keep_alive))
    assert (await client.ask(Raw(stream, gap=0.005))).text == "Hi"


async def test_a_reply_with_too_many_calls_is_refused_as_it_arrives(client):
    def calls(count):
        return client.says(calls=[(f"c{number}", "search", "{}") for number in range(count)])

    assert len((await client.ask(["".join(calls(128))])).calls) == 128
    unending = itertools.chain(["".join(calls(140)[:-4])], itertools.repeat(client.wire.keep_alive))
    assert (await client.fail(Raw(unending, gap=0.001))).code == "model/too_many_calls"


async def test_arguments_count_toward_the_cap_and_a_full_reply_is_not_cut(client):
    assert (await client.ask(client.says("        indented words\n" * 100))).text
    arguments = json.dumps({"path": "x" * 3000})
    assert (await client.fail(["".join(client.says(calls=[("c", "search", arguments)]))], cap=16)).overran


@pytest.mark.parametrize(
    "markup, name",
    [
        ('<tool_call>\n{"name": "read_file", "arguments": {"path": "a"}}\n</tool_call>', "read_file"),
        ('<tool_call>[{"name": "open", "arguments": {', "unreadable_call"),
        ("<function=search>\n<parameter=pattern>\nx\n</parameter>\n</function>", "search"),
        ("<tool_call>search\n<arg_key>pattern</arg_key>", "search"),
        ('<invoke name="search">', "search"),
        ('[TOOL_CALLS]search[ARGS]{"pattern": "x"}', "search"),
        ("<|tool_calls_section_begin|><|tool_call_begin|>functions.search:0", "search"),
    ],
)
async def test_a_call_written_as_text_becomes_one_that_is_never_run(client, markup, name):
    reply = await client.ask(client.says("One `more` look.\n\n", markup))
    assert (reply.text, [call.name for call in reply.calls]) == ("One `more` look.", [name])
    with pytest.raises(json.JSONDecodeError):
        json.loads(reply.calls[0].arguments)


async def test_a_reply_that_is_only_the_json_of_a_call_is_no_answer(client):
    reply = await client.ask(client.says('```json\n{"name": "search", "arguments": {"pattern": "x"}}\n```'))
    assert (reply.text, reply.calls[0].name) == ("", "search")


@pytest.mark.parametrize(
    "answer",
    [
        'The parser looks for `<tool_call>{"name": "search"}` in each line.',
        "Like this:\n```\n<function=search>\n```\nand so on.",
        "The <tool_call> tag is never closed.",
        "<tools>\n<tool>search</tool>\n</tools>",
        '{"name": "Ada", "arguments": ["for", "against"]}',
    ],
)
async def test_an_answer_may_speak_of_calls(client, answer):
    reply = await client.ask(client.says(answer))
    assert (reply.text, reply.calls) == (answer, ())


async def test_an_ill_formed_tool_name_is_mended_or_sent_back_plain(client):
    names = ["functions.search", "read_file<|channel|>commentary", "look at/this " * 9]
    reply = await client.ask(client.says(calls=[(f"c{n}", name, "{}") for n, name in enumerate(names)]))
    assert [call.name for call in reply.calls] == ["search", "read_file", names[2]]
    if client.wire.provider != "ollama":
        assert f'"{("look_at_this_" * 9)[:64]}"' in json.dumps(client.body(carried_on(reply)))


def test_a_reader_can_watch_bytes_that_only_pass_through(client):
    target = client.provider.target
    reader = DIALECTS[target.quirks.protocol].reader(target)
    drafts = [reader.feed(line.encode()) for line in client.says("Hi", calls=[READ])]
    assert ("".join(drafts), len(reader.calls), reader.usage, reader.done) == ("Hi", 1, Usage(30, 10), True)


async def test_a_single_huge_event_is_refused_before_it_is_parsed(client):
    calls = json.dumps([{"function": {"name": "search", "arguments": "{}"}}] * 100_000)
    assert (await client.fail([client.says("Hi")[0].partition("{")[0] + '{"tool_calls":', calls, "}\n\n"])).overran
    assert client.held < 2_000_000
