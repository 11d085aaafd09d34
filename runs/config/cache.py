"""Configuration, remembered between requests.

Saving or deleting any row that a run's start or a caller's rights depend on changes one token, in the same transaction.
So a request needs one tiny query to know that what this process remembers is current, whichever process made the
change. Change these rows with `save` and `delete`, never with `QuerySet.update`.
"""

import asyncio
import secrets
from collections.abc import Callable, Hashable
from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session as SignIn
from django.db import connection, transaction
from django.db.models.signals import m2m_changed, post_delete, post_save
from django.utils import timezone

from runs import db
from runs.models import ApiKey, Bundle, ConfigVersion, Controls, HostPolicy, Install, Tenant, Workspace

MOST_REMEMBERED = 2000


class ConfigCache:
    _latest: ConfigCache | None = None
    _next_query: asyncio.Task[ConfigCache] | None = None

    def __init__(self, token: str | None) -> None:
        self._token = token
        self._known: dict[Hashable, Any] = {}

    @classmethod
    def current(cls) -> ConfigCache:
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT token FROM {ConfigVersion._meta.db_table}")
            token = (cursor.fetchone() or [None])[0]
        latest = cls._latest
        if latest is None or latest._token != token or len(latest._known) > MOST_REMEMBERED:
            latest = cls._latest = cls(token)
        return latest

    @classmethod
    async def read(cls) -> ConfigCache:
        """`current`, from the event loop. Callers share a query, but not one that has begun: it may be too old."""

        async def query() -> ConfigCache:
            cls._next_query = None
            return await db.read(cls.current)

        if cls._next_query is None or cls._next_query.done():
            cls._next_query = asyncio.create_task(query())
        return await asyncio.shield(cls._next_query)

    @classmethod
    def forget(cls) -> None:
        cls._latest = None

    @property
    def is_latest(self) -> bool:
        """As far as this process knows, without a query."""
        return self is ConfigCache._latest

    def get[T](self, load: Callable[..., T], *args: Hashable) -> T:
        """`load(*args)`, run once. A failure is not remembered."""
        if (load, args) not in self._known:
            self._known[load, args] = load(*args)
        value: T = self._known[load, args]
        return value

    async def aget[T](self, load: Callable[..., T], *args: Hashable) -> T:
        return self.get(load, *args) if (load, args) in self._known else await db.call(self.get, load, *args)

    async def aread[T](self, load: Callable[..., T], *args: Hashable) -> T:
        """As `aget`, for a `load` that writes nothing. It does not wait behind those that do."""
        return self.get(load, *args) if (load, args) in self._known else await db.read(self.get, load, *args)


def _changed(**_: object) -> None:
    ConfigVersion(pk=1, token=secrets.token_hex(16)).save()
    transaction.on_commit(ConfigCache.forget)


def _user_saved(*, created: bool, update_fields: frozenset[str] | None, **_: object) -> None:
    if not created and update_fields != frozenset(["last_login"]):
        _changed()


def _members_changed(*, action: str, **_: object) -> None:
    if action.startswith("post_"):
        _changed()


def _sign_in_deleted(*, instance: SignIn, **_: object) -> None:
    """Not for a visitor's cookie, or anyone could keep every process from remembering."""
    if instance.expire_date > timezone.now() and SESSION_KEY in instance.get_decoded():
        _changed()


def watch_configuration() -> None:
    for model in ApiKey, Bundle, Controls, HostPolicy, Install, Tenant, Workspace:
        post_save.connect(_changed, sender=model)
        post_delete.connect(_changed, sender=model)
    post_save.connect(_user_saved, sender=User)
    post_delete.connect(_changed, sender=User)
    m2m_changed.connect(_members_changed, sender=Tenant.members.through)
    post_delete.connect(_sign_in_deleted, sender=SignIn)
