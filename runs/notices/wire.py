"""A notice as its receiver gets it: Standard Webhooks' body and headers, or a Slack message."""

import base64
import hmac
import html
import time

from runs.config.address import known_address
from runs.kernel.limits.units import dollars
from runs.kernel.text import Json, encode
from runs.models.outbox import Notice


def body_of(notice: Notice, format: str) -> bytes:
    url = known_address() + path_of(notice)
    if format == "slack":
        return encode(_slack_message(in_words(notice), url))
    return encode({"type": notice.type, "timestamp": notice.created_at.isoformat(), "data": notice.data | {"url": url}})


def headers_of(notice: Notice, body: bytes, key: bytes | None) -> dict[str, str]:
    """The id is the same on every try, so that a receiver can tell a repeat. The time is this try's."""
    id, timestamp = f"msg_{notice.id}", str(int(time.time()))
    headers = {
        "content-type": "application/json",
        "user-agent": "planter",
        "webhook-id": id,
        "webhook-timestamp": timestamp,
    }
    if key:
        signature = hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
    return headers


def path_of(notice: Notice) -> str:
    """The page on which to act on it."""
    if run_id := notice.data.get("run_id"):
        return f"/runs/{run_id}/"
    if tenant := notice.data["tenant"]:
        return f"/tenants/{tenant}/"
    return "/notices/" if notice.type == "test" else "/spend/"


def in_words(notice: Notice) -> str:
    data = notice.data
    match notice.type:
        case "budget_near":
            return f"{_budget(data)} is nearly spent: {_use(data)}."
        case "budget_spent":
            return f"{_budget(data)} has run out: {_use(data)}. Calls that do not fit are refused."
        case "approval_requested":
            return f"{_run(data)} waits for a person to allow {data.get('tool', 'a call')}."
        case "run_failed":
            cause = data.get("limit") or data.get("code")
            return f"{_run(data)} ended without an answer: {cause or data['outcome']}."
    return "This is a test notice from Planter."


def _budget(data: Json) -> str:
    period = "daily" if data["period"] == "day" else "monthly"
    return f"The {period} budget of {data['tenant'] or 'the playground'}"


def _use(data: Json) -> str:
    if data["unit"] == "tokens":
        return f"{data['charged']:,} of {data['limit']:,} tokens are used"
    return f"{dollars(data['charged'])} of {dollars(data['limit'])} is charged"


def _run(data: Json) -> str:
    run = "A private run" if data["private"] else f"A run of {data['bundle']}"
    return f"{run} for {data['tenant']}" if data["tenant"] else run


def _slack_message(words: str, url: str) -> Json:
    """Slack shows the blocks, where plain text can neither format, link nor mention. `text` is for its alerts."""
    link = f"<{html.escape(url, quote=False)}|Open in Planter>"
    return {
        "text": f"{html.escape(words, quote=False)} {link}",
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": words, "emoji": False}},
            {"type": "context", "elements": [{"type": "mrkdwn", "text": link, "verbatim": True}]},
        ],
        "unfurl_links": False,
    }
