"""How long a server asks a client to wait, in each of the ways that they say it."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"
# Gemini's field, and the sentence of OpenAI, Groq and Azure.
_IN_THE_BODY = re.compile(rf"(?:retryDelay\W+|(?:try again|retry) (?:in|after) )((?:{_NUMBER} ?(?:ms|[hms]))+)", re.I)
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


def asked_wait(headers: Mapping[str, str], complaint: str) -> float | None:
    """In seconds."""
    milliseconds = headers.get("retry-after-ms", "")
    if re.fullmatch(_NUMBER, milliseconds):
        return float(milliseconds) / 1000
    if (seconds := _retry_after(headers.get("retry-after", ""))) is not None:
        return seconds
    if found := _IN_THE_BODY.search(complaint):
        parts = re.findall(rf"({_NUMBER}) ?(ms|[hms])", found[1].lower())
        return sum(float(number) * _SECONDS[unit] for number, unit in parts)
    return None


def _retry_after(header: str) -> float | None:
    """It is a number of seconds, or a date."""
    if re.fullmatch(_NUMBER, header):
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError, OverflowError:
        return None
