import itertools

import pytest

from runs.kernel.gate.retries import Retries
from runs.kernel.providers.base import ModelError


def pauses(seconds_left=3600, **traits):
    """Until it gives up, if the same error keeps coming."""
    retries, error, taken = Retries(), ModelError("model/any", "", "", passing=True, **traits), []
    while (pause := retries.pause_after(error, seconds_left - sum(taken))) is not None:
        taken.append(pause)
    return taken


@pytest.mark.parametrize("asked", [None, 0, 1])
def test_a_busy_server_gets_growing_pauses_for_a_minute(asked):
    taken = pauses(busy=True, retry_after=asked)
    assert sum(taken) == pytest.approx(60, abs=1)
    assert min(taken) >= (asked or 0)
    assert all(first < second for first, second in itertools.pairwise(taken[1:5]))
    assert len(taken) < 15


def test_a_longer_wait_is_kept_for_as_long_as_the_server_asks_and_time_is_left():
    assert pauses(200, busy=True, retry_after=90) == [90, 90]


def test_a_pause_leaves_time_for_the_next_attempt():
    assert pauses(5.2, busy=True, retry_after=5) == []


def test_a_fault_that_may_be_billed_is_retried_twice():
    assert len(pauses()) == 2
