"""A run on a server, through its API, under a tenant's key and budget."""

import json
import os
import re
import signal
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote, urlsplit

import httpx

from console.api.schemas import RunInfo
from console.management.progress import Progress
from console.management.running.options import Options, invalid
from runs.kernel.errors import Refusal
from runs.kernel.record.events import Event
from runs.kernel.text import Json, encode
from runs.kernel.tools import BUILT_IN

PATIENCE_SECONDS = 60  # For a server that has gone away in the middle of a run.
_PASSING = (429, 502, 503, 504)


class Unreachable(Refusal):
    def __init__(self, address: str, cause: str) -> None:
        super().__init__("server/unreachable", f"The server at {address} cannot be reached: {cause}")


class Remote:
    folder = ""

    def __init__(self, options: Options) -> None:
        self._options, self._address = options, _address_in(options.server or "")
        key = os.environ.get("PLNT_API_KEY", "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise invalid("--server needs the tenant's API key in the environment variable PLNT_API_KEY.")
        self._client = httpx.Client(
            base_url=f"{self._address}/v1/tenants/{quote(options.tenant or '', safe='')}",
            headers={"authorization": f"Bearer {key}"},
            timeout=httpx.Timeout(60, connect=10),  # A stream that has no news still sends a line every 15 s.
        )
        self._session = self._run_id = ""
        self._last_seq = 0
        self._has_written = self._is_stopping = False

    def run(self, progress: Progress) -> RunInfo:
        first_message = None if self._options.continues else self._first_message()
        with self._killed_by_signals():
            if first_message:
                self._start(first_message)
            else:
                self._continue()
            if self._is_stopping:  # The signal came before the run had an id.
                self._kill()
            progress.say(f"It runs at {self._address}/runs/{self._run_id}/")
            return self._follow(progress)

    def patch(self) -> bytes:
        try:
            return self._ask("GET", f"{self._session}/patch").content
        except Refusal as refusal:
            if refusal.code == "workspace/no_copy":
                return b""
            raise

    def where_the_patch_is(self) -> str | None:
        if not self._has_written:
            return None
        return f"Download the patch from {self._address}/runs/{self._run_id}/, or next time add --patch FILE."

    def command_to_apply(self, patch: Path) -> list[str]:
        return ["git", "apply", str(patch)]

    def _first_message(self) -> Json:
        named = {name: getattr(self._options, name) for name in ("bundle", "workspace", "base", "ref", "model")}
        return named | {"approve": self._options.approve, "text": self._options.message()}

    def _start(self, message: Json) -> None:
        accepted = self._ask_to_run("/runs", message)
        self._run_id, self._session = accepted["run_id"], f"/sessions/{accepted['session_id']}"

    def _continue(self) -> None:
        earlier = f"/runs/{quote(self._options.continues or '', safe='')}"
        session_id = self._ask_for_json("GET", earlier)["session_id"]
        self._run_id = self._ask_to_run(f"{earlier}/continue", {})["run_id"]
        self._session = f"/sessions/{session_id}"

    def _ask_to_run(self, path: str, body: Json) -> Any:
        return self._ask_for_json("POST", path, json=body | {"limits": self._options.caps}, headers=_start_headers())

    def _follow(self, progress: Progress) -> RunInfo:
        """A broken stream is taken up after its last event, so that a restart of the server or a proxy loses none."""
        failing_since = None
        while True:
            seq = self._last_seq
            try:
                self._show_events(progress)
                if (run := self._ask_for_json("GET", f"/runs/{self._run_id}"))["status"] == "stopped":
                    return cast(RunInfo, run)
                failing_since = None
            except Unreachable as error:
                if failing_since is None or seq != self._last_seq:
                    failing_since = time.monotonic()
                if self._is_stopping or time.monotonic() - failing_since > PATIENCE_SECONDS:
                    raise Refusal(error.code, f"{error.message} The run {self._run_id} may still be going.") from None
            time.sleep(0.5)

    def _show_events(self, progress: Progress) -> None:
        query = {"after": self._last_seq, "until_idle": 1}
        with self._exchange("GET", f"{self._session}/stream", params=query) as response:
            for line in response.iter_lines():
                if line.startswith("data: ") and "seq" in (event := json.loads(line.removeprefix("data: "))):
                    self._last_seq = event["seq"]
                    self._take(event, progress)
                    if event["kind"] == "run_stopped" and event["run_id"] == self._run_id:
                        return

    def _take(self, event: Json, progress: Progress) -> None:
        payload = event["payload"]
        if event["kind"] == "tool_result" and (tool := BUILT_IN.get(payload.get("tool"))):
            self._has_written |= tool.effect == "write"
        if event["run_id"] != self._run_id:
            return
        as_stored = encode(payload).decode()
        progress.show(Event(event["seq"], event["ts"], event["run_id"], event["agent_id"], event["kind"], as_stored))
        if event["kind"] == "approval_requested":
            progress.say(f"It waits for a person. Decide at {self._address}/runs/{self._run_id}/")

    @contextmanager
    def _killed_by_signals(self) -> Iterator[None]:
        """A cancelled CI job must not leave its run spending. A second signal leaves at once."""

        def stop(*_: object) -> None:
            if self._is_stopping:
                raise KeyboardInterrupt
            self._is_stopping = True
            self._kill()

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _kill(self) -> None:
        """With a client of its own, since a signal may have come while the other held its lock."""
        if self._session:
            url = self._client.base_url.join(f"{self._session.removeprefix('/')}/kill")
            try:
                httpx.post(url, headers=self._client.headers, timeout=10).raise_for_status()
            except httpx.HTTPError:
                raise Refusal("server/unreachable", f"The run {self._run_id} could not be killed.") from None

    def _ask_for_json(self, method: str, path: str, **more: Any) -> Any:
        try:
            return self._ask(method, path, **more).json()
        except ValueError:
            raise invalid(f"--server: {self._address} does not answer as Planter does.") from None

    def _ask(self, method: str, path: str, **more: Any) -> httpx.Response:
        with self._exchange(method, path, **more) as response:
            response.read()
            return response

    @contextmanager
    def _exchange(self, method: str, path: str, **more: Any) -> Iterator[httpx.Response]:
        try:
            with self._client.stream(method, path, **more) as response:
                if not response.is_success:
                    raise self._refusal_in(response)
                yield response
        except httpx.HTTPError as error:
            raise Unreachable(self._address, f"{str(error) or type(error).__name__}.") from None

    def _refusal_in(self, response: httpx.Response) -> Refusal:
        response.read()
        code = "server/unexpected"
        message = f"{self._address} answered {response.status_code}, and not as Planter does."
        if response.is_redirect:
            message = f"{self._address} redirects to {response.headers.get('location')}. Give that address."
        with suppress(ValueError, KeyError, TypeError):
            error = response.json()["error"]
            code, message = str(error["code"]), str(error["message"])
        if response.status_code in _PASSING and self._session:
            return Unreachable(self._address, message)
        return Refusal(code, message)


def _address_in(server: str) -> str:
    address = server.strip().rstrip("/").removesuffix("/v1")
    with suppress(ValueError, httpx.InvalidURL):
        parts = urlsplit(address)
        if parts.scheme in ("http", "https") and httpx.URL(address).host and not (parts.query or "@" in parts.netloc):
            return address
    raise invalid("--server: give an address such as https://planter.example.com, with no login in it.")


def _start_headers() -> dict[str, str]:
    headers = {"idempotency-key": uuid.uuid4().hex}  # For a proxy that sends a request twice.
    traceparent = os.environ.get("TRACEPARENT", "")
    return headers | {"traceparent": traceparent} if re.fullmatch(r"[\w-]+", traceparent, re.ASCII) else headers
