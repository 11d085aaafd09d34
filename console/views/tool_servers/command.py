"""A server's program and arguments, as the one line that its instructions give."""

import os
import re
import shlex

from django import forms

from runs.kernel.text import Json

_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"}


def command_line(transport: Json) -> str:
    words = [transport["command"], *transport.get("args", [])]
    return " ".join(word if re.fullmatch(r"[\w@%+=:,./~{}-]+", word) else shlex.quote(word) for word in words)


def words_of(line: str) -> list[str]:
    """Quotes work as in a shell, but no shell runs it. Raises `ValidationError`."""
    try:
        words = shlex.split(line.replace("\\\n", " "))
    except ValueError:
        raise forms.ValidationError("A quotation mark is not closed, or the line ends in a backslash.") from None
    if not words or not words[0]:
        raise forms.ValidationError("Give the command that starts the server.")
    if line.lstrip().startswith(("{", "[")):
        raise forms.ValidationError("Give the program and its arguments as one command, not as JSON.")
    if re.match(r"https?://", words[0]):
        raise forms.ValidationError('That is an address. Choose "At an address" above.')
    if re.match(r"\w+=", words[0]):
        raise forms.ValidationError("Start with the program, and list its variables under Variables.")
    if _OPERATORS.intersection(words):
        raise forms.ValidationError("No shell runs the command, so it cannot hold a pipe, && or a redirection.")
    return [os.path.expanduser(word) if word.startswith("~/") else word for word in words]
