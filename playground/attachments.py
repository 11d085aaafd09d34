"""Text files that go with a message. The page reads them, and each becomes a fenced block at the message's end."""

import re
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from runs.kernel.errors import Refusal

MOST_FILES = 10
_START = re.compile(r"(?:\A|\n\n)Attached file ([^\n]{1,200}):\n(`{3,})\n")


@dataclass(frozen=True)
class Attachment:
    name: str
    text: str

    @property
    def block(self) -> str:
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", self.text)), default=0))
        name = " ".join(self.name.split())[:200] or "with no name"
        text = self.text.replace("\r\n", "\n").removesuffix("\n")
        return f"Attached file {name}:\n{fence}\n{text}\n{fence}"


def with_attachments(text: str, attached: str) -> str:
    """`attached` is the page's JSON list of names and texts."""
    try:
        files = TypeAdapter(list[Attachment]).validate_json(attached) if attached.strip() else []
    except ValidationError:
        raise Refusal("request/invalid", "The attached files could not be read. Attach them again.") from None
    if len(files) > MOST_FILES:
        raise Refusal("request/invalid", f"A message can have at most {MOST_FILES} attached files.")
    return "\n\n".join(part for part in (text, *(file.block for file in files)) if part)


def split_attachments(message: str) -> tuple[str, list[Attachment]]:
    """What was typed, and the files."""
    typed, files, position = "", list[Attachment](), 0
    while start := _START.search(message, position):
        closing = f"\n{start[2]}"
        if (end := message.find(closing, start.end())) < 0:
            break
        typed += message[position : start.start()]
        files.append(Attachment(start[1], message[start.end() : end]))
        position = end + len(closing)
    return typed + message[position:], files
