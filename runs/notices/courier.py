"""Sending notices. Each is delivered at least once: a process that dies in the middle of a try leaves it due.

What is stored of a try is in Planter's own words. A library's may quote the address, and a reply's body anything.
"""

import asyncio
import logging
import ssl
from datetime import timedelta
from typing import NamedTuple

import httpx
from django.utils import timezone

from runs import db
from runs.config import policy, receivers
from runs.config.cache import ConfigCache
from runs.kernel.documents.host_schema import Receiver
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Stop
from runs.kernel.providers.transport import proxy_for
from runs.models.outbox import LONGEST_PAUSE, MOST_TRIES, RECEIVER_REMOVED, Notice, pause_after
from runs.notices import wire

logger = logging.getLogger(__name__)
TRY_SECONDS = 10
HOLD_SECONDS = 2 * TRY_SECONDS
_TLS = httpx.create_ssl_context()


class Result(NamedTuple):
    words: str
    is_delivered: bool = False
    is_final: bool = False  # No other try could do better.
    least_pause: timedelta = timedelta()


async def send_due(receiver: str) -> None:
    """Oldest first. It stops at a failure, so a receiver that is down gets few requests, however many notices wait."""
    while taken := await db.call(Notice.objects.filter(receiver=receiver).take, 1, HOLD_SECONDS):
        result = await _try(taken[0])
        await db.call(_record, taken[0], result)
        if not (result.is_delivered or result.is_final):
            return


async def send_test(receiver: str) -> Notice:
    """Tried once, now, and listed with the others."""
    notice = Notice(receiver=receiver, type="test", data={"tenant": None}, tries=1)
    result = await _try(notice)
    notice.cause, notice.result = notice.id, result.words
    notice.delivered_at = timezone.now() if result.is_delivered else None
    await db.call(notice.save)
    return notice


def _in_force() -> tuple[dict[str, Receiver], Keyring]:
    host = policy.host_in_force()
    return host.notify, policy.keyring_of(host)


async def _try(notice: Notice) -> Result:
    in_force, keyring = await db.read(lambda: ConfigCache.current().get(_in_force))
    receiver = in_force.get(notice.receiver)
    if receiver is None:
        return Result(RECEIVER_REMOVED, is_final=True)
    if notice.type != "test" and not receiver.wants(notice.type, notice.data["tenant"]):
        return Result("The receiver no longer gets such notices.", is_final=True)
    if policy.PLACEHOLDER in receiver.url:
        return Result("Planter's secret key has changed, so the address must be entered again.")
    try:
        async with asyncio.timeout(TRY_SECONDS):
            return await _sign_and_post(notice, receiver, keyring)
    except TimeoutError:
        return Result(f"It did not answer within {TRY_SECONDS} s.")
    except Stop as unavailable:
        return Result(f"{unavailable.message} {unavailable.hint}"[:300])
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        return Result(_in_words(error))


async def _sign_and_post(notice: Notice, receiver: Receiver, keyring: Keyring) -> Result:
    key = None
    if receiver.credential and not (key := receivers.signing_key(await keyring.secret(receiver.credential))):
        return Result(f"The credential {receiver.credential} {receivers.SECRET_RULE}")
    address, body = httpx.URL(receiver.url), wire.body_of(notice, receiver.format)
    client = httpx.AsyncClient(
        verify=_TLS, proxy=proxy_for(address), trust_env=False, follow_redirects=False, timeout=None
    )
    async with (
        client,
        client.stream("POST", address, content=body, headers=wire.headers_of(notice, body, key)) as reply,
    ):
        return _result_of(reply)


def _result_of(reply: httpx.Response) -> Result:
    words = f"It answered {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}".strip()
    if reply.is_success:
        return Result(f"{words}.", is_delivered=True)
    if reply.is_redirect:
        return Result(f"{words}. Redirects are not followed: give the address that it leads to.")
    asked = reply.headers.get("retry-after", "")
    seconds = int(asked) if asked.isdecimal() and len(asked) < 10 else 0
    return Result(f"{words}.", least_pause=min(LONGEST_PAUSE, timedelta(seconds=seconds)))


def _in_words(error: Exception) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        return "No secure connection could be made. Check the address's scheme, and its certificate."
    if isinstance(error, httpx.ProxyError):
        return "The proxy refused the connection."
    if isinstance(error, httpx.ConnectError):
        return "Its name was not found, or nothing accepted the connection."
    if isinstance(error, httpx.HTTPError | OSError):
        return "The connection was lost before it answered."
    return "Its address, or the proxy's, cannot be used."


def _record(notice: Notice, result: Result) -> None:
    now, due_at = timezone.now(), None
    if not (result.is_delivered or result.is_final):
        if notice.tries < MOST_TRIES:
            due_at = now + max(pause_after(notice.tries), result.least_pause)
        else:
            logger.warning("The notice %s was given up after %d tries. %s", notice, notice.tries, result.words)
    undelivered = Notice.objects.filter(id=notice.id, delivered_at=None)
    undelivered.update(due_at=due_at, result=result.words, delivered_at=now if result.is_delivered else None)
