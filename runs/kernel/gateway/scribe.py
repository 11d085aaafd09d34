"""Puts what is new in each request, and the calls in each reply, into the run's transcript and events."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from runs.kernel.errors import Stop
from runs.kernel.gate.gate import Gate
from runs.kernel.gateway.asked import Asked
from runs.kernel.gateway.marks import Mark, OpenCall, gist_of
from runs.kernel.messages import Message, Reply
from runs.kernel.record.transcript import ROOT, Branch, fingerprint
from runs.kernel.text import cut
from runs.kernel.toolbox import arguments_of

WENT_BACK = "[The client went on from an earlier reply.]"
LOOP_REPEATS = 3
_NOT_SENT = "[The client sent no result.]"


@dataclass
class Standing:
    """What the run must know at its next call, besides its `Pause`."""

    is_named: bool = False
    answer: str | None = None  # The text of its latest reply.
    entries: int = 0
    positions: dict[str, int] = field(default_factory=dict)
    unanswered: dict[str, str] = field(default_factory=dict)  # The branch of each request that failed, by its gist.
    repeats: dict[str, dict[str, int]] = field(default_factory=dict)  # By branch, and by call and result.


class Scribe:
    def __init__(self, gate: Gate, standing: Standing) -> None:
        self._gate, self._standing = gate, standing
        self._transcript = gate.run.transcript
        self._transcript.count, self._transcript.positions = standing.entries, standing.positions

    def take_request(self, asked: Asked, mark: Mark | None) -> Branch:
        """The branch of the request's conversation. Raises `Stop` at a loop."""
        unanswered = self._standing.unanswered
        if unanswered and (path := unanswered.pop(gist_of(asked.messages), None)) is not None:
            return Branch(self._transcript, path)
        spec = self._gate.run.spec
        if mark is None or mark.session_id != spec.session_id:
            return self._begin(asked)
        branch = Branch(self._transcript, mark.branch if mark.run_id == spec.run_id else ROOT)
        added = asked.added
        is_latest = (branch.path, branch.position) == (mark.branch, mark.position)
        if is_latest:
            self._take_results(branch, asked, mark)
            known = {call.id for call in mark.calls}
            added = [message for message in added if message.call_id not in known]
        else:
            branch.add("note", WENT_BACK)
        if mark.prompt != prompt_of(asked):
            _add_prompt(branch, asked)
        _add_messages(branch, added, follows_an_answer=is_latest and not mark.calls)
        if asked.opens_a_turn:
            self._standing.repeats.pop(branch.path, None)
        return branch

    def take_failure(self, branch: Branch, asked: Asked) -> None:
        """So that the client's next try is not written down again."""
        self._standing.unanswered[gist_of(asked.messages)] = branch.path

    def take_calls(self, reply: Reply) -> list[OpenCall]:
        calls = []
        for call in reply.calls:
            tool, args, number = cut(call.name, 100), arguments_of(call), self._gate.run.next_call()
            self._gate.record("tool_call", {"call": number, "tool": tool, "args": args})
            exact = json.dumps(args, sort_keys=True) if isinstance(args, dict) else call.arguments
            calls.append(OpenCall(call.id, number, tool, fingerprint([tool, exact])))
        return calls

    def _begin(self, asked: Asked) -> Branch:
        """A named run holds any number of conversations."""
        positions = self._transcript.positions
        branch = Branch(self._transcript, f"/conversation:{len(positions) + 1}" if positions else ROOT)
        _add_prompt(branch, asked)
        _add_messages(branch, asked.messages, follows_an_answer=True)
        return branch

    def _take_results(self, branch: Branch, asked: Asked, mark: Mark) -> None:
        results = [message for message in asked.added if message.role == "tool"]
        loop = None
        for call in mark.calls:
            result = next((message for message in results if message.call_id == call.id), None)
            if result:
                results.remove(result)
            text = self._gate.run.terms.keyring.mask(result.text) if result else _NOT_SENT
            is_ok = result is not None and call.id not in asked.failed_calls
            entry = branch.add("result", text, asked=call.asked, tool=call.tool, ok=is_ok)
            if mark.run_id == entry.run_id:
                payload = {"call": call.number, "tool": call.tool, "ok": is_ok, "output": entry.text}
                self._gate.record("tool_result", payload, entry=entry.number)
                if self._count(branch, call, text) >= LOOP_REPEATS:
                    loop = call
        if loop:
            message = f"The agent called {loop.tool} a third time with the same arguments, and got the same result."
            raise Stop("killed", "guardrail/loop", message, reason="loop")

    def _count(self, branch: Branch, call: OpenCall, result: str) -> int:
        repeats = self._standing.repeats.setdefault(branch.path, {})
        key = fingerprint([call.asked, result])
        repeats[key] = repeats.get(key, 0) + 1
        return repeats[key]


def prompt_of(asked: Asked) -> str:
    return fingerprint([asked.system, _tools_of(asked)])


def _tools_of(asked: Asked) -> list[object]:
    return [[tool.name, tool.description, tool.parameters] for tool in asked.tools]


def _add_prompt(branch: Branch, asked: Asked) -> None:
    if asked.system or asked.tools:
        branch.add("prompt", "\n\n".join(asked.system), listing=None, tools=_tools_of(asked))


def _add_messages(branch: Branch, messages: Sequence[Message], *, follows_an_answer: bool) -> None:
    if follows_an_answer and len(messages) == 1 and messages[0].role == "user":
        branch.add("user", messages[0].text)
    elif messages:
        branch.add("request", messages=[{"role": each.role, "text": _with_calls(each)} for each in messages])


def _with_calls(message: Message) -> str:
    return "\n".join(filter(None, [message.text, *(f"{call.name}({call.arguments})" for call in message.calls)]))
