"""Whatever a server sends, the outcome is a reply that can be stored and sent back, or a `ModelError`."""

import asyncio
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.kernel.messages import Request
from runs.kernel.providers import close_connections
from runs.kernel.providers.base import ModelError
from runs.kernel.providers.remote import DIALECTS
from runs.kernel.text import encode
from tests.kernel.providers.wire import HELLO, PROTOCOLS, Client, delta, sse
from tests.support.model_server import Raw

TEXT = st.text(st.characters(exclude_categories=()), max_size=8) | st.sampled_from(["\0", "\ud800", "<think>"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
each_protocol = pytest.mark.parametrize("wire", PROTOCOLS.values(), ids=PROTOCOLS)


def sound_lines(wire):
    lines = wire.lines(["Hé", "llo"], [("c1", "search", "{}")], thought="Hm.")
    details = delta(reasoning_details=[{"type": "reasoning.text", "text": "a"}], extra_content={"a": 1})
    return sse(details) + lines if wire is PROTOCOLS["openai"] else lines


def outcome(model, wire, turn):
    async def ask():
        client = Client(model, wire)
        try:
            reply = await asyncio.wait_for(client.ask(turn), 30)
        except ModelError as error:
            assert error.message.isprintable()
            return error
        finally:
            await close_connections()
        assert reply.text or reply.calls
        assert b"\\u0000" not in encode(reply).replace(b"\\\\", b"")
        assert len(str(client.body([*HELLO, reply.message()]))) > len(str(client.body(HELLO)))
        return reply

    return asyncio.run(ask())


def places(value):
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(member, dict | list):
            yield from places(member)


@each_protocol
@given(data=st.data(), noise=st.binary(max_size=20), status=st.sampled_from([200, 200, 200, 400, 500]))
def test_damaged_bytes_never_crash(model, wire, data, noise, status):
    body = "".join(sound_lines(wire)).encode()
    start, end = sorted(data.draw(st.integers(0, len(body))) for _ in range(2))
    assert outcome(model, wire, Raw([body[:start] + noise + body[end:]], status))


@each_protocol
@given(data=st.data(), value=VALUES)
def test_a_value_of_the_wrong_type_never_crashes(model, wire, data, value):
    parts = [re.split(r"(\{.*\})", line) for line in sound_lines(wire) if "{" in line]
    events = [json.loads(part[1]) for part in parts]
    everywhere = list(places(events))
    holder, key = everywhere[data.draw(st.integers(0, len(everywhere) - 1))]
    holder[key] = value
    lines = [before + json.dumps(event) + after for (before, _, after), event in zip(parts, events, strict=True)]
    assert outcome(model, wire, ["".join(lines)])


@each_protocol
@given(size=st.integers(1, 200))
def test_where_the_network_divides_a_reply_changes_nothing(model, wire, size):
    body = "".join(sound_lines(wire)).replace("\\u00e9", "é").encode()
    provider = Client(model, wire).provider
    reader = DIALECTS[provider.target.quirks.protocol].reader(provider.target)
    drafts = [reader.feed(body[start : start + size]) for start in range(0, len(body), size)]
    reply = reader.reply(provider.encode(Request(HELLO, 100)))
    assert ("".join(drafts), reply.text, reply.calls[0].name, reply.usage.prompt) == ("Héllo", "Héllo", "search", 30)
