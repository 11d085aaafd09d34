"""Untrusted text as HTML that holds no markup of its own, and makes a page fetch nothing."""

import re
from functools import cache
from html import escape
from typing import Any

from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

# Past these, text is shown plain, so that no answer can keep a thread busy.
MOST_MARKDOWN = 100_000
MOST_HIGHLIGHTED = 20_000
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]")
_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def markdown(text: str) -> SafeString:
    return mark_safe(_markdown().render(text) if len(text) <= MOST_MARKDOWN else f"<pre>{escape(text)}</pre>")


def without_marks(text: str) -> str:
    """Markdown's words alone."""
    pieces = []
    for block in _markdown().parse(text):
        pieces += [child.content or (" " if "break" in child.type else "") for child in block.children or [block]]
        pieces.append(" ")
    return "".join(pieces)


def visible(text: str) -> str:
    """With the characters spelled out that would hide or reorder what a person is asked to approve."""
    return _UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", text.replace("\r\n", "\n"))


def python(code: str) -> SafeString:
    return mark_safe(highlight(code, *_highlighter()).rstrip("\n") if len(code) <= MOST_HIGHLIGHTED else escape(code))


def diff(text: str) -> SafeString:
    lines = (
        f'<span class="{_DIFF_CLASSES.get(line[:1], "kept")}">{escape(line)}\n</span>'
        for line in text.removesuffix("\n").split("\n")
    )
    return mark_safe("".join(lines))


@cache
def _highlighter() -> tuple[Any, Any]:
    return PythonLexer(), HtmlFormatter(nowrap=True, classprefix="py-")


@cache
def _markdown() -> MarkdownIt:
    def code_block(code: str, language: str, _: str) -> str:
        return python(code) if language in ("python", "py") else ""

    parser = MarkdownIt("js-default", {"html": False, "highlight": code_block}).disable("image")
    parser.validateLink = lambda url: url.lower().startswith(("http://", "https://"))  # type: ignore[method-assign]
    for rule in "link_open", "th_open", "td_open", "heading_open", "heading_close":
        parser.add_render_rule(rule, _tamed)
    return parser


def _tamed(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> Any:
    token = tokens[index]
    token.attrs.pop("style", None)  # A cell's alignment, which the content security policy forbids.
    if token.type == "link_open":
        token.attrs |= {"rel": "noopener noreferrer nofollow", "target": "_blank", "title": token.attrs["href"]}
    if token.type.startswith("heading"):
        token.tag = "h3"  # Below the page's own.
    return renderer.renderToken(tokens, index, options, env)
