"""Turns text as a model wrote it into text as the file should hold it.

A model sees no line endings, a mask for each secret, and U+FFFD for each byte of another encoding. Lines that it left
alone are kept exactly. In the others, each such stand-in gets its real value back, or the write is refused.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher

from runs.kernel.documents.keyring import MASK, Keyring
from runs.kernel.errors import CallFailed
from runs.kernel.tools.diff import shared_ends
from runs.kernel.workspace.encoding import NOT_TEXT, UNKNOWN, legible, split_lines

_MAX_COMPARED_LINES = 2000  # difflib's time grows faster than its input.
_WORD = re.compile("[\\w\0\ud800-\udfff\ufffd]+")
_STAND_IN = re.compile(f"{MASK.pattern}|[\\w\ufffd]+")
_FOREIGN_BYTE = re.compile("[\udc80-\udcff]")

_STORES_A_MASK = (
    "{} is a mask that stands for a secret, and cannot be stored or copied. Leave each mask in its own place. "
    "If you mean the word itself, spell it another way, such as [REDACTED]."
)
_LOSES_A_SECRET = (
    "it would change or remove a masked secret. Keep each [redacted] mask exactly as it is, and tell the user if the "
    "secret should go."
)
_STORES_UNKNOWN = (
    "U+FFFD in {!r} stands for a byte of another encoding, and its real value cannot be told. "
    "Use edit_file on a smaller part, and leave such words as they are."
)
_MIXES_ENCODINGS = "the file is not UTF-8, so {!r} cannot be stored in it. Write new text in ASCII, or as an escape."
_TOO_MANY_LINES = "the change spans too many lines to keep this file's other bytes as they are. Use edit_file."


def refusal(reason: str) -> CallFailed:
    return CallFailed(f"Nothing was written: {reason}")


class Rewrite:
    def __init__(self, text: str, keyring: Keyring) -> None:
        """`text` is the whole file, decoded without loss."""
        self._text, self._keyring = text, keyring
        self.seen = self.as_seen(text)
        self._is_foreign = not text.isascii() and _FOREIGN_BYTE.search(text) is not None

    def as_seen(self, text: str) -> str:
        return self._keyring.mask(legible(text))

    def whole(self, wanted: str) -> str:
        return self._merged(self._text, self.seen, wanted)

    def part(self, start: int, end: int, wanted: str) -> str:
        """With `wanted` in place of `seen[start:end]`. Only the lines that it touches are compared."""
        before, after = self.seen[:start].rpartition("\n")[2], "".join(self.seen[end:].partition("\n")[:2])
        seen = before + self.seen[start:end] + after
        lines, first = split_lines(self._text), self.seen.count("\n", 0, start)
        last = first + len(split_lines(seen))
        merged = self._merged("".join(lines[first:last]), seen, before + wanted + after)
        return "".join([*lines[:first], merged, *lines[last:]])

    def _merged(self, real: str, seen: str, wanted: str) -> str:
        if "\r" not in wanted and real == seen.replace("\n", ending := self._usual_ending()):
            blocks = [(real, wanted.replace("\n", ending), False)]  # Nothing in it was shown as something else.
        else:
            blocks = list(self._blocks(split_lines(real), split_lines(seen), split_lines(wanted)))
        removed = "".join(old for old, _, is_kept in blocks if not is_kept)
        values = self._values_in(removed)
        pieces = [old if is_kept else self._restored(old, new, values) for old, new, is_kept in blocks]
        added = "".join(piece for piece, (_, _, is_kept) in zip(pieces, blocks, strict=True) if not is_kept)
        self._check(removed, added)
        return "".join(pieces)

    def _usual_ending(self) -> str:
        return "\r\n" if 2 * self._text.count("\r\n") > self._text.count("\n") else "\n"

    def _blocks(self, real: list[str], seen: list[str], wanted: list[str]) -> Iterator[tuple[str, str, bool]]:
        """Stretches of real text, each with what replaces it, and whether it is kept instead."""
        head, tail = shared_ends(seen, wanted)
        old, new = seen[head : len(seen) - tail], wanted[head : len(wanted) - tail]
        if min(len(old), len(new)) > _MAX_COMPARED_LINES:
            raise refusal(_TOO_MANY_LINES)
        usual = self._usual_ending()
        yield "".join(real[:head]), "", True
        for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            lines = real[head + old_start : head + old_end]
            yield "".join(lines), "".join(_with_endings(new[new_start:new_end], lines, usual)), tag == "equal"
        yield "".join(real[len(real) - tail :]), "", True

    def _stand_ins(self, real: str) -> list[tuple[str, str]]:
        """Each mask and each word with an unknown byte, as it is seen and as it is. Masks come first."""
        seen = self.as_seen(real)
        pairs = list(zip(MASK.findall(seen), self._keyring.masked_in(real), strict=False))
        if UNKNOWN in seen:
            pairs += [(legible(word), word) for word in _WORD.findall(real) if UNKNOWN in legible(word)]
        return pairs

    def _values_in(self, real: str) -> dict[str, set[str]]:
        values = defaultdict(set)
        for seen, value in self._stand_ins(real):
            values[seen].add(value)
        return values

    def _restored(self, old: str, new: str, values: dict[str, set[str]]) -> str:
        """Stand-ins that look alike are told apart by their order, if the stretch has as many as it had."""
        if UNKNOWN not in new and not MASK.search(new):
            return new
        in_order = defaultdict(list)
        for seen, value in reversed(self._stand_ins(old)):
            in_order[seen].append(value)
        counts = Counter(_STAND_IN.findall(new))
        in_place = {seen for seen, each in in_order.items() if len(each) == counts[seen]}

        def value_of(match: re.Match[str]) -> str:
            if match[0] in in_place:
                return in_order[match[0]].pop()
            return self._only_value(match[0], values.get(match[0], set()))

        return _STAND_IN.sub(value_of, new)

    def _only_value(self, word: str, values: set[str]) -> str:
        if len(values) == 1:
            return next(iter(values))
        if MASK.fullmatch(word) and (values or not 0 < self._text.count(word) == self.seen.count(word)):
            raise refusal(_STORES_A_MASK.format(word))
        if UNKNOWN in word and (UNKNOWN not in self._text or NOT_TEXT.search(self._text)):
            raise refusal(_STORES_UNKNOWN.format(word[:50]))
        return word  # An ordinary word, or one that the file really holds.

    def _check(self, removed: str, added: str) -> None:
        before, after = self._secrets_in(removed), self._secrets_in(added)
        if any(after[secret] < count for secret, count in before.items()):
            raise refusal(_LOSES_A_SECRET)
        if copied := [secret for secret, count in before.items() if after[secret] > count]:
            raise refusal(_STORES_A_MASK.format(self._keyring.mask(copied[0])))
        if self._is_foreign and (new := [char for char in set(added) - set(removed) if not char.isascii()]):
            raise refusal(_MIXES_ENCODINGS.format(min(new)))

    def _secrets_in(self, text: str) -> Counter[str]:
        return Counter(value for value in self._keyring.masked_in(text) if not MASK.fullmatch(value))


def _with_endings(lines: list[str], replaced: list[str], usual: str) -> Iterator[str]:
    """Each line takes the ending of the one that it replaces, unless it was written with CRLF."""
    ending = usual
    for index, line in enumerate(lines):
        if index < len(replaced) and replaced[index].endswith("\n"):
            ending = "\r\n" if replaced[index].endswith("\r\n") else "\n"
        yield line if line.endswith("\r\n") else line.replace("\n", ending)
