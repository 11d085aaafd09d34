"""Log lines: plain for a terminal, or one JSON object each for a collector."""

import json
import logging
import re
from datetime import UTC, datetime

from django.conf import settings

from runs.kernel.documents.keyring import REDACTED, Keyring

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "request"}
# What a library's error may quote: a sign-in link, a tenant's key, a bearer token, or the password in a URL.
_SECRET = re.compile(r"(/sign-in/\d+/|\bplnt_|\bBearer |://[^\s/:@]{0,200}:(?=[^\s/@]{1,500}@))[^\s/@'\"\\]+")


def _scrub(text: str) -> str:
    return Keyring({}, [settings.PLNT.admin_token, settings.SECRET_KEY]).scrub(_SECRET.sub(rf"\1{REDACTED}", text))


class PlainFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        return _scrub(super().format(record))


class JsonFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        logging.captureWarnings(True)  # Or Python would print them among the JSON.

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _scrub(record.getMessage()),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info:
            line["exception"] = _scrub(self.formatException(record.exc_info))
        return json.dumps(line, default=str)
