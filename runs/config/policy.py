"""The stored host policy: every save is kept, and literal credentials and secret addresses are encrypted."""

import base64
import os
from collections.abc import Callable
from functools import partial

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils.crypto import salted_hmac

from runs.config import receivers
from runs.config.stray_keys import hide_keys
from runs.kernel.documents.host import INVALID, Host, parse_host
from runs.kernel.documents.keyring import Keyring
from runs.kernel.errors import Refusal
from runs.kernel.text import Json
from runs.models import AuditEntry, HostPolicy

PLACEHOLDER = "<stored>"


class StaleEdit(Refusal):
    def __init__(self) -> None:
        super().__init__("host/changed", "Someone else has saved the host policy meanwhile. Nothing was changed.", 409)


def revision(number: int | None = None) -> HostPolicy:
    """The revision in force, or a given one. Number 0 is the empty policy of a new installation."""
    rows = HostPolicy.objects.all() if number is None else HostPolicy.objects.filter(number=number)
    return rows.first() or HostPolicy(number=0, document={"install": {}, "limits": {}})


def host_of(policy: HostPolicy) -> Host:
    """With its secrets."""
    document = _map_literals(policy.document, lambda _, sealed: _unseal(sealed))
    return parse_host(_map_addresses(document, lambda _, entry: _unseal_address(entry["url"])))


def host_in_force() -> Host:
    return host_of(revision())


def keyring_of(host: Host) -> Keyring:
    addresses = [each.url for each in host.notify.values() if receivers.is_secret(each.url, each.format)]
    return Keyring(host.credentials, [settings.PLNT.admin_token, *stray_keys_in(host.document()).values(), *addresses])


def stray_keys_in(document: Json) -> dict[str, str]:
    """Each key that stands in clear where a credential's variable or file belongs, by its path."""
    return {
        f"credentials.{name}.{kind}": text
        for name, source in document.get("credentials", {}).items()
        for kind in ("env", "file")
        if (text := source.get(kind)) and hide_keys(text) != text and not os.path.exists(text)
    }


def export(policy: HostPolicy) -> Json:
    """With a placeholder for each secret."""
    document = _map_literals(policy.document, lambda _name, _sealed: PLACEHOLDER)
    return _map_addresses(document, lambda _, entry: _split_address(entry["url"])[0])


def save(host: Host, by: str, *, based_on: int | None = None, note: str = "") -> HostPolicy:
    """With `based_on`, refuses unless that revision is still the one in force."""
    latest = revision()
    if based_on not in (None, latest.number):
        raise StaleEdit
    for path, text in stray_keys_in(host.document()).items():
        if text not in stray_keys_in(latest.document).values():  # An old one must not block every other change.
            raise Refusal(INVALID, f'{path}: looks like the key itself; give that as "literal", to be stored encrypted')

    def seal(name: str, secret: str) -> str:
        kept: str | None = latest.document.get("credentials", {}).get(name, {}).get("literal")
        if kept and secret in (PLACEHOLDER, _unseal(kept)):
            return kept  # So that revisions differ only where the secret does.
        if secret != PLACEHOLDER:
            return _cipher().encrypt(secret.encode()).decode()
        raise Refusal(INVALID, f"credentials.{name}.literal: is a placeholder, but no such secret is stored")

    document = _map_addresses(_map_literals(host.document(), seal), partial(_seal_address, latest))
    _check_signing_secrets(document, latest)
    return _append(latest, document, by, note)


def revert(number: int, by: str, *, based_on: int) -> HostPolicy:
    latest = revision()
    if based_on != latest.number:
        raise StaleEdit
    return _append(latest, revision(number).document, by, f"Reverted to revision {number}")


def _append(latest: HostPolicy, document: Json, by: str, note: str) -> HostPolicy:
    try:
        with transaction.atomic():
            # The number is the key, so of two saves that start from one revision, one fails.
            saved = HostPolicy.objects.create(number=latest.number + 1, document=document, saved_by=by, note=note[:200])
            AuditEntry.note(by, "policy.save", saved.number, detail=note)
    except IntegrityError:
        raise StaleEdit from None
    return saved


def _map_literals(document: Json, change: Callable[[str, str], str]) -> Json:
    if "credentials" not in document:
        return document
    credentials = {
        name: {"literal": change(name, source["literal"])} if source.get("literal") else source
        for name, source in document["credentials"].items()
    }
    return document | {"credentials": credentials}


def _map_addresses(document: Json, change: Callable[[str, Json], str]) -> Json:
    if "notify" not in document:
        return document
    notify = {name: entry | {"url": change(name, entry)} for name, entry in document["notify"].items()}
    return document | {"notify": notify}


def shown_address(url: str) -> str:
    """A receiver's, stored or typed, without what may be secret."""
    return _without_path(url) if PLACEHOLDER in url or receivers.is_secret(url, None) else url


def _without_path(url: str) -> str:
    return f"{receivers.origin_of(url)}/{PLACEHOLDER}"


def _seal_address(latest: HostPolicy, name: str, entry: Json) -> str:
    """A secret address is stored as what an export shows, followed by the whole address, encrypted."""
    url: str = entry["url"]
    kept: str = latest.document.get("notify", {}).get(name, {}).get("url", "")
    shown, sealed = _split_address(kept)
    if sealed and url in (shown, _unseal(sealed)):
        return kept
    if PLACEHOLDER in url:
        raise Refusal(INVALID, f"notify.{name}.url: is a placeholder, but no such address is stored")
    if receivers.is_secret(url, entry.get("format")):
        return _without_path(url) + _cipher().encrypt(url.encode()).decode()
    return url


def _split_address(stored: str) -> tuple[str, str]:
    """What may be shown, and what is encrypted."""
    start, placeholder, sealed = stored.partition(PLACEHOLDER)
    return start + placeholder, sealed


def _unseal_address(stored: str) -> str:
    """If the secret key has changed, the placeholder stays."""
    shown, sealed = _split_address(stored)
    return (sealed and _unseal(sealed).strip()) or shown


def _check_signing_secrets(document: Json, latest: HostPolicy) -> None:
    """Only new ones: one that can no longer be decrypted must not block every other change."""
    known = _signing_secrets(latest.document).values()
    for name, sealed in _signing_secrets(document).items():
        if sealed not in known and receivers.signing_key(_unseal(sealed)) is None:
            raise Refusal(INVALID, f"credentials.{name}.literal: signs notices, so it {receivers.SECRET_RULE}")


def _signing_secrets(document: Json) -> dict[str, str]:
    """The literal ones, encrypted."""
    names = [entry["credential"] for entry in document.get("notify", {}).values() if entry.get("credential")]
    return {name: sealed for name in names if (sealed := document["credentials"][name].get("literal"))}


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(salted_hmac("planter.credentials", "", algorithm="sha256").digest()))


def _unseal(sealed: str) -> str:
    try:
        return _cipher().decrypt(sealed).decode()
    except InvalidToken:
        return " "  # The secret key has changed. A run that needs this credential is told to have it entered again.
