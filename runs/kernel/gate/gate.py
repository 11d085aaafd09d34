"""One agent's view of its run: the limits that bind it, and what a breach of each does."""

from functools import partial

from runs.kernel.errors import CallFailed, Stop
from runs.kernel.gate.deadline import Deadline
from runs.kernel.gate.slots import Slots
from runs.kernel.gate.state import Clock, RunState
from runs.kernel.limits.catalog import CATALOG, WORD_BYTES
from runs.kernel.limits.meters import Meters
from runs.kernel.terms.resolve import RUN_CLOCKS
from runs.kernel.terms.terms import AgentSpec
from runs.kernel.text import Json


class Gate:
    def __init__(self, run: RunState, agent_id: str, meters: Meters, outer_slots: Slots | None = None) -> None:
        self.run, self.agent_id, self.meters = run, agent_id, meters
        self.account = run.account(agent_id, meters)
        self.bundle = run.terms.root.bundle.name  # Whose manifest holds this agent's own limits.
        self.approve = run.terms.approved_tools  # Those whose calls wait for a person.
        self.succeeded: set[str] = set()  # Tools that have worked for this agent, or for its programs.
        self.slot = Slots(run, meters, outer_slots)

    def for_agent(self, agent_id: str, agent: AgentSpec) -> Gate:
        gate = Gate(self.run, agent_id, Meters(agent.own_limits, self.meters), self.slot)
        gate.bundle = agent.bundle.name
        gate.approve = self.approve | frozenset(agent.manifest.runtime.approve)
        return gate

    def record(self, kind: str, payload: Json, *, entry: int | None = None, writes: bool = False) -> None:
        overfilled = self.run.trace.record(self.agent_id, kind, payload, entry=entry, writes=writes)
        if overfilled and self.run.halted_by is None:
            self.breach(overfilled, self.run.meters)

    def record_once(self, kind: str, payload: Json) -> None:
        """A run that has waited starts again from the top, but its agents do not begin or end twice."""
        if (key := f"{kind} {self.agent_id}") not in self.run.told:
            self.run.told.add(key)
            self.record(kind, payload)

    async def commit(self, attempt: int | None = None) -> None:
        """Return once all that was recorded is on disk, with the run still going."""
        try:
            await self.run.recorder.commit(attempt)
        except Stop as stop:
            self.end_run(stop)
        self.ensure_running()

    def diverged(self, how: str) -> Stop:
        """End the run, since work that was run again did not ask for what the transcript holds."""
        message = f"The program did not repeat what it had done before: {how}. Nothing more was run."
        hint = "Its calls must follow from its input and their results alone, not from the time or chance. Run it anew."
        self.end_run(stop := Stop("error", "run/diverged", message, hint))
        return self.run.halted_by or stop

    def ensure_running(self) -> None:
        if self.run.halted_by:
            raise self.run.halted_by

    def end_run(self, stop: Stop) -> None:
        """Halt the run for a cause outside it, such as a spent tenant budget or a full disk."""
        if self.run.halted_by is None:
            self.run.halt(stop)
            if stop.limit:
                breach = {"limit": stop.limit, "value": stop.value, "message": stop.message, "fatal": True}
                self.record("limit_exceeded", breach)

    def limit(self, name: str) -> int:
        """The value of a limit that is always on."""
        return self.meters.value(name) or 0

    @property
    def clocks(self) -> dict[str, Clock]:
        """Those that bind this agent, by the setting behind each."""
        wall = self.account.wall
        return self.run.clocks | {"wall_seconds": wall} if wall else self.run.clocks

    def seconds_left(self, deadline: Deadline) -> float:
        """Until this deadline or any other, whichever comes first."""
        return min([deadline.seconds_left, *(clock.left for clock in self.clocks.values())])

    def check(self, name: str, amount: int, *, fatal: bool = True) -> None:
        if scope := self.meters.exceeded_by(name, amount):
            raise self.breach(name, scope, fatal=fatal)

    def hold(self, size: int, *, fatal: bool) -> None:
        self.check("provider_heap_words", -(-size // WORD_BYTES), fatal=fatal)

    def count(self, name: str, key: str = "") -> None:
        if scope := self.meters.overdrawn_by(name, 1, key):
            raise self.breach(name, scope)
        self.meters.add(name, 1, key)

    def admit(self, side: str, capability: str) -> None:
        """Count one call by the `workflow` or the `mission` side."""
        self.ensure_running()
        self.count(f"{side}_capability_calls")
        self.count(f"{side}_capability_calls_per_name", capability)
        self.run.calls[capability] += 1

    def breach(
        self, name: str, scope: Meters | None = None, *, fatal: bool = True, message: str | None = None
    ) -> Stop | CallFailed:
        """Record a breach, and return what to raise. A fatal one halts the run here, unless it is one agent's own."""
        scope = scope or self.meters.tightest(name)
        value = scope.limits[name]
        message = message or f"{name} limit {value} was exceeded; {self.run.terms.cure_for(name)}"
        stop = Stop("limit", "run/limit_exceeded", message, limit=name, value=value)
        self._say_whose(stop, name, scope)
        if fatal and self.run.halted_by:
            return self.run.halted_by
        if fatal and (scope is self.run.meters or self.agent_id == self.run.terms.root.bundle.name):
            self.run.halt(stop)
        self.record("limit_exceeded", {"limit": name, "value": value, "message": message, "fatal": fatal})
        return stop if fatal else CallFailed(message, name)

    def _say_whose(self, stop: Stop, name: str, scope: Meters) -> None:
        """Which setting cures the breach."""
        terms = self.run.terms
        if scope is not self.run.meters:
            stop.agent, stop.bundle, stop.key = self.agent_id, self.bundle, f"limits.{name}"
        elif CATALOG[name].scope != "host_only" and name not in terms.caps:
            by_default = name in RUN_CLOCKS and terms.effective[name].source == "default"
            stop.bundle = terms.root.bundle.name
            stop.key = "budget.wall_seconds" if by_default else f"limits.{name}"  # The first lifts both clocks.

    def clock(self, name: str, *, fatal: bool = True) -> Deadline:
        return Deadline(self.meters, name, partial(self.breach, fatal=fatal))
