"""What is out of sight. Every tool, listing, copy and patch asks here, through a `View`."""

import os
import re
import time
from dataclasses import dataclass, field

from runs.kernel.workspace.credential_files import is_credential_file
from runs.kernel.workspace.encoding import in_utf8
from runs.kernel.workspace.ignore_files import CASE_MATTERS, excludes_of, gitignore_in, is_repository
from runs.kernel.workspace.ignore_patterns import FOLDER_MARK, Verdict, compile_patterns
from runs.kernel.workspace.source import within

# The header on a line of its own, or with a key after it. Code that merely mentions the header stays in sight.
_PEM = rb"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY = re.compile(_PEM + rb"(?:[ \t]*\r?\n|.{0,200}?[A-Za-z0-9+/]{40})", re.DOTALL)

Layers = tuple[tuple[Verdict, bytes], ...]  # Nearest first, each with the way from its folder to the one in hand.
Outer = list[tuple[str, str]]  # The same before it is compiled.


def folded(path: str) -> str:
    return path if CASE_MATTERS else path.lower()


def holds_private_key(content: bytes) -> bool:
    content = in_utf8(content)
    return b"PRIVATE KEY" in content and _PRIVATE_KEY.search(content) is not None


@dataclass
class Rules:
    """Folders are written "" for the root, and otherwise with a slash at the end."""

    root: str | None  # Where .gitignore files are read. None in a copy, which keeps those that it was made with.
    sealed: set[str]  # Paths that are hidden whatever they are called, each `folded`.
    outer: Outer  # The .gitignore files above the root, then what its repository excludes.
    ignores: dict[str, str] = field(default_factory=dict)  # Those at and below the root, by folder.
    ignore_case: bool = not CASE_MATTERS
    read_at: int = field(default_factory=time.time_ns)  # No .gitignore was read before this.
    _layers: dict[str, Layers] = field(default_factory=dict)

    @classmethod
    def of_folder(cls, root: str, real_home: str) -> Rules:
        home = within(real_home, root)
        rules = cls(root, {folded(home)} if home else set(), [])
        rules._join_repository(root.rstrip("/") + "/")
        return rules

    def hides(self, folder: str, name: str, is_folder: bool) -> bool:
        """`folder` is known to be in sight."""
        return not self.in_sight(folder, {name: is_folder})

    def in_sight(self, folder: str, names: dict[str, bool], *, are_all: bool = False) -> list[str]:
        """`names` says of each whether it is a folder. If they `are_all` that `folder` has, no other is looked for."""
        layers = self._layers_of(folder, are_all and CASE_MATTERS and names.keys().isdisjoint((".git", ".gitignore")))
        kept = [name for name, is_folder in names.items() if not is_credential_file(folder, name, is_folder)]
        if self.sealed:
            kept = [name for name in kept if folded(folder + name) not in self.sealed]
        if layers:
            kept = [name for name in kept if not _ignored(layers, name, names[name])]
        return kept

    def hides_path(self, path: str) -> bool:
        """Of a file, which need not exist."""
        folder = ""
        *parents, name = path.split("/")
        for parent in parents:
            if self.hides(folder, parent, True):
                return True
            folder += parent + "/"
        return self.hides(folder, name, False)

    def _layers_of(self, folder: str, has_no_patterns: bool = False) -> Layers:
        if (layers := self._layers.get(folder)) is not None:
            return layers
        if folder:
            parent = folder[: folder.rfind("/", 0, -1) + 1]
            step = os.fsencode(folder[len(parent) :])
            layers = tuple((verdict, way + step) for verdict, way in self._layers_of(parent))
        else:
            layers = self._compiled(self.outer)
        if self.root and not has_no_patterns and (text := self._patterns_in(folder)):
            self.ignores[folder] = text
        if folder in self.ignores:
            layers = (*self._compiled([(self.ignores[folder], "")]), *layers)
        self._layers[folder] = layers
        return layers

    def _patterns_in(self, folder: str) -> str:
        path = f"{self.root}/{folder}"
        if folder and is_repository(path):  # One inside the workspace. Of two patterns that match, the later wins.
            return f"{excludes_of(path).text}\n{gitignore_in(path)}"
        return gitignore_in(path)

    def _join_repository(self, folder: str) -> None:
        """A workspace that is part of a repository obeys that repository's rules, unless they ignore it whole."""
        names = []
        while not is_repository(folder):
            if folder == "/":
                return
            parent, _, name = folder[:-1].rpartition("/")
            names.append(name)
            folder = parent + "/"
        excludes = excludes_of(folder)
        self.ignore_case |= excludes.ignore_case
        found = [(excludes.text, "")] if excludes.text else []
        for name in reversed(names):
            if text := gitignore_in(folder):
                found.insert(0, (text, ""))
            if _ignored(self._compiled(found), name, True):
                return
            found = [(text, f"{way}{name}/") for text, way in found]
            folder += name + "/"
        self.outer = found

    def _compiled(self, outer: Outer) -> Layers:
        return tuple((compile_patterns(text, self.ignore_case), os.fsencode(way)) for text, way in outer)


def _ignored(layers: Layers, name: str, is_folder: bool) -> bool:
    encoded = os.fsencode(name) + FOLDER_MARK if is_folder else os.fsencode(name)
    for verdict, way in layers:
        if (ignored := verdict(way + encoded)) is not None:
            return ignored
    return False
