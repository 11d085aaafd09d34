"""Where a model's server is, from an address as people paste it: a whole endpoint, or what another client wanted."""

import re
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import parse_qsl, urlencode, urlsplit

from runs.kernel.documents.presets import PRESETS, Protocol

_OPENAI_TAIL = re.compile(r"(/chat/completions|/responses)?/*$")
_PASTED_TAILS = {
    "responses": _OPENAI_TAIL,
    "chat_completions": _OPENAI_TAIL,
    "messages": re.compile(r"(/v1)?(/messages)?/*$"),
    "ollama": re.compile(r"(/v1(/chat/completions)?|/api(/chat)?)?/*$"),
}
_PRIVATE_DOMAINS = (".localhost", ".local", ".localdomain", ".lan", ".home", ".home.arpa", ".internal", ".ts.net")


@lru_cache(maxsize=1024)
def locate(provider: str, protocol: Protocol, base_url: str | None) -> tuple[str, str]:
    """The address, and apart from it any query, which is never shown since it may hold a secret."""
    usual = PRESETS[provider].base_url or ""
    parts = urlsplit((base_url or usual).strip())
    path = _PASTED_TAILS[protocol].sub("", parts.path.rstrip("/") or urlsplit(usual).path, count=1)
    query = parts.query
    if provider == "azure":
        # The portal shows a deployment's own route and a dated api-version. The v1 API takes neither.
        path = re.sub(r"(/openai(/.*)?|/v1)?$", "", path, count=1) + "/openai/v1"
        query = urlencode([pair for pair in parse_qsl(query) if pair[0] != "api-version"])
    elif provider == "bedrock" and protocol == "messages":
        path = re.sub(r"(/openai|/anthropic)?$", "", path, count=1) + "/anthropic"
    elif provider == "bedrock" and not path.endswith("/v1"):
        path = path.removesuffix("/openai") + "/openai/v1"
    return f"{parts.scheme}://{parts.netloc}{path}", f"?{query}" if query else ""


def is_loopback(host: str) -> bool:
    if address := _as_ip(host):
        return address.is_loopback or address.is_unspecified
    return f".{host.rstrip('.')}".endswith(".localhost")


def is_private(host: str) -> bool:
    """Whether it can be seen, with no look-up, to be this machine or one on its own network."""
    if address := _as_ip(host):
        return not address.is_global
    return "." not in host or host.rstrip(".").endswith(_PRIVATE_DOMAINS)


def is_in_range(host: str, network: str) -> bool:
    """For a network such as 10.0.0.0/8. A name is in none."""
    address = _as_ip(host)
    try:
        return address is not None and address in ip_network(network, strict=False)
    except ValueError:
        return False


def _as_ip(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address
