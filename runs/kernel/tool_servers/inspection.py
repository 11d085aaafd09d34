"""A look at a server outside any run: whether it starts, and what it offers. No tool is called."""

import asyncio
import tempfile
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

lazy from mcp import types

from runs.kernel.documents.host import Host, ToolServer
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Stop
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.units import spell_as
from runs.kernel.terms.resolve import installed_ceiling
from runs.kernel.text import clean
from runs.kernel.tool_servers.launch import resolve
from runs.kernel.tool_servers.pool import load_sdk

GRACE_SECONDS = 0.5
SUMMARY_CHARACTERS = 140

Claim = Literal["reads", "writes", "destroys", ""]
_START = CATALOG["selection_validation_timeout_ms"]
_RISKS = {"writes": "changes things", "destroys": "is destructive"}


@dataclass(frozen=True)
class Offer:
    """One of a server's tools, as the server describes it."""

    name: str
    summary: str = ""
    claim: Claim = ""


@dataclass
class Inspection:
    problem: str | None = None
    offers: list[Offer] = field(default_factory=list)
    start_ms: int | None = None  # None if it did not start.


async def inspect_server(alias: str, server: ToolServer, keyring: Keyring, timeout_ms: int) -> Inspection:
    """Start the server, look for each of its mapped tools, and end it. An empty folder is its workspace."""
    connect = await load_sdk()
    clock = asyncio.get_running_loop().time
    found, connection = Inspection(), None
    with tempfile.TemporaryDirectory(prefix="planter-check-", ignore_cleanup_errors=True) as workspace:
        try:
            async with asyncio.timeout(timeout_ms / 1000):
                launch = await resolve(alias, server, keyring, workspace)
                started = clock()
                connection = connect(alias, server, launch, keyring, GRACE_SECONDS)
                listed = await connection.listing()
                found.start_ms = round((clock() - started) * 1000)
                found.offers = [_offer(tool, keyring) for tool in listed.values()]
                await connection.tools(list(server.remote_names))
        except TimeoutError:
            found.problem = f"The tool server {alias} did not answer within {spell_as('ms', timeout_ms)}."
        except Stop as stop:
            found.problem = keyring.scrub(f"{stop.message} {stop.hint}")
        finally:
            if connection:
                await connection.close(at_once=False)
    return found


def misdeclared(server: ToolServer, offers: Iterable[Offer]) -> list[str]:
    """A warning for each tool that is declared `read` against its server's own word."""
    return [
        f"{offer.name} is declared read, but its server says that it {_RISKS[offer.claim]}. Read-only sessions can "
        "call it until its effect is write."
        for offer in offers
        if offer.claim in _RISKS and offer.name in server.tools and server.tools[offer.name].effect == "read"
    ]


def too_slow_for_a_run(found: Inspection, host: Host) -> list[str]:
    """A warning, if a run would have given up on this start."""
    allowed = installed_ceiling(_START, host) or _START.default or 0
    if found.start_ms is None or found.start_ms <= allowed:
        return []
    return [
        f"It took {found.start_ms / 1000:.1f} s to start, and a run waits {spell_as('ms', allowed)}. If it is as slow "
        f"the next time, install it beforehand, or raise {_START.name} on the Ceilings page."
    ]


def _offer(tool: types.Tool, keyring: Keyring) -> Offer:
    start = keyring.mask(clean(tool.description or ""))[: 10 * SUMMARY_CHARACTERS]
    return Offer(tool.name, textwrap.shorten(start, SUMMARY_CHARACTERS, placeholder="…"), _claim(tool.annotations))


def _claim(hints: types.ToolAnnotations | None) -> Claim:
    if hints is None:
        return ""
    if hints.read_only_hint:
        return "reads"  # The protocol gives the other hints no meaning then.
    if hints.destructive_hint:
        return "destroys"
    return "writes" if hints.read_only_hint is False else ""
