"""Whether a failed attempt at a model call is made again, and after how long."""

import random

from runs.kernel.providers.base import ModelError

MAX_RETRIES = 2
MAX_ADJUSTMENTS = 6
BACKOFF_SECONDS = 0.25
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 10
PATIENCE_SECONDS = 60
LEAST_ATTEMPT_SECONDS = 1  # Must be left after a pause. With less, a clock would end the attempt and take the blame.


class Retries:
    """Of one call."""

    def __init__(self) -> None:
        self._retries = 0
        self._adjustments = 0
        self._next_wait = FIRST_WAIT_SECONDS
        self._waited = 0.0

    def pause_after(self, error: ModelError, seconds_left: float) -> float | None:
        """None to give up. A wait that a clock would cut short would hide the server's error behind that limit."""
        if error.adjusted and self._adjustments < MAX_ADJUSTMENTS:
            self._adjustments += 1
            return 0
        if not error.passing:
            return None
        pause = self._wait_for_room(error) if error.busy else self._pause_after_fault(error)
        return pause if pause is not None and pause + LEAST_ATTEMPT_SECONDS < seconds_left else None

    def _pause_after_fault(self, error: ModelError) -> float | None:
        """Each such attempt may be billed, so there are few."""
        if self._retries >= MAX_RETRIES:
            return None
        backoff = _jittered(BACKOFF_SECONDS * 3**self._retries)
        self._retries += 1
        return backoff if error.retry_after is None else error.retry_after

    def _wait_for_room(self, error: ModelError) -> float | None:
        """The pause grows even if the server keeps asking for a short one."""
        pause = min(_jittered(self._next_wait), PATIENCE_SECONDS - self._waited)
        if error.retry_after is not None and error.retry_after > self._next_wait:
            pause = error.retry_after
        elif pause <= 0:
            return None
        pause = max(pause, error.retry_after or 0)
        self._next_wait = min(2 * self._next_wait, LONGEST_WAIT_SECONDS)
        self._waited += pause
        return pause


def _jittered(seconds: float) -> float:
    """So that calls that failed together do not come back together."""
    return seconds * random.uniform(0.75, 1.25)
