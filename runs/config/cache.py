"""Configuration, remembered between requests.

Saving or deleting any row that a run's start depends on changes one token, in the same transaction. So a
request needs one tiny query to know that what this process remembers is current, whichever process made the change.
Change these rows with `save` and `delete`, never with `QuerySet.update`.
"""

import secrets
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from django.db import connection
from django.db.models.signals import post_delete, post_save

from runs import db
from runs.models import ApiKey, Bundle, Controls, HostPolicy, Install, Tenant, Workspace
from runs.models.policy import ConfigVersion

T = TypeVar("T")
MOST_REMEMBERED = 2000


class ConfigCache:
    _latest: "ConfigCache | None" = None

    def __init__(self, token: str | None) -> None:
        self._token = token
        self._known: dict[Hashable, Any] = {}

    @classmethod
    def current(cls) -> "ConfigCache":
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT token FROM {ConfigVersion._meta.db_table}")
            token = (cursor.fetchone() or [None])[0]
        latest = cls._latest
        if latest is None or latest._token != token or len(latest._known) > MOST_REMEMBERED:
            latest = cls._latest = cls(token)
        return latest

    def get(self, load: Callable[..., T], *args: Hashable) -> T:
        """`load(*args)`, run once. A failure is not remembered."""
        if (load, args) not in self._known:
            self._known[load, args] = load(*args)
        value: T = self._known[load, args]
        return value

    async def aget(self, load: Callable[..., T], *args: Hashable) -> T:
        return self.get(load, *args) if (load, args) in self._known else await db.call(self.get, load, *args)


def _changed(**_: object) -> None:
    ConfigVersion(pk=1, token=secrets.token_hex(16)).save()


def watch_configuration() -> None:
    for model in ApiKey, Bundle, Controls, HostPolicy, Install, Tenant, Workspace:
        post_save.connect(_changed, sender=model)
        post_delete.connect(_changed, sender=model)
