"""Column types and ids that several models share."""

import json
import secrets
import time
from datetime import datetime
from typing import Any

from django.core.validators import RegexValidator
from django.db import models

from runs.kernel.documents.parsing import NAME_PATTERN, NAME_RULE
from runs.kernel.text import encode

valid_name = RegexValidator(NAME_PATTERN.replace("$", r"\Z"), f"A name {NAME_RULE}.")


def id_floor(moment: datetime | float) -> str:
    """Ids start with their time, so they sort by it, and every id made since `moment` is at least this."""
    seconds = moment.timestamp() if isinstance(moment, datetime) else moment
    return f"{int(seconds * 1_000_000):013x}"


def new_id() -> str:
    return id_floor(time.time()) + secrets.token_hex(10)[1:]


def json_text(value: Any) -> str | None:
    return None if value is None else encode(value).decode()


class JsonText(models.Field):
    """JSON kept as text. PostgreSQL's own type reorders keys and refuses some strings that models write."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return json_text(value)
