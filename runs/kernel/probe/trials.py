"""Three or four small calls that show whether a model can do an agent's work."""

import asyncio
from dataclasses import dataclass, replace

from runs.kernel.documents.host import Credential, Model
from runs.kernel.documents.keyring import Keyring
from runs.kernel.documents.presets import Forcing
from runs.kernel.gate.prompt_bound import PromptBound
from runs.kernel.gate.retries import MAX_ADJUSTMENTS
from runs.kernel.limits.catalog import CATALOG, WORD_BYTES
from runs.kernel.messages import Message, Reply, Request, ToolSchema, Usage
from runs.kernel.probe.connection import reach
from runs.kernel.probe.report import CAP, CURRENT, FORCING, PRESENT, TOOLS, USAGE, Check, Report
from runs.kernel.providers.advice import warnings_about
from runs.kernel.providers.base import ModelError
from runs.kernel.providers.calls import as_object
from runs.kernel.providers.failures import tools_hint
from runs.kernel.providers.remote import RemoteProvider

SMALL_CAP = 16  # The least that every provider accepts.
_CAP_SLACK = 2  # Some servers count an end-of-text token or two.
_USUAL_CAP = CATALOG["llm_request_output_tokens"].default or 0
_MOST_HELD = (CATALOG["provider_heap_words"].default or 0) * WORD_BYTES
# The tool's schema is at least forty tokens, and the prompts with and without it are of about one length.
_TOOL_TOKENS = 20
_READ_FILE = ToolSchema(
    "read_file",
    "Read a text file in the workspace, and return its lines. Use it whenever you are asked what a file holds.",
    {
        "type": "object",
        "properties": {"path": {"type": "string", "description": "The path of the file, relative to the workspace."}},
        "required": ["path"],
    },
)
_ASK_FOR_A_CALL = "Use the read_file tool to read the file notes.txt, and do it now."
_ASK_FOR_WORDS = "Say hello, and nothing else."
_ASK_FOR_MUCH = "Write a story of five hundred words about a gardener and her plants."
_SPEND = "A call can then cost more than was reserved for it."


async def probe_model(
    alias: str, model: Model, keyring: Keyring, credential: Credential | None, timeout_ms: int
) -> Report:
    """For `models doctor`. Each request has `timeout_ms` to itself, since the first may have to load the model."""
    provider, checks = await reach(model, keyring, credential, timeout_ms, f"No answer came in {timeout_ms} ms.")
    if provider:
        checks[1:2] = await _Trials(provider, timeout_ms).run(listed=checks[1])
    checks = [replace(check, detail=keyring.scrub(check.detail)) for check in checks]
    report = Report(alias, model.model, checks).skip_the_rest(PRESENT, TOOLS, FORCING, CAP, USAGE)
    warnings = [Check(CURRENT, "warning", *advice) for advice in await asyncio.to_thread(warnings_about, model)]
    report.checks += [warning for warning in warnings if warning not in report.checks]
    return report


class _Overran(Exception):
    pass


@dataclass
class _Outcome:
    """One call, and its listener."""

    request: Request
    bound: int = 0
    reply: Reply | None = None
    error: ModelError | None = None
    overran: bool = False

    def text(self, piece: str) -> None:
        """Nobody watches a probe's drafts."""

    def hold(self, size: int) -> None:
        if size > _MOST_HELD:
            raise _Overran

    @property
    def usage(self) -> Usage | None:
        ending = self.reply or self.error
        return ending.usage if ending else None

    @property
    def called(self) -> bool:
        calls = self.reply.calls if self.reply else ()
        return any(call.name == _READ_FILE.name and as_object(call.arguments) is not None for call in calls)

    @property
    def cut(self) -> bool:
        return self.reply.cut if self.reply else bool(self.error and self.error.code == "model/output_cap")

    @property
    def fault(self) -> ModelError | None:
        """The error, unless it says only that the model had nothing to say."""
        return None if self.error and self.error.code in ("model/empty_reply", "model/output_cap") else self.error


class _Trials:
    def __init__(self, provider: RemoteProvider, timeout_ms: int) -> None:
        self._provider = provider
        self._target = provider.target
        self._timeout_ms = timeout_ms
        self._cap = min(_USUAL_CAP, self._target.model.params.max_tokens or _USUAL_CAP)
        self._outcomes: list[_Outcome] = []

    async def run(self, listed: Check) -> list[Check]:
        capped = await self._ask(_ASK_FOR_MUCH, SMALL_CAP)
        # So small a cap may be what the server objects to, as when thinking has a budget of its own.
        if capped.fault and capped.fault.code != "model/bad_request":
            return [Check(PRESENT, "failed", capped.fault.message, capped.fault.hint)]
        free = await self._ask(_ASK_FOR_A_CALL, self._cap, _READ_FILE)
        if capped.fault and free.fault:
            return [Check(PRESENT, "failed", free.fault.message, free.fault.hint)]
        if not (free.called or free.fault):
            free = await self._ask(_ASK_FOR_A_CALL, self._cap, _READ_FILE)
        forced = None
        if self._target.quirks.forcing and not free.fault:
            forced = await self._ask(_ASK_FOR_WORDS, self._cap, _READ_FILE, force=True)
        present = listed if listed.status == "ok" else Check(PRESENT, "ok", "It is not in a list, but it answered.")
        return [present, self._tools(free, forced, capped), self._forcing(forced), _cap(capped), self._usage()]

    async def _ask(self, text: str, cap: int, *tools: ToolSchema, force: bool = False) -> _Outcome:
        messages = [Message("system", "You are a helpful assistant."), Message("user", text)]
        outcome = _Outcome(Request(messages, cap, tools, _READ_FILE.name if force else None))
        self._outcomes.append(outcome)
        try:
            async with asyncio.timeout(self._timeout_ms / 1000):
                outcome.reply = await self._send(outcome)
        except ModelError as error:
            outcome.overran = error.overran
            outcome.error = None if error.overran else error
        except _Overran:
            outcome.overran = True
        except TimeoutError:
            hint = (
                "A model that is loading can be slow: try again, or raise its Deadline (ceilings.request_timeout_ms)."
            )
            outcome.error = ModelError("model/timeout", f"No whole reply came in {self._timeout_ms} ms.", hint)
        return outcome

    async def _send(self, outcome: _Outcome, adjustments: int = MAX_ADJUSTMENTS) -> Reply:
        body = self._provider.encode(outcome.request)
        outcome.bound = PromptBound().of(outcome.request, len(body))
        try:
            return await self._provider.send(body, outcome)
        except ModelError as error:
            if not (error.adjusted and adjustments):
                raise
        return await self._send(outcome, adjustments - 1)

    def _tools(self, free: _Outcome, forced: _Outcome | None, plain: _Outcome) -> Check:
        stronger = "Choose a stronger model, or one trained to call tools."
        if free.called:
            return Check(TOOLS, "ok", "It called the tool that it was asked to.")
        if free.fault:
            return Check(TOOLS, "failed", free.fault.message, free.fault.hint)
        if forced and forced.called:
            return Check(TOOLS, "warning", "It called the tool only when forced to.", stronger)
        if free.reply and free.reply.calls:
            detail = "It tried to call the tool, but no usable call came."
            return Check(TOOLS, "failed", detail, tools_hint(self._target))
        if free.usage and plain.usage and free.usage.prompt - plain.usage.prompt < _TOOL_TOKENS:
            detail = "The server drops tools without a word: the prompt is no longer with a tool than without."
            return Check(TOOLS, "failed", detail, tools_hint(self._target))
        if free.error:
            return Check(TOOLS, "failed", free.error.message, free.error.hint)
        hint = stronger if free.usage else tools_hint(self._target)
        return Check(TOOLS, "failed", "Asked twice to call a tool, it answered in words.", hint)

    def _forcing(self, forced: _Outcome | None) -> Check:
        safe = "Nothing to fix: an answer given before the required tool is withheld all the same."
        forcing = self._target.quirks.forcing
        if not forcing:
            return Check(FORCING, "warning", "This server cannot be told to call a tool.", safe)
        if forced is None:
            return Check(FORCING, "skipped", "An earlier check failed.")
        if forced.fault:
            return Check(FORCING, "failed", forced.fault.message, forced.fault.hint)
        if not forced.called:
            return Check(FORCING, "warning", "The server accepted tool_choice, and ignored it.", safe)
        how = "by name" if forcing is Forcing.NAMED else "when it was required, and offered alone"
        return Check(FORCING, "ok", f"It called the tool that was forced {how}.")

    def _usage(self) -> Check:
        answered = [outcome for outcome in self._outcomes if outcome.reply or outcome.usage]
        if not answered:
            return Check(USAGE, "skipped", "No reply ran to its end.")
        for outcome in answered:
            if outcome.usage is None:
                return self._no_usage()
            if outcome.usage.prompt > outcome.bound:
                detail = f"It counted {outcome.usage.prompt} prompt tokens where {outcome.bound} were reserved."
                return Check(USAGE, "failed", detail, f"{_SPEND} Shorten what the server adds to each prompt.")
        return Check(USAGE, "ok", "Every reply had token counts.")

    def _no_usage(self) -> Check:
        detail = "A reply had no sound token counts."
        if self._target.model.usage_guarantees.tokens:
            hint = "Set usage_guarantees.tokens to false, or each such call is charged its whole reservation."
            return Check(USAGE, "failed", detail, hint)
        return Check(USAGE, "warning", detail, "Tokens are estimated, so this model cannot be under a cost limit.")


def _cap(capped: _Outcome) -> Check:
    words = len(capped.reply.text.split()) if capped.reply else 0
    written = max(words, capped.usage.completion if capped.usage else 0)
    if capped.overran or written > SMALL_CAP + _CAP_SLACK:
        detail = f"Given a cap of {SMALL_CAP} tokens, it wrote {'far more' if capped.overran else written}."
        return Check(CAP, "failed", detail, f"{_SPEND} Update the server, or check that its provider is the right one.")
    if capped.cut or written >= SMALL_CAP:
        return Check(CAP, "ok", f"It stopped at a cap of {SMALL_CAP} tokens.")
    why = capped.fault.message if capped.fault else "The model stopped short of it."
    return Check(CAP, "warning", f"The cap could not be tested. {why}")
