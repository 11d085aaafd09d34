"""Drops the `<think>` blocks that open a reply, wherever the chunks divide them. A later tag is ordinary text."""

OPEN, CLOSE = "<think>", "</think>"
_KEPT_INDENT = 64


class ThinkFilter:
    def __init__(self) -> None:
        self.undecided = ""
        self._thinking = self._has_thought = self._answering = False

    def feed(self, piece: str) -> str:
        """The part of `piece` that is surely the answer."""
        if self._answering:
            return piece
        text, self.undecided = self.undecided + piece, ""
        while True:
            if self._thinking:
                thought, closed, text = text.partition(CLOSE)
                if not closed:
                    self.undecided = thought[-len(CLOSE) :]
                    return ""
                self._thinking, self._has_thought = False, True
            start = text.lstrip()
            if not start.startswith(OPEN):
                break
            self._thinking, text = True, start[len(OPEN) :]
        if OPEN.startswith(start):
            self.undecided = text[-_KEPT_INDENT:]
            return ""
        self._answering = True
        return start if self._has_thought else text

    def finish(self, answer: str) -> str:
        """The whole answer. Some chat templates open the block in the prompt, so that only its end is seen."""
        if not self._answering:
            return "" if self._thinking else self.undecided.strip()
        thought, closed, rest = answer.partition(f"\n{CLOSE}\n")
        unopened = closed and not self._has_thought and OPEN not in thought and thought.count("```") % 2 == 0
        return rest.lstrip() if unopened else answer
