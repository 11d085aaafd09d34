"""The rest of a result that was too large for the conversation. The model gets it by making the same call again."""

from dataclasses import replace

from runs.kernel.messages import ToolCall
from runs.kernel.record.conversation import READ_ON, Conversation, call_key
from runs.kernel.text import Json
from runs.kernel.tools.base import Context, Output, Tool


def next_page_tool(conversation: Conversation, call: ToolCall, tool: Tool) -> Tool | None:
    """If the call asks for such a page: a stand-in for its tool, which gives the page and runs nothing."""
    if not conversation.unread or (unread := conversation.unread.pop(call_key(call), None)) is None:
        return None
    line_end = unread.text.rfind("\n", unread.page // 2, unread.page)
    size = line_end + 1 if line_end >= 0 and len(unread.text) > unread.page else unread.page
    page, unread.text = unread.text[:size], unread.text[size:]
    if unread.text:
        conversation.unread[call_key(call)] = unread
        page += READ_ON

    async def give(_context: Context, _args: Json) -> Output:
        return Output(page)

    return replace(tool, effect="read", run=give, is_program=False, preview=None)
