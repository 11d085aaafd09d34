"""What is kept out of a reply's text as it streams, wherever the chunks divide it."""

from runs.kernel.documents.keyring import REDACTED

OPEN, CLOSE = "<think>", "</think>"
_KEPT_INDENT = 64


class KeyFilter:
    """Holds back what may be the start of the key, since a draft is shown before the whole can be scrubbed."""

    def __init__(self, key: str | None) -> None:
        self._key = key
        self._suspect = ""

    def feed(self, piece: str, *, last: bool) -> str:
        if not self._key:
            return piece
        text = (self._suspect + piece).replace(self._key, REDACTED)
        start = -1 if last else text.find(self._key[0], -len(self._key))
        while start >= 0 and not self._key.startswith(text[start:]):
            start = text.find(self._key[0], start + 1)
        end = start if start >= 0 else len(text)
        self._suspect = text[end:]
        return text[:end]


class ThinkFilter:
    """Drops the `<think>` blocks that open a reply. A later tag is ordinary text."""

    def __init__(self) -> None:
        self._undecided = ""
        self._thinking = self._has_thought = self._answering = False

    def feed(self, piece: str) -> str:
        """The part of `piece` that is surely the answer."""
        if self._answering:
            return piece
        text = self._undecided + piece
        self._undecided = ""
        while True:
            if self._thinking:
                thought, closed, text = text.partition(CLOSE)
                if not closed:
                    self._undecided = thought[-len(CLOSE) :]
                    return ""
                self._thinking = False
                self._has_thought = True
            start = text.lstrip()
            if not start.startswith(OPEN):
                break
            self._thinking = True
            text = start[len(OPEN) :]
        if OPEN.startswith(start):
            self._undecided = text[-_KEPT_INDENT:]
            return ""
        self._answering = True
        return start if self._has_thought else text

    def finish(self, answer: str) -> str:
        """The whole answer. Some chat templates open the block in the prompt, so that only its end is seen."""
        if not self._answering:
            return "" if self._thinking else self._undecided.strip()
        thought, closed, rest = answer.partition(f"\n{CLOSE}\n")
        unopened = closed and not self._has_thought and OPEN not in thought and thought.count("```") % 2 == 0
        return rest.lstrip() if unopened else answer
