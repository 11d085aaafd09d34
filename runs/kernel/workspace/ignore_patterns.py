"""The patterns of a .gitignore, matched as git matches them: byte by byte, so text here is Latin-1.

They run on RE2, because a repository's own patterns could make a backtracking engine hang.
"""

import errno
import re
import string
from collections.abc import Callable, Iterable
from functools import lru_cache

lazy import re2

FOLDER_MARK = b"\0"  # Ends the path of a folder.
Verdict = Callable[[bytes], bool | None]  # Whether the patterns ignore a path; None if they do not say.

_NAME, _PATH = r"[^/\x00]", r"[^\x00]"
_BYTES = frozenset(map(chr, range(256)))
_GRAPHIC = string.ascii_letters + string.digits + string.punctuation
_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": _GRAPHIC,
    "lower": string.ascii_lowercase,
    "print": _GRAPHIC + " ",
    "punct": string.punctuation,
    "space": " \t\n\r",
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_NAMED_CLASS = re.compile(r"\[:([^\]]{0,100}):\]")
_WILDCARD = re.compile(r"[*?[\\]")
_STARS = re.compile(r"\*+")


class _Malformed(Exception):
    """To git, such a pattern matches nothing."""


@lru_cache(maxsize=256)
def compile_patterns(text: str, ignore_case: bool) -> Verdict:
    options = re2.Options()
    options.encoding, options.log_errors = re2.Options.Encoding.LATIN1, False
    options.case_sensitive, options.max_mem = not ignore_case, 64 << 20
    patterns = re2.Set.SearchSet(options)
    ignoring: list[bool] = []
    try:
        for line in text.split("\n"):
            if regex := _regex_of(line):
                patterns.Add(regex.encode())
                ignoring.append(not line.startswith("!"))
        patterns.Compile()
    except re2.error:
        raise OSError(errno.EFBIG, "a .gitignore has too many patterns") from None

    @lru_cache(maxsize=256)
    def verdict(path: bytes) -> bool | None:
        matches: list[int] | None = patterns.Match(path)
        return ignoring[max(matches)] if matches else None

    return verdict


def _regex_of(line: str) -> str | None:
    pattern = _trimmed(line.removesuffix("\r").partition("\0")[0]).removeprefix("!")
    end = r"\x00$" if pattern.endswith("/") else r"\x00?$"
    pattern = pattern.removesuffix("/")
    if not pattern or line.startswith("#"):
        return None
    try:
        if "/" in pattern:
            return "^" + _translated(pattern.removeprefix("/"), has_folders=True) + end
        return "(?:^|/)" + _translated(pattern, has_folders=False) + end
    except _Malformed:
        return None


def _trimmed(line: str) -> str:
    """Without the spaces at its end, unless a backslash keeps the first of them."""
    bare = line.rstrip(" ")
    backslashes = len(bare) - len(bare.rstrip("\\"))
    return line[: len(bare) + backslashes % 2]


def _translated(pattern: str, *, has_folders: bool) -> str:
    pieces, position = [], 0
    while position < len(pattern):
        if stars := _STARS.match(pattern, position):
            piece, position = _stars(stars) if has_folders else (_NAME + "*", stars.end())
        elif pattern[position] == "[":
            piece, position = _bracket(pattern, position + 1)
        elif pattern[position] == "?":
            piece, position = _NAME, position + 1
        else:
            char, position = _literal(pattern, position)
            piece = _escaped(char)
        pieces.append(piece)
    return "".join(pieces)


def _stars(stars: re.Match[str]) -> tuple[str, int]:
    """Two or more cross folders when they are a whole part of the path."""
    pattern, start, end = stars.string, stars.start(), stars.end()
    # To git 2.39, the first wildcard in a pattern starts a part wherever it stands.
    starts_a_part = pattern[start - 1 : start] == "/" or not _WILDCARD.search(pattern, 0, start)
    if end - start > 1 and starts_a_part:
        if pattern.startswith("/", end):
            return f"(?:{_PATH}*/)?", end + 1
        if end == len(pattern) or pattern.startswith("\\/", end):
            return _PATH + "*", end
    return _NAME + "*", end


def _bracket(pattern: str, position: int) -> tuple[str, int]:
    """`position` is just after the opening bracket."""
    is_negated = pattern.startswith(("!", "^"), position)
    first = position = position + 1 if is_negated else position
    members: set[str] = set()
    previous = ""  # Where a range may start.
    while position == first or not pattern.startswith("]", position):
        if named := _NAMED_CLASS.match(pattern, position):
            if named[1] not in _CLASSES:
                raise _Malformed
            members.update(_CLASSES[named[1]])
            previous, position = "", named.end()
        elif previous and pattern.startswith("-", position) and not pattern.startswith("-]", position):
            last, position = _literal(pattern, position + 1)
            members.update(map(chr, range(ord(previous), ord(last) + 1)))
            previous = ""
        else:
            previous, position = _literal(pattern, position)
            members.add(previous)
    if not (matched := (_BYTES - members if is_negated else members) - {"/", "\0"}):
        raise _Malformed
    if is_negated:
        return f"[^/\\x00{_escaped(sorted(members))}]", position + 1
    return f"[{_escaped(sorted(matched))}]", position + 1


def _literal(pattern: str, position: int) -> tuple[str, int]:
    if pattern.startswith("\\", position):
        position += 1
    if position >= len(pattern):
        raise _Malformed
    return pattern[position], position + 1


def _escaped(chars: Iterable[str]) -> str:
    return "".join(f"\\x{ord(char):02x}" for char in chars)
