import random
from dataclasses import replace

import pytest

from runs.kernel.gate.prompt_bound import PromptBound
from runs.kernel.messages import Message, Request, ToolCall, ToolSchema, Usage
from runs.kernel.text import encode
from tests.kernel.providers.wire import TOOLS


def counted(request):
    """A server's count. A digit is a whole token, and four letters are one."""
    texts = [message.text for message in request.messages] + [tool.description for tool in request.tools]
    return 50 + sum(8 + text.count("7") + len(text) // 4 - text.count("7") // 4 for text in texts)


def step(bound, messages, tools=TOOLS):
    """The bound, and then the count."""
    request = Request(messages, 10, tools)
    most = bound.of(request, len(encode(request.messages)) + sum(len(tool.description) for tool in tools))
    bound.learn(request, Usage(counted(request), 5))
    return most, counted(request)


def read(text, count=1):
    calls = tuple(ToolCall(f"c{number}", "search", "{}") for number in range(count))
    return [Message("assistant", "", calls), *(Message("tool", text, call_id=call.id) for call in calls)]


@pytest.mark.parametrize("seed", range(10))
def test_the_bound_holds_however_the_conversation_changes(seed):
    chance, bound, tools = random.Random(seed), PromptBound(), list(TOOLS)
    messages = [Message("system", "Rules."), Message("user", "Go.")]
    for _ in range(60):
        messages += read(chance.choice("7a") * chance.randrange(9000), chance.randint(1, 3))
        for place in chance.sample(range(len(messages)), chance.choice([0, 0, 1, 3])):
            messages[place] = replace(messages[place], text=chance.choice(["Gone.", "7" * 3000]))
        if chance.random() < 0.2:
            del messages[chance.randrange(1, len(messages))]
        if chance.random() < 0.1:
            messages.append(chance.choice(messages))
        if chance.random() < 0.1:
            tools.append(ToolSchema("more", "7" * 5000, {}))
        most, count = step(bound, messages, tools)
        assert most >= count


def test_removed_results_leave_the_bound():
    bound, messages = PromptBound(), [Message("user", "Go.")]
    for _ in range(20):
        step(bound, messages)
        messages += read("a" * 16_000)
    _, before = step(bound, messages)
    messages[:-10] = [replace(each, text="Gone.") if each.role == "tool" else each for each in messages[:-10]]
    most, count = step(bound, messages)
    assert count <= most < 1.5 * count < before / 2
