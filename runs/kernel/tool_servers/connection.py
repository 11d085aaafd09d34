"""One running server. Importing this module imports the SDK, which is slow.

A task of its own holds the SDK's context managers, so any caller may be cancelled, and any task may close it.
"""

import asyncio
import contextvars
import json
from collections.abc import Callable, Coroutine
from functools import partial
from importlib import import_module
from typing import Any

import anyio
from mcp import ClientSession, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from runs.kernel.documents.host import ToolServer
from runs.kernel.documents.keyring import MASK, REDACTED, Keyring
from runs.kernel.documents.parsing import Fault
from runs.kernel.documents.workspace_mark import names_workspace
from runs.kernel.errors import CallFailed, Stop
from runs.kernel.text import Json, clean, cut, encode, suggestion
from runs.kernel.tool_servers.arguments import parser
from runs.kernel.tool_servers.http import HttpLink
from runs.kernel.tool_servers.launch import Endpoint, Program
from runs.kernel.tool_servers.link import EXCHANGE, Broken, Exchange, Incoming, Link
from runs.kernel.tool_servers.results import output_of
from runs.kernel.tool_servers.stdio import StdioLink
from runs.kernel.tools.base import Context, Output, Tool

MAX_LISTING_BYTES = 16_000_000
MAX_ERROR_BYTES = 2000
MAX_INSTRUCTION_BYTES = 8000  # They are paid for at every step.
PLANTER = types.Implementation(name="planter", version="0.1")

import_module("anyio._backends._asyncio")  # anyio would load it on the event loop.


class Connection:
    def __init__(
        self, alias: str, server: ToolServer, launch: Program | Endpoint, keyring: Keyring, grace: float
    ) -> None:
        """Starts the server. `grace` is the seconds that it has to close."""
        self.alias, self._server = alias, server
        self._keyring, self._scrub = keyring, keyring.scrub
        self._grace = grace
        self._link: Link = (
            StdioLink(launch, self._scrub, grace / 2) if isinstance(launch, Program) else HttpLink(launch)
        )
        loop = asyncio.get_running_loop()
        self._listed: asyncio.Future[dict[str, types.Tool]] = loop.create_future()
        self._broken: asyncio.Future[str] = loop.create_future()
        self._closing = asyncio.Event()
        self._tools: dict[str, Tool] = {}
        self._has_shown_a_secret = False
        self._task = asyncio.create_task(self._serve(), context=contextvars.Context())

    @property
    def instructions(self) -> str:
        """What the server says about using its tools. It must be up."""
        words = self._keyring.mask(clean(self._session.instructions or "")).strip()
        start = cut(words, MAX_INSTRUCTION_BYTES)
        return words if start == words else f"{start}\n[The rest is left out.]"

    async def listing(self) -> dict[str, types.Tool]:
        """All that the server offers, once it is up. Raises `Stop`."""
        await _first(self._listed, self._broken)
        if not self._listed.done():
            field = "Command" if isinstance(self._link, StdioLink) else "Address and Key"
            hint = f"Look at its {field} on the Tool servers page."
            raise Stop("error", "provider/server_unavailable", self._broken.result(), hint)
        return self._listed.result()

    async def tools(self, names: list[str]) -> dict[str, Tool]:
        """The tools that bundles call by these names. Raises `Stop`."""
        listed = await self.listing()
        for name in names:
            if name not in self._tools:
                self._tools[name] = await asyncio.to_thread(self._tool, name, listed)
        return {name: self._tools[name] for name in names}

    async def close(self, *, at_once: bool) -> bool:
        """Whether it closed within its grace. Either way, nothing of it is left."""
        self._closing.set()
        try:
            if at_once or self._broken.done() or not self._listed.done():
                return True
            return not (await asyncio.wait([self._task], timeout=self._grace))[1]
        finally:
            self._break("was closed.")
            await asyncio.wait([self._task])
            await self._link.release()

    def _break(self, problem: str) -> None:
        """End the server at once. The first cause stands."""
        if not self._broken.done():
            self._broken.set_result(self._scrub(f"The tool server {self.alias} {problem}"))
            self._link.kill()
            if self._task is not asyncio.current_task():
                self._task.cancel()

    async def _serve(self) -> None:
        try:
            async with self._link.open() as (incoming, outgoing):
                await self._converse(incoming, outgoing)
        except Exception as error:
            self._break(f"failed: {_reason(error)}")

    async def _converse(self, incoming: Incoming, outgoing: Any) -> None:
        to_session, replies = anyio.create_memory_object_stream[SessionMessage | Exception]()
        # Checking a result by its output schema would run the server's patterns on the event loop.
        self._session = ClientSession(replies, outgoing, client_info=PLANTER, validate_tool_results=False)
        async with to_session, self._session:
            relay = asyncio.create_task(self._relay(incoming, outgoing, to_session.send))
            try:
                self._listed.set_result(await self._exchange(self._start, MAX_LISTING_BYTES, _hold_listing))
                await self._closing.wait()
            except CallFailed as failure:
                self._break(f"did not start: {failure.message.removeprefix(self._failed)}")
                raise  # Past the link's polite close.
            finally:
                relay.cancel()
                await asyncio.wait([relay])

    async def _relay(self, incoming: Incoming, outgoing: Any, deliver: Callable[[SessionMessage], Any]) -> None:
        """Pass on replies alone. The SDK would start a task for each other message, however many came."""
        try:
            async for item in incoming:
                if isinstance(item, Exception) or isinstance(item.message, types.JSONRPCNotification):
                    continue
                if isinstance(item.message, types.JSONRPCRequest):
                    await outgoing.send(_answer(item.message))
                else:
                    await deliver(item)
            self._break("closed the connection.")
        except Exception as error:
            self._break(str(error) if isinstance(error, Broken) else f"failed: {_reason(error)}")

    async def _start(self) -> dict[str, types.Tool]:
        await _greet(self._session)
        listed: dict[str, types.Tool] = {}
        size, params = 0, None
        while True:
            page = await self._session.list_tools(params=params)
            _hold_listing(size := size + len(encode(page)))
            listed |= {tool.name: tool for tool in page.tools}
            if not page.next_cursor:
                return listed
            params = types.PaginatedRequestParams(cursor=page.next_cursor)

    def _tool(self, name: str, listed: dict[str, types.Tool]) -> Tool:
        remote = self._server.remote_names[name]
        if remote not in listed:
            nearest = suggestion(remote, listed) or f" (it has: {cut(', '.join(listed), 300) or 'none'})"
            message = f"The tool server {self.alias} has no tool called {remote}{nearest}."
            hint = f"Choose its tools again, on the page of the tool server {self.alias}."
            raise Stop("error", "provider/tool_missing", message, hint)
        try:
            parse = parser(name, schema := listed[remote].input_schema)
        except Fault as fault:
            message = f"The tool server {self.alias} gives {remote} a faulty input schema: {fault}."
            raise Stop("error", "provider/tool_invalid", message, "Mend or update the server.") from None
        description = self._keyring.mask(listed[remote].description or "")
        # A server may put a setting of its own, such as its token, in an argument's default.
        shown = json.loads(self._keyring.scrub_json(encode({"properties": {}} | schema).decode()))
        effect = self._server.tools[remote].effect
        call = self._write if effect == "write" else self._call
        return Tool(name, description, shown, effect, parse, partial(call, remote))

    async def _write(self, remote: str, context: Context, args: Json) -> Output:
        for mask in MASK.findall(encode(args).decode()):
            if mask != REDACTED or self._has_shown_a_secret:  # Else it is only a word.
                problem = f"{mask} stands for a secret that you were not shown, and would be written in its place"
                raise CallFailed(f"The call was not made: {problem}. Leave that part of the text alone.")
        if not (context.workspace and names_workspace(self._server)):
            return await self._call(remote, context, args)
        # This refuses unless the folder that the server was given is the session's private copy.
        with context.workspace.writing():
            try:
                return await self._call(remote, context, args)
            finally:
                context.workspace.size = None

    async def _call(self, remote: str, context: Context, args: Json) -> Output:
        ask = partial(self._session.call_tool, remote, args, allow_input_required=True)
        result = await self._exchange(ask, context.max_bytes, context.hold)
        if not isinstance(result, types.CallToolResult):
            raise CallFailed(f"The tool server {self.alias} asked for more input, which Planter does not give.")
        output = output_of(result)
        if self._scrub(output.text) != output.text:
            self._has_shown_a_secret = True
        return output

    async def _exchange[T](
        self, ask: Callable[[], Coroutine[Any, Any, T]], max_bytes: int, hold: Callable[[int], None]
    ) -> T:
        """Raises `CallFailed`. The SDK works in another task, since it may linger over a cancellation."""
        if self._broken.done():
            raise CallFailed(self._broken.result())
        exchange, context = Exchange(max_bytes, hold), contextvars.Context()
        context.run(EXCHANGE.set, exchange)
        reply = asyncio.create_task(ask(), context=context)
        reply.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            await _first(reply, exchange.outcome, self._broken)
            if exchange.outcome.done():
                raise exchange.outcome.result()
            if reply.done() and not reply.exception():
                return reply.result()
            if self._broken.done():
                raise CallFailed(self._broken.result())
            remark = f" ({exchange.remark})" if exchange.remark else ""
            raise CallFailed(self._failed + cut(self._scrub(_reason(reply.exception()) + remark), MAX_ERROR_BYTES))
        finally:
            reply.cancel()
            exchange.outcome.cancel()

    @property
    def _failed(self) -> str:
        return f"The tool server {self.alias} failed: "


async def _greet(session: ClientSession) -> None:
    """The handshake comes first: every older server knows it, and some die of a method that they do not."""
    try:
        await session.initialize()
    except ConnectionClosedError:
        raise
    except MCPError as refusal:
        try:
            await session.discover()
        except MCPError:
            raise refusal from None


def _answer(request: types.JSONRPCRequest) -> SessionMessage:
    if request.method == "ping":
        return SessionMessage(types.JSONRPCResponse(jsonrpc="2.0", id=request.id, result={}))
    error = types.ErrorData(code=types.METHOD_NOT_FOUND, message="Planter offers no sampling, roots or elicitation.")
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=request.id, error=error))


def _hold_listing(size: int) -> None:
    if size > MAX_LISTING_BYTES:
        raise CallFailed(f"it sent more than {MAX_LISTING_BYTES} bytes before its list of tools ended.")


def _reason(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ValidationError):
        return "its reply does not follow the protocol"
    return str(error) or type(error).__name__


async def _first(*futures: asyncio.Future[Any]) -> None:
    """Wait for one of them. Cancelling the wait cancels none."""
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
