"""Planter's environment variables, read and checked once. A bad one stops the start."""

import contextlib
import ipaddress
import math
import os
import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

LEAST_TOKEN_CHARACTERS = 20
LEAST_DIFFERENT_CHARACTERS = 8
_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


@dataclass(frozen=True)
class Environment:
    home: Path
    secret_key: str
    admin_token: str
    url: str
    allowed_hosts: list[str]
    proxies: int
    read_only: bool
    workspace_max_bytes: int
    parent: dict[str, Any]
    max_live_runs: int
    max_queued_runs: int
    lease_seconds: int
    drain_seconds: int
    retention_days: int | None
    json_logs: bool
    tracing: bool
    database: dict[str, Any] | None
    redis_url: str

    @property
    def cluster(self) -> bool:
        return bool(self.redis_url)

    @property
    def https(self) -> bool:
        return self.url.startswith("https:")

    @property
    def names_a_public_address(self) -> bool:
        hosts = [*self.allowed_hosts, urlsplit(self.url).hostname or "localhost"]
        return self.proxies > 0 or not all(map(is_loopback, hosts))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def read_environment() -> Environment:
    url, redis_url = _url("PLNT_URL", "http", "https").rstrip("/"), _url("REDIS_URL", "redis", "rediss", "unix")
    database_url = _url("DATABASE_URL", "postgres", "postgresql")
    if redis_url and not database_url:
        raise ImproperlyConfigured("REDIS_URL is set, so DATABASE_URL must name the cluster's PostgreSQL database")
    if urlsplit(url).path:
        raise ImproperlyConfigured("PLNT_URL must have no path: Planter is served at the root of its host")
    values: dict[str, Any] = {
        "admin_token": _token("PLNT_ADMIN_TOKEN"),
        "url": url,
        "allowed_hosts": _text("PLNT_ALLOWED_HOSTS").replace(",", " ").split(),
        "proxies": _whole("PLNT_PROXIES", int(url.startswith("https:")), least=0),
        "read_only": _switch("PLNT_READ_ONLY", default=True),
        "workspace_max_bytes": _whole("PLNT_WORKSPACE_MAX_MB", 200) * 1_000_000,
        "parent": {
            "max_concurrency": _whole("PLNT_MAX_CONCURRENCY", 3),
            "dynamic_roles": _switch("PLNT_PARENT_DYNAMIC_ROLES", default=False),
            "role_max_steps": _whole("PLNT_AGENT_MAX_STEPS", 6),
            "role_tokens": _whole("PLNT_AGENT_TOKENS", 12_000, most=10**12),
            "role_wall_seconds": _seconds("PLNT_AGENT_WALL_SECONDS", 120),
        },
        "max_live_runs": _whole("PLNT_MAX_LIVE_RUNS", 1000),
        "max_queued_runs": _whole("PLNT_MAX_QUEUED_RUNS", 1000, least=0),
        "lease_seconds": _whole("PLNT_LEASE_SECONDS", 15, least=2),
        "drain_seconds": _whole("PLNT_DRAIN_SECONDS", 600, least=0),
        "retention_days": _whole("PLNT_RETENTION_DAYS", 0, least=0, most=36_500) or None,
        "json_logs": _switch("PLNT_JSON_LOGS", default=False),
        "tracing": _wants_traces(),
        "database": environ.Env.db_url_config(database_url) if database_url else None,
        "redis_url": redis_url,
    }
    home = Path(_text("PLNT_HOME") or "~/.planter").expanduser().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Environment(home=home, secret_key=_text("PLNT_SECRET_KEY") or _stored_secret(home), **values)
    except OSError as error:
        raise ImproperlyConfigured(
            f"PLNT_HOME must be a folder that Planter can write: {home}: {error.strerror}"
        ) from None


def _wants_traces() -> bool:
    """OpenTelemetry's exporter reads these itself, and its other variables too."""
    if _text("OTEL_SDK_DISABLED").lower() == "true":
        return False
    whole = _url("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http", "https")
    return bool(whole or _url("OTEL_EXPORTER_OTLP_ENDPOINT", "http", "https"))


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()


def _bad(name: str, rule: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"{name} must be {rule}, not {_text(name)!r:.60}")


def _token(name: str) -> str:
    token = _text(name)
    if token and (len(token) < LEAST_TOKEN_CHARACTERS or len(set(token)) < LEAST_DIFFERENT_CHARACTERS):
        raise ImproperlyConfigured(
            f"{name} is too easy to guess, and whoever has it can run commands on this machine. It needs "
            f"{LEAST_TOKEN_CHARACTERS} or more random characters. Make one with: openssl rand -hex 24"
        )
    return token


def _switch(name: str, *, default: bool) -> bool:
    """Strict, since a misspelt value must not read as off."""
    value = _SWITCH.get(_text(name).lower()) if _text(name) else default
    if value is None:
        raise _bad(name, "1 or 0")
    return value


def _number(name: str, default: float) -> float:
    try:
        return float(_text(name) or default)
    except ValueError:
        return math.nan


def _whole(name: str, default: int, least: int = 1, most: int = 1_000_000) -> int:
    if not least <= (value := _number(name, default)) <= most or not value.is_integer():
        raise _bad(name, f"a whole number from {least} to {most}")
    return int(value)


def _seconds(name: str, default: float) -> float:
    if not 0 < (value := _number(name, default)) <= 1_000_000:
        raise _bad(name, "a number of seconds above 0")
    return value


def _url(name: str, *schemes: str) -> str:
    try:
        parts = urlsplit(_text(name))
        (parts.hostname or "").encode("idna")  # As the resolver will.
        fits = parts.scheme in schemes and parts.port != 0 and (parts.hostname or not parts.scheme.startswith("http"))
    except ValueError:
        fits = False
    if _text(name) and not fits:
        # Not echoed: it may hold a password.
        raise ImproperlyConfigured(f"{name} must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}")
    return _text(name)


def _stored_secret(home: Path) -> str:
    path = home / "secret_key"
    if not path.exists():
        # Linked into place whole, so that processes which start together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=home) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()
