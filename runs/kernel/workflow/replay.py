"""A workflow that runs again on its transcript.

Its finished calls are handed back in the order in which they first ended, so that it takes the same path. New calls
wait until it has asked for all of those. If it never does, it has gone another way, and the run ends.
"""

import asyncio

from runs.kernel.gate.gate import Gate
from runs.kernel.record.transcript import Branch


class Replay:
    def __init__(self, gate: Gate, branch: Branch) -> None:
        self._gate, self._transcript = gate, branch.transcript
        self._unasked = {path for path in self._transcript.ends if path.rpartition("/")[0] == branch.path}
        self._caught_up = asyncio.Event()
        if not self._unasked:
            self._caught_up.set()

    @property
    def is_over(self) -> bool:
        return self._caught_up.is_set()

    def asked_for(self, call: Branch) -> None:
        self._unasked.discard(call.path)
        if not self._unasked:
            self._caught_up.set()

    async def until_it_is_over(self) -> None:
        await self._caught_up.wait()

    def finish(self) -> None:
        """The workflow has gone as far as it can on what was recorded."""
        if self.is_over:
            return
        if not self._transcript.is_retrying:
            name = min(self._unasked).rpartition("/")[2].partition(":")[0]
            raise self._gate.diverged(f"it did not ask for a call of {name} that it had made")
        self._caught_up.set()
