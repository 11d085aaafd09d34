"""The tool `edit_file`."""

import difflib
import re
from collections import Counter, defaultdict
from functools import partial
from itertools import islice

from pydantic import field_validator

from runs.kernel.errors import CallFailed
from runs.kernel.text import Json, cut
from runs.kernel.tools.base import Context
from runs.kernel.tools.builtin import Arguments, PathText
from runs.kernel.tools.saving import MAX_TEXT_BYTES, Before, FileText, Saving, saving_tool
from runs.kernel.workspace import OpenWorkspace
from runs.kernel.workspace.pages import numbered

_PLACES_NAMED = 10
_NEAREST_LINES, _NEAREST_BYTES = 30, 3000
_COMPARED_CHARACTERS, _COMPARED_LINES = 200, 50
_LINE_NUMBER = re.compile(r"(?m)^\d+\t")


class EditArguments(Arguments):
    path: PathText
    old: FileText
    new: FileText

    @field_validator("old")
    @classmethod
    def _not_empty(cls, old: str) -> str:
        if not old:
            raise ValueError("must be text that the file holds now; to make a file, use write_file")
        return old


def _edit(workspace: OpenWorkspace, context: Context, args: Json) -> Saving:
    old, new = args["old"], args["new"]
    if old == new:
        raise CallFailed("Nothing was changed: old and new are the same.")
    if "\r\n" in old:  # The file's own endings are kept, however they were written here.
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    return Saving(workspace, context.keyring, args["path"], partial(_replace, old, new), may_create=False)


def _replace(old: str, new: str, before: Before) -> tuple[str, str]:
    if not before.is_text:
        raise CallFailed(f"Nothing was changed: {before.path} is binary, or larger than {MAX_TEXT_BYTES // 10**6} MB.")
    text = before.rewrite.seen
    start = text.find(old)
    if start < 0:
        raise CallFailed(f"Nothing was changed: old is not in {before.path}. {_help(text, old)}")
    if text.find(old, start + 1) >= 0:
        raise CallFailed(f"Nothing was changed: {_places(text, old, before.path)}")
    return before.rewrite.part(start, start + len(old), new), f"Edited {before.path} at line {_line_at(text, start)}"


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _places(text: str, old: str, path: str) -> str:
    count = max(2, text.count(old))  # Places that overlap are counted as one.
    matches = islice(re.finditer(f"(?={re.escape(old)})", text), _PLACES_NAMED)
    lines = ", ".join(dict.fromkeys(str(_line_at(text, match.start())) for match in matches))
    where = f"the first at lines {lines}" if count > _PLACES_NAMED else f"at lines {lines}"
    return f"old stands in {count} places in {path}, {where}. Add the lines round one of them to both old and new."


def _help(text: str, old: str) -> str:
    bare = _LINE_NUMBER.sub("", old)
    if bare != old and bare in text:
        return "Leave the line numbers, and the tab after each, out of old and new."
    lines, wanted = text.removesuffix("\n").split("\n"), bare.removesuffix("\n").split("\n")[:_NEAREST_LINES]
    start = _nearest(lines, wanted)
    if start is None:
        return "Nothing there is like it. Read the file again, and copy the text exactly."
    nearest = cut(numbered(lines[start : start + len(wanted)], start + 1), _NEAREST_BYTES)
    return f"It must match exactly, spaces and tabs included. The nearest text is:\n{nearest}"


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """Where most of the wanted lines are, spacing apart. Failing that, where the longest one nearly is."""
    offsets = defaultdict(list)
    for offset, line in enumerate(wanted):
        if words := tuple(line.split()):
            offsets[words].append(offset)
    longest = max(wanted, key=len)
    its_words = set(re.findall(r"\w+", longest))
    votes: Counter[int] = Counter()
    shared: Counter[int] = Counter()
    for index, line in enumerate(lines):
        for offset in offsets.get(tuple(line.split()), ()):
            votes[max(0, index - offset)] += len(line.strip())
        if count := len(its_words.intersection(re.findall(r"\w+", line))):
            shared[index] = count
    if votes and max(votes.values()) >= len(longest.strip()) / 2:
        return votes.most_common(1)[0][0]
    alike = {lines[index].strip()[:_COMPARED_CHARACTERS]: index for index, _ in shared.most_common(_COMPARED_LINES)}
    closest = difflib.get_close_matches(longest.strip()[:_COMPARED_CHARACTERS], alike, n=1, cutoff=0.4)
    return max(0, alike[closest[0]] - wanted.index(longest)) if closest else None


EDIT_FILE = saving_tool(
    "edit_file",
    "Replace the one place in a file where the text old stands with new. Copy old exactly, without line numbers.",
    EditArguments,
    _edit,
)
