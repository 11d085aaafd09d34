"""The query string of a run list. A filter that was not understood would pass for one that matches everything."""

from typing import Literal

from django.http import QueryDict
from ninja import Schema
from pydantic import Field

from console.views.run_list.filters import Filters
from runs.kernel.errors import Refusal, Stopped
from runs.kernel.text import suggestion
from runs.models.run import RunQuerySet

_NO_NUL = r"^[^\x00]*$"


class RunQuery(Schema):
    bundle: str = Field("", pattern=_NO_NUL)
    outcome: Literal["ok", Stopped] | None = None
    since: str = Field("", description="Started at or after this ISO 8601 date or time. With no zone, UTC.")
    until: str = Field("", description="Started before this.")
    before: str = Field("", pattern=_NO_NUL, description="A run's id.")
    limit: int = Field(50, ge=1, le=200)

    def narrow(self, runs: RunQuerySet) -> RunQuerySet:
        period = Filters({"since": self.since, "until": self.until})
        for name in period.errors:
            forms = "2027-01-31 or 2027-01-31T09:00:00Z (in a URL, a + is written %2B)"
            raise Refusal("request/invalid", f"{name}: must be a date or a time, such as {forms}")
        conditions = {"bundle": self.bundle, "outcome": self.outcome, "id__lt": self.before}
        return period.narrow(runs).filter(**{name: value for name, value in conditions.items() if value})


def refuse_unknown(query: QueryDict) -> None:
    known = RunQuery.model_fields
    for name, values in query.lists():
        if name not in known:
            message = f"{name:.80}: unknown parameter{suggestion(name, known)}. The known ones are {', '.join(known)}."
            raise Refusal("request/invalid", message)
        if len(values) > 1:
            raise Refusal("request/invalid", f"{name}: is given {len(values)} times; give it once.")
