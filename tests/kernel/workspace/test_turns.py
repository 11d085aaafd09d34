import asyncio
import time
from collections import Counter

import pytest

from runs.kernel.workspace.jobs import in_turns


def work(steps, taken, name):
    for _ in range(steps):
        time.sleep(0.002)
        taken[name] += 1
        yield
    return name


async def test_one_tenant_s_many_jobs_get_no_more_turns_than_another_s_one():
    taken = Counter()
    crowd = [asyncio.create_task(in_turns(work(10**6, taken, "crowd"), "crowd", is_bulky=True)) for _ in range(200)]
    try:
        assert await in_turns(work(100, taken, "lone"), "lone") == "lone"
        assert taken["crowd"] < 500  # In one queue it would be 20,000.
        assert await in_turns(work(1, taken, "short"), "crowd") == "short"  # Nor does its own short job wait for them.
    finally:
        for task in crowd:
            task.cancel()


async def test_a_job_s_error_reaches_its_caller():
    with pytest.raises(ZeroDivisionError):
        await in_turns((None for number in (1, 0) if 1 / number), "acme")
