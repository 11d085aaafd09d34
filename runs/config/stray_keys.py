"""Keys that were typed where no key belongs. Each function returns the text with `HIDDEN` in their place.

These are settings, not prose, so the rules can be wider than those that mask a tool's output.
"""

import os
import re

from runs.kernel.documents.keyring import Keyring

HIDDEN = "[hidden]"
LONGEST_SETTING = 20_000

_SECRET_WORD = r"(?:api.?key|access.?key|(?<![a-z])key|token|secret|passw(?:or)?d|authorization)"
_VALUE = r"""(?!Bearer )(?P<key>[^\s&'"$/~\[-][^\s&'"]{3,})"""  # Not a variable, a path, an option, or hidden already.
_BY_POSITION = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?<![\w/.-])(?P<key>sk-[\w-]{16,})",
        r"https?://(?P<key>[^/\s:@$\[]+)@",
        r"://[^/\s:@]*:(?P<key>[^/\s$\[][^/\s]*)@",
        rf"""{_SECRET_WORD}"?(?:=|: )['"]?(?:Bearer )?{_VALUE}""",
        rf"""(?<!\S)--[\w-]{{0,40}}{_SECRET_WORD} +['"]?{_VALUE}""",
        rf"\bBearer {_VALUE}",
    )
]
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}$", re.IGNORECASE)
_ONE_WORD = re.compile(r"[\w+=-][\w+/=.-]*")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{32,}={0,2}|[\w-]{32,}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_WORD_OF_A_VARIABLE = re.compile(r"[A-Z]{0,18}(\d{1,4}[A-Z]{0,10})?\d{0,2}")


def hide_keys(text: str) -> str:
    """Those with an issuer's shape, those that their place gives away, and a text that is all one random word."""
    if len(text) > LONGEST_SETTING or _is_random(text.strip()):
        return HIDDEN
    text = re.sub(r"\[redacted:\w+\]", HIDDEN, Keyring({}).mask(text))
    for pattern in _BY_POSITION:
        text = pattern.sub(_with_key_hidden, text)
    return text


def hide_unless_variable(text: str) -> str:
    """Many keys would do as a variable's name. So it must be set here, or be spelled as such names are."""
    name = variable_in(text)
    if not name or name in os.environ:
        return text
    is_spelled_so = name.isupper() or name.lower().endswith(("_key", "_token"))
    is_in_words = all(_WORD_OF_A_VARIABLE.fullmatch(word) for word in name.upper().split("_"))
    return text if _VARIABLE.fullmatch(name) and is_spelled_so and is_in_words else HIDDEN


def hide_unless_file(text: str) -> str:
    """A file that is still to be made must look like a path."""
    path = text.strip()
    if not path or os.path.exists(os.path.expanduser(path.replace("\0", ""))):
        return text
    looks_like_one = "/" in path or re.search(r"\.\w{1,6}$", path)
    return text if looks_like_one and hide_keys(text) == text else HIDDEN


def hide_if_named_secret(name: str, text: str) -> str:
    """For the plain value of a variable or header called `name`."""
    return HIDDEN if text.strip() and _SECRET_NAME.search(name.strip()) else hide_keys(text)


def variable_in(text: str) -> str:
    """People write a variable's name as a shell would read it."""
    return re.sub(r"^\$\{?(\w+)\}?$", r"\1", text.strip())


def _with_key_hidden(match: re.Match[str]) -> str:
    start, end = match.span("key")
    return match.string[match.start() : start] + HIDDEN + match.string[end : match.end()]


def _is_random(text: str) -> bool:
    if _UUID.fullmatch(text) or (_BASE64.fullmatch(text) and _changes_case_often(text)):
        return True
    return bool(_ONE_WORD.fullmatch(text)) and any(map(_is_jumbled, re.findall(r"[A-Za-z0-9]{20,}", text)))


def _is_jumbled(run: str) -> bool:
    """A name such as CodeLlama34BInstruct has a number or two in it. A key has many."""
    return len(re.findall(r"[0-9]+", run)) >= 3 or _changes_case_often(run)


def _changes_case_often(text: str) -> bool:
    """Names are made of words, so most of their small letters stand in long stretches."""
    stretches = re.findall(r"[a-z]+", text)
    return len(re.findall(r"[a-z][A-Z]", text)) >= 3 and sum(map(len, stretches)) < 3.5 * len(stretches)
