"""The guardrail of a bundle that has an output schema: an answer that does not fit is sent back with its fault."""

from itertools import islice
from typing import Any

from runs.kernel.agents.sightings import Sightings, can_tell_what_is_seen
from runs.kernel.documents.output_schema import instruction_for, value_in
from runs.kernel.documents.parsing import Fault
from runs.kernel.gate.gate import Gate
from runs.kernel.messages import Reply
from runs.kernel.record.conversation import Conversation
from runs.kernel.record.transcript import Branch, Entry
from runs.kernel.terms.terms import AgentSpec
from runs.kernel.text import Json

MOST_FAULTS = 10  # That one note names.


class StructuredAnswer:
    def __init__(self, gate: Gate, branch: Branch, conversation: Conversation, spec: AgentSpec, schema: Json) -> None:
        self._gate, self._branch, self._conversation, self._schema = gate, branch, conversation, schema
        self.value: Any = None
        tools = spec.manifest.runtime.offered
        is_plain_to_see = can_tell_what_is_seen(tools) and gate.run.terms.remote_tools.isdisjoint(tools)
        self._sightings = Sightings() if is_plain_to_see and gate.run.terms.has_workspace else None

    @property
    def instruction(self) -> str:
        return f"Your final answer is read by a program. {instruction_for(self._schema)}"

    def apply(self, entry: Entry) -> None:
        """The listener of the agent's branch."""
        self._conversation.apply(entry)
        if self._sightings:
            self._sightings.apply(entry)

    def accepts(self, reply: Reply) -> bool:
        """If not, the model is told why. An answer that the transcript shows was sent back is not counted again."""
        self._branch.peek()
        if self._conversation.said[-1].message.role == "user":
            return False
        fault = self._fault_in(reply)
        if fault:
            self._send_back(reply.text, fault)
        return not fault

    def _fault_in(self, reply: Reply) -> str:
        try:
            self.value = value_in(reply.text, self._schema)
        except Fault as fault:
            return "it was cut off at your output cap, so make it shorter" if reply.cut else str(fault)
        unseen = self._sightings.faults_in(self.value) if self._sightings else ()
        return ". ".join(map(str, islice(unseen, MOST_FAULTS)))

    def _send_back(self, answer: str, fault: str) -> None:
        self._gate.record("guardrail", {"action": "sent_back", "fault": fault, "withheld_answer": answer})
        wrap_up = self._conversation.wrap_up  # It still stands: the corrected answer is as partial as this one.
        note = f"Your answer was not accepted: {fault}. Give the whole answer again, as JSON that fits the schema."
        self._branch.add("note", note, ran_out=wrap_up.data["ran_out"] if wrap_up else None)
        self._gate.count("protocol_errors")
