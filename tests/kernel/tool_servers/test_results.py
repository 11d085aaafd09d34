"""What a model is told of a result's structured content."""

import pytest
from mcp import types

from runs.kernel.tool_servers.results import output_of


def told(texts, structured):
    content = [types.TextContent(text=text) for text in texts]
    return output_of(types.CallToolResult(content=content, structured_content=structured)).text


@pytest.mark.parametrize(
    "texts, structured",
    [
        (['{\n "b": "caf\\u00e9",\n "a": 1\n}'], {"a": 1, "b": "café"}),
        (["Found one.", '{"a": 1}'], {"a": 1}),
        (["plain words"], {"result": "plain words"}),
        (["3"], {"result": 3}),
        (["a", "b"], {"result": ["a", "b"]}),
        (['{"a": 1}', '{"a": 2}'], {"result": [{"a": 1}, {"a": 2}]}),
        (["a"], {"content": [{"type": "text", "text": "a"}]}),
    ],
)
def test_what_the_text_says_is_not_paid_for_twice(texts, structured):
    assert told(texts, structured) == "\n".join(texts)


@pytest.mark.parametrize(
    "texts, structured, text",
    [
        (["2 rooms."], {"rooms": ["Hall", "Loft"]}, '2 rooms.\n{"rooms":["Hall","Loft"]}'),
        (["2"], {"open": 2, "closed": 2}, '2\n{"open":2,"closed":2}'),
        (["A long page."], {"body": "A long page.", "next": "p2"}, 'A long page.\n{"next":"p2"}'),
        ([], {"result": []}, '{"result":[]}'),
    ],
)
def test_what_the_text_lacks_is_added(texts, structured, text):
    assert told(texts, structured) == text
