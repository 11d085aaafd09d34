"""Waiting for something that another task, thread or process will do."""

import asyncio
import time


def wait_for(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up, f"gave up after {seconds} s"
        time.sleep(0.02)
    return found


async def eventually(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not (found := condition()):
            await asyncio.sleep(0.01)
    return found
