"""Lists, a page at a time. A page is bounded by its bytes, so no list grows with what others have stored."""

from collections.abc import Iterable

from django.http import HttpResponse

from runs.kernel.text import encode

MOST_PAGE_BYTES = 4_000_000
ROWS_AT_ONCE = 8  # For rows that may each hold megabytes.


def page_response(name: str, items: Iterable[object]) -> HttpResponse:
    """`{name: [...]}`, with as many of the items as fit, and always the first. It reads no further than that."""
    page: list[bytes] = []
    room = MOST_PAGE_BYTES
    for item in map(encode, items):
        room -= len(item) + 1
        if room < 0 and page:
            break
        page.append(item)
    return HttpResponse(b'{"%s":[%s]}' % (name.encode(), b",".join(page)), "application/json")
