"""What a run tells the outside: stored events, and drafts of text that are only streamed."""

from typing import NamedTuple

from runs.kernel.text import encode

ENVELOPE_BYTES = 256  # All of an encoded event but its payload. Ids are short and plain ASCII.
_OF_STEPS = frozenset({"model_call", "model_result", "tool_call", "tool_result", "evaluation"})
# These leave the last eighth of a trace free, unless they are a write's.
ROUTINE = _OF_STEPS | {"waiting_for_room", "context_trimmed"}
# The transcript takes these when the trace cannot.
OF_CALLS = _OF_STEPS | {"model_error", "approval_requested", "approval_decided"}


class Event(NamedTuple):
    seq: int  # 0 for one that is in the transcript alone.
    ts: float
    run_id: str
    agent_id: str
    kind: str
    payload: str  # JSON, encoded once and passed on as it is.

    def json(self) -> str:
        return _on_one_line(
            f'{{"seq":{self.seq or "null"},"ts":{self.ts},"run_id":"{self.run_id}","agent_id":"{self.agent_id}",'
            f'"kind":"{self.kind}","payload":{self.payload}}}'
        )


class Slim(NamedTuple):
    """A tool's result as it is stored: the transcript has its output, so the event need not."""

    payload: str
    entry: int


def with_output(slim_payload: str, output: str) -> str:
    return f'{slim_payload[:-1]},"output":{encode(output).decode()}}}'


class Draft(NamedTuple):
    """A piece of the reply that the attempt numbered `attempt` is writing."""

    run_id: str
    agent_id: str
    attempt: int
    text: str

    def json(self) -> str:
        envelope = {"run_id": self.run_id, "agent_id": self.agent_id, "kind": "text_delta"}
        return _on_one_line(encode(envelope | {"payload": {"text": self.text, "attempt": self.attempt}}).decode())


def _on_one_line(json: str) -> str:
    """JSON leaves these three as they are, but many readers of streams take them for the end of a line."""
    if json.isascii():
        return json
    return json.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
