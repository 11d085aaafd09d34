"""Daphne, with what it lacks: a runner that starts and stops with it, backpressure, and a cap on request bodies."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from daphne.http_protocol import HTTPFactory, WebRequest
from daphne.server import Server, reactor
from django.conf import settings
from twisted.internet.defer import Deferred

from console.server.connection import Connection
from console.server.process import STOP_SECONDS, exit_within, start_runner, stop_runner
from runs.comparing.driver import Drivers
from runs.kernel.providers.pools import current_pool
from runs.kernel.text import Json

WARM_UP_AFTER_SECONDS = 0.25
STALL_SECONDS = 60


class CappedRequest(WebRequest):  # type: ignore[misc]
    """Twisted keeps a whole body before the application sees any. This keeps just enough to be refused."""

    _received = 0

    def __init__(self, *args: Any) -> None:
        super().__init__(*args, parsePOSTFormSubmission=False)  # Django does that, and Twisted's copy goes nowhere.

    def handleContentChunk(self, data: bytes) -> None:
        room = settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1 - self._received
        self._received += len(data)
        if room > 0:
            super().handleContentChunk(data[:room])


class Factory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, addr: object) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = CappedRequest
        return protocol

    def log(self, request: object) -> None:
        """Twisted would format an access log line that goes nowhere."""


class Valve(asyncio.Event):
    """Twisted shuts it while a client is not reading what it has been sent."""

    def __init__(self) -> None:
        super().__init__()
        self.set()

    pauseProducing = asyncio.Event.clear
    resumeProducing = stopProducing = asyncio.Event.set


class PlanterServer(Server):  # type: ignore[misc]
    def __init__(self, application: Any, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        super().__init__(
            application, ["adopted"], ready_callable=self._start, request_buffer_size=2**20, server_name=""
        )
        self.endpoints: list[str] = []
        self._listener, self._on_ready = listener, on_ready
        self._valves: WeakKeyDictionary[Any, Valve] = WeakKeyDictionary()

    def _start(self) -> None:
        runner = asyncio.get_event_loop().run_until_complete(start_runner())
        runner.serves = not settings.PLNT.cluster
        self._port = reactor.adoptStreamPort(self._listener.fileno(), self._listener.family, Factory(self))
        self._port.transport = Connection
        self._listener.close()
        self._on_ready()
        reactor.callLater(0, Drivers.start, runner)
        reactor.callLater(WARM_UP_AFTER_SECONDS, lambda: runner.spawn(current_pool()))  # Or the first run loads it.

    def kill_all_applications(self) -> Any:
        """Daphne's step before shutdown. Runs end first, so that whoever is watching is told."""
        return Deferred.fromFuture(asyncio.ensure_future(self._shut_down()))

    async def _shut_down(self) -> None:
        exit_within(STOP_SECONDS)
        await stop_runner("Planter was shut down while it ran.")
        await asyncio.sleep(0.1)
        for details in self.connections.values():
            if application := details.get("application_instance"):
                application.cancel()

    async def handle_reply(self, protocol: Any, message: Json) -> None:
        is_piece = message.get("more_body", False)
        if is_piece or message["type"] == "websocket.send":
            valve = self._valves.get(protocol) or self._fit_valve(protocol)
            if not valve.is_set():
                await _wait_for_reader(protocol, valve)
        elif message["type"] == "http.response.body" and self._valves.pop(protocol, None) and protocol.channel:
            protocol.unregisterProducer()
        if is_piece and protocol.startedWriting and protocol.channel and not protocol.finished:
            protocol.write(message.get("body", b""))  # Daphne's checks on the way cost more than the write.
        else:
            await super().handle_reply(protocol, message)

    def _fit_valve(self, protocol: Any) -> Valve:
        valve = self._valves[protocol] = Valve()
        if "disconnected" not in self.connections.get(protocol, {"disconnected": True}):
            if not isinstance(protocol, WebRequest):
                protocol.transport.unregisterProducer()  # The HTTP channel, from before the upgrade.
            protocol.registerProducer(valve, True)
        return valve


async def _wait_for_reader(protocol: Any, valve: Valve) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(valve.wait(), STALL_SECONDS)
    if not valve.is_set() and protocol.transport:
        protocol.transport.abortConnection()  # It can come back with its cursor.
        valve.set()
