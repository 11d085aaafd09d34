"""What is out of sight. Every tool, listing, copy and patch asks here, through a `View`."""

import errno
import os
import re
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from runs.kernel.workspace.encoding import in_utf8
from runs.kernel.workspace.source import within

HEAD_BYTES = 65_536  # How much of a file is searched for a private key.
READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_CASE_MATTERS = sys.platform != "darwin"
_MAX_IGNORE_BYTES = 256_000
_SECRET_NAME = re.compile(
    r"\.git|\.env.*|\.ssh|\.gnupg|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|ssh_host_\w+_key"
    r"|.*\.(key|pem|p8|p12|pfx|ppk|jks|keystore)",
    re.IGNORECASE | re.DOTALL,
)
# The header on a line of its own, or with a key after it. Code that merely mentions the header stays in sight.
_PEM = rb"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY = re.compile(_PEM + rb"(?:[ \t]*\r?\n|.{0,200}?[A-Za-z0-9+/]{40})", re.DOTALL)

Verdict = Callable[[bytes], bool | None]  # Whether one .gitignore ignores a path; None if it does not say.
Layers = tuple[tuple[Verdict, bytes], ...]  # Nearest first, each with the way from its folder to the one in hand.


def folded(path: str) -> str:
    return path if _CASE_MATTERS else path.lower()


def holds_private_key(content: bytes) -> bool:
    head = in_utf8(content[:HEAD_BYTES])
    return b"PRIVATE KEY" in head and _PRIVATE_KEY.search(head) is not None


@dataclass
class Rules:
    """Folders are written "" for the root, and otherwise with a slash at the end."""

    root: str | None  # Where .gitignore files are read. None in a copy, which keeps those that it was made with.
    sealed: set[str]  # Paths that are hidden whatever they are called, each `folded`.
    outer: list[tuple[str, str]]  # The .gitignore files above the root: each one's text, and the way down from it.
    ignores: dict[str, str] = field(default_factory=dict)  # Those at and below the root, by folder.
    read_at: int = field(default_factory=time.time_ns)  # No .gitignore was read before this.
    _layers: dict[str, Layers] = field(default_factory=dict)

    @classmethod
    def of_folder(cls, root: str, real_home: str) -> "Rules":
        home = within(real_home, root)
        return cls(root, {folded(home)} if home else set(), _outer_ignores(root))

    def hides(self, folder: str, name: str, is_folder: bool) -> bool:
        """`folder` is known to be in sight."""
        if _SECRET_NAME.fullmatch(name) or (self.sealed and folded(folder + name) in self.sealed):
            return True
        layers = self._layers_of(folder)
        return bool(layers) and _ignored(layers, name + "/" if is_folder else name)

    def _layers_of(self, folder: str) -> Layers:
        if (layers := self._layers.get(folder)) is not None:
            return layers
        if folder:
            parent = folder[: folder.rfind("/", 0, -1) + 1]
            step = os.fsencode(folder[len(parent) :])
            layers = tuple((verdict, way + step) for verdict, way in self._layers_of(parent))
        else:
            layers = _compiled(self.outer)
        if self.root and (text := _read_ignore(f"{self.root}/{folder}")):
            self.ignores[folder] = text
        if folder in self.ignores:
            layers = ((_compile(self.ignores[folder]), b""), *layers)
        self._layers[folder] = layers
        return layers


def _ignored(layers: Layers, name: str) -> bool:
    encoded = os.fsencode(name)
    for verdict, way in layers:
        if (ignored := verdict(way + encoded)) is not None:
            return ignored
    return False


def _outer_ignores(root: str) -> list[tuple[str, str]]:
    """A workspace that is part of a repository obeys that repository's rules, unless they ignore it whole."""
    names, folder = [], root
    while not os.access(f"{folder}/.git", os.F_OK):
        folder, _, name = folder.rpartition("/")
        if not name:
            return []
        names.append(name + "/")
    found: list[tuple[str, str]] = []
    folder += "/"
    for name in reversed(names):
        if text := _read_ignore(folder):
            found.insert(0, (text, ""))
        if _ignored(_compiled(found), name):
            return []
        found, folder = [(text, way + name) for text, way in found], folder + name
    return found


def _read_ignore(folder: str) -> str:
    """As Latin-1, since git matches bytes. One that cannot be read raises, rather than unhide what it names."""
    try:
        fd = os.open(folder + ".gitignore", READ_FLAGS)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):  # Git does not follow a link either.
            return ""
        raise OSError(error.errno, f"a .gitignore cannot be read ({error.strerror})") from None
    try:
        status = os.fstat(fd)
        if status.st_size > _MAX_IGNORE_BYTES:
            raise OSError(errno.EFBIG, f"a .gitignore is larger than {_MAX_IGNORE_BYTES:,} bytes")
        content = os.read(fd, status.st_size) if stat.S_ISREG(status.st_mode) else b""
    finally:
        os.close(fd)
    return content.removeprefix(b"\xef\xbb\xbf").decode("latin-1")


def _compiled(outer: list[tuple[str, str]]) -> Layers:
    return tuple((_compile(text), os.fsencode(way)) for text, way in outer)


@lru_cache(maxsize=256)
def _compile(text: str) -> Verdict:
    """On RE2, because a repository's own patterns could make a backtracking engine hang."""
    import re2
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    options = re2.Options()
    options.encoding, options.dot_nl, options.log_errors = re2.Options.Encoding.LATIN1, True, False
    options.case_sensitive, options.max_mem = _CASE_MATTERS, 64 << 20
    patterns, ignoring = re2.Set.SearchSet(options), []
    for line in text.replace("\r\n", "\n").split("\n"):
        with suppress(ValueError, re2.error):  # Git passes over a malformed pattern too.
            # pathspec reads a/**/ as a/ itself; to git it is the folders inside.
            regex, ignores = GitIgnoreSpecPattern.pattern_to_regex(line + "*/" if line.endswith("/**/") else line)
            if regex is not None:
                patterns.Add(_for_one_entry(regex).encode("latin-1"))
                ignoring.append(bool(ignores))
    try:
        patterns.Compile()
    except re2.error:
        raise OSError(errno.EFBIG, "a .gitignore has too many patterns") from None

    @lru_cache(maxsize=256)
    def verdict(path: bytes) -> bool | None:
        matches: list[int] | None = patterns.Match(path)
        return ignoring[max(matches)] if matches else None

    return verdict


def _for_one_entry(regex: str) -> str:
    """pathspec lets a folder's pattern match all below it, so that `!src` would unhide src/secret.log."""
    return regex + "." if regex.endswith("/") else regex.replace("(?P<ps_d>/)", "/$")
