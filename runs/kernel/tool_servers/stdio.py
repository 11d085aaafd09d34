"""A server as a subprocess. The SDK's own transport reads lines of any length, and its server can outlive Planter."""

import asyncio
import contextlib
import io
import json
import os
import re
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from mcp.shared.message import SessionMessage
from mcp.types import PARSE_ERROR, ErrorData, JSONRPCError, JSONRPCRequest, JSONRPCResponse, jsonrpc_message_adapter

from runs.kernel.tool_servers.launch import Program
from runs.kernel.tool_servers.link import EXCHANGE, Broken, Exchange, Incoming, Scale
from runs.kernel.tools.terminal import without_terminal_codes

KEEPER = str(Path(__file__).with_name("keeper.py"))
CHUNK_BYTES = 65_536
TAIL_BYTES = 16_384
SHOWN_TAIL = 1000
IDLE_LINE_BYTES = 1_000_000  # The longest line that is read while no call waits.
# Output that answers nothing is dropped, but reading it takes time. This much with no new call ends the server.
MAX_WASTE_BYTES = 64_000_000
LEAST_LINE_WASTE = 1000
REAP_SECONDS = 2
ID_BYTES = 80  # The end of a line that can hold its id.
# A reply's id, where servers put it: before the result, or last.
_LEADING_ID = re.compile(rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d{1,9})\s*,(?!\s*"method")')
_TRAILING_ID = re.compile(rb'"id"\s*:\s*(\d{1,9})\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')


class StdioLink:
    def __init__(self, program: Program, scrub: Callable[[str], str], patience: float) -> None:
        """`patience` is the seconds between closing the server's input and sending it SIGTERM."""
        self._program, self._scrub, self._patience = program, scrub, patience
        self._waiting: dict[object, Exchange] = {}
        self._stderr = b""
        self._waste = 0
        self._keeper: asyncio.Task[Process] | None = None

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Incoming, Any]]:
        theirs, ours = os.pipe()
        self._lifeline = open(ours, "wb", buffering=0)  # noqa: SIM115 - `kill` closes it.
        # Never cancelled: asyncio would kill the keeper, and leave the server without one.
        self._keeper = asyncio.create_task(self._spawn(theirs))
        process = await asyncio.shield(self._keeper)
        yield self._messages(process), _Input(process, self._expect)
        assert process.stdin
        process.stdin.close()
        if not await self._ends_within(process, self._patience):
            with contextlib.suppress(BrokenPipeError):
                self._lifeline.write(b"!")
            await self._ends_within(process, None)

    def kill(self) -> None:
        if self._keeper:
            self._lifeline.close()

    async def release(self) -> None:
        if self._keeper:
            with contextlib.suppress(OSError):
                await self._ends_within(await asyncio.shield(self._keeper), REAP_SECONDS)

    async def _spawn(self, lifeline: int) -> Process:
        # The server's environment travels as one value, so that it does not act on the keeper.
        env = {"PROGRAM": json.dumps(asdict(self._program)), "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
        argv = [sys.executable, "-I", "-S", KEEPER, str(lifeline)]
        try:
            process = await asyncio.create_subprocess_exec(
                *argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, pass_fds=[lifeline], start_new_session=True
            )
        finally:
            os.close(lifeline)
        self._tailing = asyncio.create_task(self._tail(process))
        return process

    async def _tail(self, process: Process) -> None:
        assert process.stderr
        while chunk := await process.stderr.read(4 * CHUNK_BYTES):
            self._stderr = (self._stderr + chunk)[-TAIL_BYTES:]
            await asyncio.sleep(0.01)  # A flood then waits on its pipe, rather than taking the loop's time.

    async def _ends_within(self, process: Process, seconds: float | None) -> bool:
        assert process.stdout
        try:
            async with asyncio.timeout(seconds):
                while await process.stdout.read(CHUNK_BYTES):
                    await asyncio.sleep(0.001)
                await process.wait()
                await asyncio.shield(self._tailing)
        except TimeoutError:
            return False
        return True

    def _expect(self, request: JSONRPCRequest) -> None:
        self._waiting[request.id], self._waste = EXCHANGE.get(), 0

    async def _messages(self, process: Process) -> AsyncIterator[SessionMessage]:
        async for line in self._lines(process):
            message = _parse(line)
            if isinstance(message, JSONRPCResponse | JSONRPCError) and message.id in self._waiting:
                del self._waiting[message.id]
            else:
                self._discard(len(line) + LEAST_LINE_WASTE)
            if message:
                yield SessionMessage(message)
        exited = await self._ends_within(process, REAP_SECONDS)
        how = f"exited with status {process.returncode}" if exited else "closed its output"
        tail = self._scrub(without_terminal_codes(self._stderr.decode(errors="replace"))).strip()[-SHOWN_TAIL:]
        raise Broken(f"{how}. Its error output ends:\n{tail}" if tail else f"{how}, with no error output.")

    async def _lines(self, process: Process) -> AsyncIterator[bytearray]:
        """Whole lines. One that grows too large fails its call, and the rest of it is skipped."""
        assert process.stdout
        line, scale = bytearray(), Scale()
        suspects: dict[object, Exchange] | None = None  # While a line is skipped, the calls that it may answer.
        while chunk := await process.stdout.read(CHUNK_BYTES):
            for piece in io.BytesIO(chunk):
                line += piece
                if suspects is not None:
                    self._discard(len(piece) + LEAST_LINE_WASTE)
                elif not self._has_room(line, scale.add(piece)):
                    suspects = dict(self._waiting) if _reply_id(line) is None else {}
                    self._discard(len(line))
                if suspects is not None:
                    del line[:-ID_BYTES]
                if piece.endswith(b"\n"):
                    if suspects is None:
                        yield line
                    else:
                        _blame(suspects, _trailing_id(line), scale.weight)
                    line, scale, suspects = bytearray(), Scale(), None
                await asyncio.sleep(0)

    def _has_room(self, line: bytearray, weight: int) -> bool:
        """A line that does not yet say whose it is may be as large as any waiting call allows."""
        owner = self._waiting.get(_reply_id(line))
        waiting = [each for each in ([owner] if owner else self._waiting.values()) if not each.outcome.done()]
        if not waiting:
            return weight <= IDLE_LINE_BYTES
        if owner:
            return owner.fits(weight)
        if weight <= max(exchange.max_bytes for exchange in waiting):
            return True
        if len(self._waiting) == 1:
            waiting[0].fits(weight)  # It can be no other call's, so there is no need to wait for the line's end.
        return False

    def _discard(self, size: int) -> None:
        self._waste += size
        if self._waste > MAX_WASTE_BYTES:
            for exchange in self._waiting.values():
                exchange.fits(self._waste)
            raise Broken("flooded its output, and was ended.")


class _Input:
    """The SDK's stream to the server. It never waits, so a server that stops reading holds up no cancellation."""

    def __init__(self, process: Process, expect: Callable[[JSONRPCRequest], None]) -> None:
        assert process.stdin
        self._stdin, self._expect = process.stdin, expect

    async def send(self, item: SessionMessage) -> None:
        if isinstance(item.message, JSONRPCRequest):
            self._expect(item.message)
        elif self._stdin.transport.get_write_buffer_size() > IDLE_LINE_BYTES:
            return  # Calls are counted and capped by the gate; what a server can provoke is not.
        if not self._stdin.is_closing():
            self._stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass


def _reply_id(line: bytearray) -> int | None:
    found = _LEADING_ID.match(line[:100])
    return int(found[1]) if found else _trailing_id(line)


def _trailing_id(line: bytearray) -> int | None:
    found = _TRAILING_ID.search(line[-ID_BYTES:]) if line.endswith(b"\n") else None
    return int(found[1]) if found else None


def _blame(suspects: dict[object, Exchange], number: int | None, weight: int) -> None:
    """Fail the call that a skipped line answered or, if the line does not say, each one that it may have."""
    for request_id, exchange in suspects.items():
        if number in (request_id, None):
            exchange.fits(weight)


def _parse(line: bytearray) -> Any:
    """The message, or None for a line that is none: servers print banners and logs by mistake."""
    try:
        return jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
    except ValueError:
        if (number := _reply_id(line)) is None or b'"jsonrpc"' not in line:
            return None
        error = ErrorData(code=PARSE_ERROR, message="its reply is not valid JSON-RPC")
        return JSONRPCError(jsonrpc="2.0", id=number, error=error)
