"""How two host documents differ, and how two people's edits of one are joined."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.http import Http404

from runs.config import policy
from runs.kernel.limits.catalog import CATALOG, Limit
from runs.kernel.limits.units import raw_unit, spell
from runs.kernel.text import Json, encode
from runs.models import HostPolicy

Path = tuple[str, ...]
ABSENT: Any = sentinel("ABSENT")


@dataclass(frozen=True)
class Change:
    """In words, and never with a secret."""

    path: Path
    before: str
    after: str
    raw: str  # A limit's new value, as the document has it.

    @property
    def limit(self) -> Limit | None:
        return _limit_at(self.path)

    @property
    def name(self) -> str:
        return self.limit.name if self.limit else ".".join(self.path)


def stored_revision(number: object) -> HostPolicy:
    """Revision 0 is the empty policy that an installation starts with."""
    text = str(number)
    if text.isdecimal() and len(text) < 10 and (found := policy.revision(int(text))).number == int(text):
        return found
    raise Http404


def changes_in(revision: HostPolicy) -> list[Change]:
    return changes_between(policy.revision(revision.number - 1).document, revision.document)


def changes_between(before: Json, after: Json) -> list[Change]:
    old, new = dict(_leaves(before)), dict(_leaves(after))
    return [
        _change(path, was, now)
        for path in old | new
        if (was := old.get(path, ABSENT)) != (now := new.get(path, ABSENT))
    ]


def merge(base: Any, mine: Any, theirs: Any) -> Any:
    """`theirs`, with whatever `mine` changed since `base`. Where both changed one key, mine is taken."""
    if mine == base:
        return theirs
    if theirs == base or not (isinstance(mine, dict) and isinstance(theirs, dict)):
        return mine
    sides = (base if isinstance(base, dict) else {}, mine, theirs)
    merged = {key: merge(*(side.get(key, ABSENT) for side in sides)) for key in theirs | mine}
    return {key: value for key, value in merged.items() if value is not ABSENT}


def when_unset(limit: Limit) -> str:
    return "off" if limit.scope == "optional" else f"{spell(limit, limit.ceiling or limit.default)} (built in)"


def _leaves(table: Json, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value


def _limit_at(path: Path) -> Limit | None:
    return CATALOG.get(path[-1]) if path[0] == "limits" else None


def _change(path: Path, was: Any, now: Any) -> Change:
    unit = raw_unit(limit) if (limit := _limit_at(path)) and now is not ABSENT else ""
    after = _words(path, now, "a secret" if was is ABSENT else "a secret, set anew")
    return Change(path, _words(path, was, "a secret"), after, unit and f"{now:,} {unit}")


def _words(path: Path, value: Any, secret: str) -> str:
    if limit := _limit_at(path):
        return when_unset(limit) if value is ABSENT else spell(limit, value)
    if value is ABSENT or value is None:
        return "not set"
    if (path[0], path[-1]) == ("notify", "url"):
        value = policy.shown_address(value)
    return secret if (path[0], path[-1]) == ("credentials", "literal") else encode(value).decode()
