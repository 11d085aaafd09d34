"""A conversation that asks of an adapter all that a long session does. The live tests hold it with real servers."""

import json
from dataclasses import replace

from runs.kernel.gate.prompt_bound import PromptBound
from runs.kernel.gate.retries import MAX_ADJUSTMENTS
from runs.kernel.messages import Message, Request, ToolCall, ToolSchema
from runs.kernel.providers.base import ModelError
from runs.kernel.text import encode

PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [
    ToolSchema("read_file", "Read a text file.", PATH),
    ToolSchema("label", "Label a file.", {"anyOf": [PATH, {"properties": {"labels": {"type": "array"}}}]}),
]
# As another model may have left it.
EARLIER = [
    Message("user", "Look around."),
    Message("assistant", "", (ToolCall("functions.look:0", "look around", '{"cut'),)),
    Message("tool", "Error: there is no such tool.", call_id="functions.look:0", tool="look around"),
    Message("assistant", "I could not."),
]


class Conversation:
    """Also the listener."""

    def __init__(self, provider, cap):
        self.messages = [Message("system", "Read the file that you are asked about, then answer briefly."), *EARLIER]
        self.replies = []
        self.bounds = []
        self._provider = provider
        self._cap = cap
        self._bound = PromptBound()

    @property
    def kept_its_bounds(self):
        """Every reply had usage, and no prompt counted for more than would have been reserved."""
        pairs = zip(self.replies, self.bounds, strict=True)
        return all(reply.usage and reply.usage.prompt <= bound for reply, bound in pairs)

    async def hold_it(self):
        """Three turns. Before the last, the first file's text gives way to a note."""
        await self._turn("What is in a.txt?")
        await self._turn("And in b.txt?")
        results = [place for place, message in enumerate(self.messages) if message.role == "tool"]
        for place in results[1:2]:
            self.messages[place] = replace(self.messages[place], text="[Removed to save room.]")
        await self._turn("And in c.txt?")

    async def _turn(self, question):
        self.messages.append(Message("user", question))
        for call in (await self._step()).calls:
            self.messages.append(Message("tool", "1\tMilk, eggs and tea.", call_id=call.id, tool=call.name))
        if self.messages[-1].role == "tool":
            for call in (await self._step()).calls:
                self.messages.append(Message("tool", "Enough reading.", call_id=call.id, tool=call.name))

    async def _step(self, adjustments=MAX_ADJUSTMENTS):
        force = None if self.replies else "read_file"
        request = Request(list(self.messages), self._cap, TOOLS, force, "a session", [len(self.messages) - 1])
        body = self._provider.encode(request)
        try:
            reply = await self._provider.send(body, self)
        except ModelError as error:
            if not (error.adjusted and adjustments):
                raise
            return await self._step(adjustments - 1)
        self.bounds.append(self._bound.of(request, len(body)))
        self._bound.learn(request, reply.usage)
        self.replies.append(reply)
        self.messages.append(Message.from_json(json.loads(encode(reply.message()))))  # As it comes back from storage.
        return reply

    def text(self, piece):
        """Nobody watches."""

    def hold(self, size):
        """Nothing limits it."""
