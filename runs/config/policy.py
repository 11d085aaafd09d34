"""The stored host policy: every save is kept, and literal credentials are encrypted."""

import base64
import os
from collections.abc import Callable

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils.crypto import salted_hmac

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
    return parse_host(_map_literals(policy.document, lambda _, sealed: _unseal(sealed)))


def host_in_force() -> Host:
    return host_of(revision())


def keyring_of(host: Host) -> Keyring:
    return Keyring(host.credentials, [settings.PLNT.admin_token, *stray_keys_in(host.document()).values()])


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
    return _map_literals(policy.document, lambda _name, _sealed: PLACEHOLDER)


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

    return _append(latest, _map_literals(host.document(), seal), by, note)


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


def _cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(salted_hmac("planter.credentials", "", algorithm="sha256").digest()))


def _unseal(sealed: str) -> str:
    try:
        return _cipher().decrypt(sealed).decode()
    except InvalidToken:
        return " "  # The secret key has changed. A run that needs this credential is told to have it entered again.
