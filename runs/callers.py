"""Who a browser is: a signed-in user, or a visitor known by their session."""

import ipaddress
import secrets
from importlib import import_module

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, parse_cookie

from runs.access import VISITOR_PREFIX, Caller

_VISITOR_KEY = "visitor"
STRANGER = Caller(f"{VISITOR_PREFIX}unknown", "a visitor")  # Owns nothing: a visitor is named before their first run.


def caller_of(request: HttpRequest) -> Caller:
    user = request.user
    if user.is_authenticated:
        tenants = frozenset(user.tenants.values_list("id", flat=True))
        return Caller(f"user:{user.pk}", user.get_username(), user.is_superuser, tenants)
    visitor = request.session.get(_VISITOR_KEY)
    return Caller(VISITOR_PREFIX + visitor, f"visitor {visitor[:4]}") if visitor else STRANGER


def named_caller_of(request: HttpRequest) -> Caller:
    if not request.user.is_authenticated:
        request.session.setdefault(_VISITOR_KEY, secrets.token_hex(16))
    return caller_of(request)


def caller_of_cookie(header: str) -> Caller:
    request = HttpRequest()
    key = parse_cookie(header).get(settings.SESSION_COOKIE_NAME)
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(key)
    request.user = auth.get_user(request)
    return caller_of(request)


def address_of(peer: str, forwarded_for: str) -> str:
    """The client's, by which quotas are kept. Only what the operator's own proxies appended is believed."""
    hops = [*(hop.strip() for hop in forwarded_for.split(",") if hop.strip()), peer]
    try:
        address = ipaddress.ip_address(hops[max(0, len(hops) - 1 - settings.PLNT.proxies)])
    except ValueError:
        return peer
    if isinstance(address, ipaddress.IPv6Address):
        # One subscriber has a whole /64.
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
    return str(address)


def address_of_request(request: HttpRequest) -> str:
    return address_of(request.META.get("REMOTE_ADDR", ""), request.headers.get("x-forwarded-for", ""))
