"""Whether a failed attempt at a model call is made again, and after how long."""

import random

from runs.kernel.providers.base import ModelError

MAX_RETRIES = 2
MAX_ADJUSTMENTS = 4
BACKOFF_SECONDS = 0.25


class Retries:
    """Of one call."""

    def __init__(self) -> None:
        self._retries = self._adjustments = 0

    def pause_after(self, error: ModelError, seconds_left: float) -> float | None:
        """None to give up. A wait that a clock would cut short would hide the server's error behind that limit."""
        if error.adjusted and self._adjustments < MAX_ADJUSTMENTS:
            self._adjustments += 1
            return 0
        if not error.passing or self._retries >= MAX_RETRIES:
            return None
        backoff = BACKOFF_SECONDS * 3**self._retries * random.uniform(0.75, 1.25)
        self._retries += 1
        pause = backoff if error.retry_after is None else error.retry_after
        return pause if pause < seconds_left else None
