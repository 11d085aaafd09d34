"""A program's output without the codes that are meant for a terminal."""

import re

# ECMA-48: a control sequence, a control string (a title, a link), any other escape, and controls that print nothing.
_CODE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x07\x0e\x0f\x1b]"
)
_STRUCK_OVER = re.compile(r"[^\x08\n]?\x08")


def without_terminal_codes(text: str) -> str:
    text = _CODE.sub("", text)
    if "\x08" in text:
        text = _STRUCK_OVER.sub("", text)
    if "\r" in text:  # Of a line that was drawn again and again, such as a progress bar, the last state is kept.
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return text
