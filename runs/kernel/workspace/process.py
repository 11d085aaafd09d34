"""A program that runs under watch and leaves nothing behind."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

Watch = Callable[[], Coroutine[Any, Any, None]]  # Runs beside the program, and raises to end it.
_DYING_SECONDS = 2


async def supervise(
    argv: Sequence[str],
    environment: Mapping[str, str],
    take: Callable[[bytes], None],
    watches: Iterable[Watch],
    pass_fds: Sequence[int] = (),
) -> int:
    """The exit code. `take` gets both output streams as they arrive. However this ends, the process group dies."""
    # Not asyncio's subprocess: cancelled while it starts, that kills the first process alone.
    process = subprocess.Popen(
        argv,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        pass_fds=pass_fds,
    )
    assert process.stdout
    pipe = process.stdout.fileno()
    with process:
        watching = [asyncio.create_task(watch()) for watch in watches]
        try:
            await _read_to_end(pipe, take, watching)
        finally:
            for task in watching:
                task.cancel()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # Not yet reaped, so the id is still its own.
            with suppress(TimeoutError):
                async with asyncio.timeout(_DYING_SECONDS):
                    await _read_to_end(pipe, lambda _: None, [])
    return process.returncode


async def _read_to_end(pipe: int, take: Callable[[bytes], None], watching: list[asyncio.Task[None]]) -> None:
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[None] = loop.create_future()

    def read() -> None:
        try:
            if chunk := os.read(pipe, 65_536):
                take(chunk)
                return
            ended.set_result(None)
        except Exception as error:
            ended.set_exception(error)
        loop.remove_reader(pipe)

    loop.add_reader(pipe, read)
    try:
        done, _ = await asyncio.wait([ended, *watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        loop.remove_reader(pipe)
    for error in [each.exception() for each in done]:
        if error:
            raise error
