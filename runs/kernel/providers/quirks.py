"""How to ask one model. It starts as the preset says, and learns from refusals for the life of the process."""

import asyncio
import re
from dataclasses import dataclass
from itertools import pairwise

from runs.kernel.documents.presets import Forcing, Protocol
from runs.kernel.providers.base import ModelError
from runs.kernel.text import Json, encode

_FORCING = re.compile(r"tool.?choice|forc\w+ (tool|function)", re.IGNORECASE)
_CACHING = re.compile(r"cache.?(control|point)|prompt.cach", re.IGNORECASE)
_FORMAT = re.compile(r"format|schema|structured.output|output_config|grammar", re.IGNORECASE)
_CACHE_KEYS = ("prompt_cache_key", "session_id")
_WANTS_REASONING = re.compile(r"reasoning_content.{0,80}(must be passed|is missing)|missing.{0,20}reasoning_c", re.I)
_REFUSES_REASONING = re.compile(r"messages.{0,120}\breasoning(_content|_details)?\b|property 'reasoning", re.IGNORECASE)
_REFUSES_INCLUDE = re.compile(r"encrypted.content.{0,40}not supported|\Winclude\W", re.IGNORECASE)
_STRICT_TURNS = re.compile(r"role \W*user\W* after role \W*tool|roles must alternate", re.IGNORECASE)
_NO_RESPONSES = re.compile(
    r"(not|n't) (support|enabled|available).{0,60}responses"
    r"|responses.{0,60}(not (support|enabled|available)|unsupported)"
    r"|operation.?(is.)?(unsupported|not.?supported)",
    re.IGNORECASE,
)
_NO_ROUTE = (404, 405, 501)
# How a server that knows chat completions alone may take a request for another route.
_CONFUSED = {f"model/{code}" for code in ("bad_request", "bad_reply", "broken_reply", "server_error", "forbidden")}


@dataclass
class LearnedQuirks:
    protocol: Protocol
    forcing: Forcing
    cap_field: str
    keeps_connections: bool
    cache_key_field: str | None
    needs_reasoning: bool  # With every message of the model's, even one that had none.
    may_switch: bool  # Between Responses and chat completions.
    is_unknown_server: bool  # It stands in for OpenAI, and has not yet shown that it has the Responses API.
    takes_reasoning: bool = True
    asks_for_reasoning: bool = True
    marks_cache: bool = True
    takes_format: bool = True
    asks_for_usage: bool = True
    takes_user_after_tool: bool = True
    reasoning_off: bool = False
    context_lookup: asyncio.Task[int | None] | None = None

    def adjust(self, sent: Json, complaint: str) -> bool:
        """Learn from a refusal. It goes by what was sent, so that parallel calls learn one lesson once."""
        if "tool_choice" in sent and _FORCING.search(complaint):
            choice = sent["tool_choice"]
            named = isinstance(choice, dict) and choice["type"] != "any"
            self.forcing = min(self.forcing, Forcing.REQUIRED if named else Forcing.NONE)
        elif "messages" in sent and self.may_switch and "v1/responses" in complaint:
            self.protocol = "responses"
            self.is_unknown_server = False
        elif any(field in sent and field in complaint for field in _CACHE_KEYS):
            self.cache_key_field = None
        elif _CACHING.search(complaint) and b'"cache_control":{' in encode(sent):
            self.marks_cache = False
        elif "stream_options" in sent and "stream_options" in complaint:
            self.asks_for_usage = False
        elif "max_tokens" in sent and "max_completion_tokens" in complaint and "unsupported" in complaint.lower():
            self.cap_field = "max_completion_tokens"
        elif _FORMAT.search(complaint) and _asks_for_format(sent):
            self.takes_format = False
        elif _STRICT_TURNS.search(complaint) and _has_user_after_tool(sent):
            self.takes_user_after_tool = False
        else:
            return self._adjust_reasoning(sent, complaint)
        return True

    def _adjust_reasoning(self, sent: Json, complaint: str) -> bool:
        replies = [message for message in sent.get("messages", ()) if message["role"] == "assistant"]
        if "tools" in sent and "reasoning_effort" in complaint and not sent.keys() & {"reasoning_effort", "input"}:
            self.reasoning_off = True
        elif _WANTS_REASONING.search(complaint) and not all(each.get("reasoning_content") for each in replies):
            self.needs_reasoning = self.takes_reasoning = True
        elif _REFUSES_REASONING.search(complaint) and any(key.startswith("reasoning") for m in replies for key in m):
            self.needs_reasoning = self.takes_reasoning = False
        elif "include" in sent and _REFUSES_INCLUDE.search(complaint):
            self.asks_for_reasoning = False
        else:
            return False
        return True

    def fall_back(self, error: ModelError) -> bool:
        """After a failure on the Responses API: whether to go on with chat completions."""
        if error.status in _NO_ROUTE and (error.code != "model/not_found" or self.is_unknown_server):
            has_no_route = True
        else:
            has_no_route = error.status == 400 and bool(_NO_RESPONSES.search(error.message))
        is_confused = self.is_unknown_server and error.code in _CONFUSED
        if not (has_no_route or is_confused):
            return False
        self.protocol = "chat_completions"
        self.may_switch = not has_no_route  # After a mere guess, the server may yet ask for Responses.
        error.never_ran |= has_no_route
        return True


def _has_user_after_tool(sent: Json) -> bool:
    return ("tool", "user") in pairwise(message["role"] for message in sent.get("messages", ()))


def _asks_for_format(sent: Json) -> bool:
    tables = [sent, sent.get("text"), sent.get("output_config")]
    return "response_format" in sent or any(isinstance(table, dict) and "format" in table for table in tables)
