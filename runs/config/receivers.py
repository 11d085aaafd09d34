"""The secrets of a receiver of notices: the key that signs them, and sometimes its very address."""

import base64
import secrets
from urllib.parse import urlsplit

from runs.config.stray_keys import hide_keys

SECRET_RULE = "must be whsec_ followed by base64; make one with: echo whsec_$(openssl rand -base64 32)"
SLACK_HOST = "hooks.slack.com"
_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signing_key(secret: str) -> bytes | None:
    """None if it is not a secret in the form of Standard Webhooks, whose libraries also take one with no padding."""
    encoded = secret.strip().removeprefix(_PREFIX).rstrip("=")
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True) or None
    except ValueError:
        return None


def is_secret(url: str, format: str | None) -> bool:
    """Whoever knows a chat's address can post there. Other services, too, put a token in theirs."""
    parts = urlsplit(url)
    if format == "slack" or parts.hostname == SLACK_HOST:
        return True
    return any(hide_keys(piece) != piece for piece in (url, *parts.path.split("/"), *parts.query.split("=")))


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"
