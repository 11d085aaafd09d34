"""Turns the host's credentials into secrets, and keeps those out of everything that is stored or shown."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path

from runs.kernel.documents.host import Credential
from runs.kernel.documents.parsing import read_text
from runs.kernel.documents.tokens import token_spans
from runs.kernel.errors import Refusal, Stop
from runs.kernel.text import encode

REDACTED = "[redacted]"
MASK = re.compile(r"\[redacted(?::[0-9a-f]{6})?\]")  # A token's mask has a tag, which tells it from others.
SHORTEST_SECRET = 7
_UNAVAILABLE = "host/credential_unavailable"
# What people enter for a local server that wants no key, as in "lm-studio" or "sk-no-key-required".
_PLACEHOLDER = re.compile(
    r"(?:[-_. ]|sk|api|key|token|no|not|none|null|needed|required|used|unused|set|empty|blank|dummy|fake|placeholder"
    r"|any|anything|nothing|whatever|ignored|default|example|redacted|change|me|your|here|local|localhost|lm|studio"
    r"|ollama|llama|cpp|vllm|localai|openai|x|abc|123|456)+",
    re.IGNORECASE,
)


def is_secret(key: str) -> bool:
    """False for a placeholder. It guards nothing, and scrubbing it would mangle ordinary text."""
    return len(key) >= SHORTEST_SECRET and not (len(key) <= 32 and _PLACEHOLDER.fullmatch(key))


class Keyring:
    def __init__(self, credentials: Mapping[str, Credential], other_secrets: Iterable[str] = ()) -> None:
        self._credentials = credentials
        self._secrets: list[str] = []
        for secret in other_secrets:
            self._remember(secret)
        for name, credential in credentials.items():
            # Even one that no run selects must be scrubbed. A pipe could block, so it waits until it is needed.
            if not credential.file or os.path.isfile(os.path.expanduser(credential.file)):
                with contextlib.suppress(Stop):
                    self._read(name)

    async def secret(self, name: str) -> str:
        """Read anew each time, so that a rotated file takes effect. Raises `Stop` with the fix."""
        if self._credentials[name].file is None:
            return self._read(name)
        # A daemon thread of its own: a read that never returns must use up no pool, and not hold up the exit.
        secret: Future[str] = Future()
        threading.Thread(target=self._read_into, args=(name, secret), daemon=True).start()
        return await asyncio.wrap_future(secret)

    def scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return text

    def mask(self, text: str) -> str:
        """A tool's output, as a model may see it: without the host's secrets, or anyone's tokens."""
        text = self.scrub(text)
        pieces, position = [], 0
        for start, end in token_spans(text):
            tag = hashlib.sha256(text[start:end].encode()).hexdigest()[:6]
            pieces += [text[position:start], f"[redacted:{tag}]"]
            position = end
        return "".join([*pieces, text[position:]])

    def masked_in(self, text: str) -> list[str]:
        """What stands in `text` behind each match of `MASK` in `mask(text)`, in order. It may be that very word."""
        known = re.findall("|".join([*map(re.escape, self._secrets), re.escape(REDACTED)]), text)
        scrubbed = self.scrub(text)
        spans = sorted([*token_spans(scrubbed), *(match.span() for match in MASK.finditer(scrubbed))])
        found = [scrubbed[start:end] for start, end in spans]
        return [known.pop(0) if value == REDACTED and known else value for value in found]

    def scrub_json(self, encoded: str) -> str:
        """A secret in it is replaced string by string, since one such as 1234567 could also match the syntax."""
        if self.scrub(encoded) == encoded:
            return encoded
        value = json.loads(encoded)
        if isinstance(value, dict):  # Its outer keys are Planter's own.
            return encode({key: self._scrub_value(member) for key, member in value.items()}).decode()
        return encode(self._scrub_value(value)).decode()

    def _scrub_value(self, value: object) -> object:
        if isinstance(value, dict):
            return {self.scrub(key): self._scrub_value(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self._scrub_value(member) for member in value]
        return self.scrub(value) if isinstance(value, str) else value

    def _read_into(self, name: str, secret: Future[str]) -> None:
        if secret.set_running_or_notify_cancel():
            try:
                secret.set_result(self._read(name))
            except Exception as error:
                secret.set_exception(error)

    def _read(self, name: str) -> str:
        credential = self._credentials[name]
        if credential.file:
            secret, fix = _read_file(name, credential.file), f"Put the key, alone, in {credential.file}."
        elif credential.env:
            secret = os.environ.get(credential.env, "")
            fix = f"Set {credential.env} in Planter's environment, and start it again."
        else:
            secret, fix = credential.literal or "", "Enter the key again, on the model's page or in the host document."
        secret = secret.strip()
        if is_secret(secret):
            self._remember(secret)
        if not secret:
            raise Stop("error", _UNAVAILABLE, f"The credential {name} has no value.", fix)
        if not secret.isprintable():
            raise Stop("error", _UNAVAILABLE, f"The credential {name} holds a line break or control character.", fix)
        return secret

    def _remember(self, secret: str) -> None:
        if len(secret) >= SHORTEST_SECRET and secret not in self._secrets:
            # Also as JSON spells it, since encoded payloads are searched too. Longest first: one may hold another.
            spellings = {*self._secrets, secret, encode(secret).decode()[1:-1]}
            self._secrets = sorted(spellings, key=len, reverse=True)


def _read_file(name: str, file: str) -> str:
    try:
        return read_text(Path(file).expanduser(), _UNAVAILABLE)
    except Refusal as refusal:
        message = f"The credential {name} cannot be read: {refusal.message}."
        raise Stop("error", _UNAVAILABLE, message, f"Put the key in {file}, readable by Planter.") from None
