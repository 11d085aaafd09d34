"""A draft of the host document, in which one model or tool server is added, changed or removed."""

import copy
import itertools
import re
from collections.abc import Mapping

from runs.config import policy
from runs.kernel.documents.host import FromCredential, Host, HttpTransport, Model, ToolServer, check_host
from runs.kernel.documents.parsing import Fault
from runs.kernel.providers.target import Target
from runs.kernel.text import Json
from runs.models import HostPolicy

Place = tuple[str, ...]  # The path, inside a provider's entry, of a table that names a credential.
KeySources = Mapping[Place, Json]  # Each is a credential's table. The placeholder keeps the secret stored there.


class HostEdit:
    """Stored secrets are placeholders in it. A change raises `Fault`, and then leaves the draft as it was."""

    def __init__(self, revision: int | None = None) -> None:
        self.revision = policy.revision(revision)
        self.in_force = check_host(policy.export(self.revision))
        self.host = self.in_force

    def entry(self, alias: str) -> Json:
        """The provider as the document has it."""
        return self.host.install[alias].model_dump(by_alias=True, exclude_unset=True)

    def key_sources(self, alias: str) -> dict[Place, Json]:
        names = credentials_of(self.host.install.get(alias))
        return {place: self.host.credentials[name].model_dump(exclude_none=True) for place, name in names.items()}

    def check_is_free(self, alias: str) -> None:
        if alias in self.host.install:
            raise Fault(["install", alias], f"{alias} is installed already; choose another alias")

    def remove(self, alias: str) -> None:
        document = self.host.document()
        self._drop_own_credentials(document, alias, keeping=set())
        del document["install"][alias]
        self.host = check_host(document)

    def has_changed(self, alias: str, since: int) -> bool:
        """Saves that left this provider and its keys alone are no conflict: the draft has them already."""
        return _stored(policy.revision(since), alias) != _stored(self.revision, alias)

    def save(self, by: str, note: str) -> None:
        policy.save(self.host, by, based_on=self.revision.number, note=note)

    def with_secrets(self) -> Host:
        """The draft, fit to be checked."""
        stored = policy.host_of(self.revision).credentials
        credentials = {
            name: stored[name] if credential.literal == policy.PLACEHOLDER else credential
            for name, credential in self.host.credentials.items()
        }
        return check_host(self.host.document() | {"credentials": credentials})

    def _put(self, document: Json, alias: str, entry: Json, sources: KeySources) -> None:
        """Make `document`, with this entry in it, the draft. The entry itself names no credential."""
        names, before = credentials_of(self.host.install.get(alias)), self.key_sources(alias)
        kept = {place: names[place] for place, source in sources.items() if before.get(place) == source}
        self._drop_own_credentials(document, alias, keeping=set(kept.values()))
        document["install"][alias] = copy.deepcopy(entry)
        for place, source in sources.items():
            table = document["install"][alias]
            for key in place:
                table = table.setdefault(key, {})
            table["credential"] = kept.get(place) or _add_credential(document, alias, source)
        host = check_host(document)
        for place, source in sources.items():
            if source.get("literal") == policy.PLACEHOLDER:
                self._check_stored_key(alias, place, host, is_stored=place in kept)
        self.host = host

    def _check_stored_key(self, alias: str, place: Place, host: Host, *, is_stored: bool) -> None:
        path = ["install", alias, *place, "credential"]
        if not is_stored:
            raise Fault(path, "paste the key, or choose another source for it")
        if (was := recipient_of(self.host.install[alias])) != (now := recipient_of(host.install[alias])):
            raise Fault(path, f"the stored key is for {was}; to send a key to {now}, paste it again")

    def _drop_own_credentials(self, document: Json, alias: str, keeping: set[str]) -> None:
        for name in set(credentials_of(self.host.install.get(alias)).values()) - keeping:
            if users_of(self.host, name) == [alias] and not signers_with(self.host, name):
                del document["credentials"][name]


def credentials_of(provider: Model | ToolServer | None) -> dict[Place, str]:
    """The name of each credential that it uses."""
    if provider is None:
        return {}
    if isinstance(provider, Model):
        key: dict[Place, str] = {(): provider.credential} if provider.credential else {}
        return key | _credentials_in(("headers",), provider.headers)
    transport = provider.transport
    if isinstance(transport, HttpTransport):
        return {("transport",): transport.credential} if transport.credential else {}
    return _credentials_in(("transport", "env"), transport.env)


def users_of(host: Host, credential: str) -> list[str]:
    return [alias for alias, provider in host.install.items() if credential in credentials_of(provider).values()]


def signers_with(host: Host, credential: str) -> list[str]:
    """The receivers whose notices it signs."""
    return [name for name, receiver in host.notify.items() if receiver.credential == credential]


def recipient_of(provider: Model | ToolServer) -> str:
    """The address or program that gets its keys. An address is without its query, which may hold a secret."""
    if isinstance(provider, Model):
        return Target(provider, None, None).address
    transport = provider.transport
    return re.split("[?#]", transport.url)[0] if isinstance(transport, HttpTransport) else transport.command


def _credentials_in(place: Place, table: Mapping[str, str | FromCredential]) -> dict[Place, str]:
    return {(*place, name): value.credential for name, value in table.items() if isinstance(value, FromCredential)}


def _add_credential(document: Json, alias: str, source: Json) -> str:
    credentials = document.setdefault("credentials", {})
    # An ill-formed alias is a fault of its own, and must not be reported as the credential's.
    stem = re.sub(r"[^A-Za-z0-9._-]", "", alias)[:50].lstrip("._-") or "provider"
    names = (f"{stem}-key{number if number > 1 else ''}" for number in itertools.count(1))
    name = next(name for name in names if name not in credentials)
    credentials[name] = source
    return name


def _stored(revision: HostPolicy, alias: str) -> object:
    """With its secrets, which are encrypted differently each time."""
    host = policy.host_of(revision)
    provider = host.install.get(alias)
    return provider, [host.credentials[name] for name in credentials_of(provider).values()]
