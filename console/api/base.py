"""What the API's routes share."""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Query
from ninja.parser import Parser
from pydantic import AfterValidator, Field

from runs import db
from runs.kernel.documents.parsing import Fault, Section, parse_json
from runs.kernel.errors import Refusal
from runs.kernel.text import clean

Body = Section
Word = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(clean)]
# Where a list goes on from, in a query string.
ANY_NUMBER: Any = Query(0, ge=0, le=2**62)  # type: ignore[type-arg]
ANY_TEXT: Any = Query("", pattern=r"^[^\x00]*$")  # type: ignore[type-arg]


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        try:
            return parse_json(request.body)
        except Fault as fault:
            raise Refusal("request/invalid", str(fault)) from None


def in_thread[**P, T](route: Callable[P, T]) -> Callable[P, Awaitable[T]]:
    """For a route that is all database work."""

    @wraps(route)
    async def threaded(*args: P.args, **kwargs: P.kwargs) -> T:
        return await db.call(partial(route, *args, **kwargs))

    return threaded
