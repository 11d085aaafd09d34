"""Who is asking, and which runs are theirs to see. Every page, socket, API route and kill asks here."""

import ipaddress
import secrets
from dataclasses import dataclass
from importlib import import_module

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Case, Q, When
from django.dispatch import receiver
from django.http import HttpRequest, parse_cookie

from runs import db
from runs.kernel.errors import Refusal
from runs.models import Run, Session
from runs.models.run import RunQuerySet

VISITOR_PREFIX = "visitor:"


def not_found(what: str) -> Refusal:
    """The same for what does not exist and for what is someone else's."""
    return Refusal("not_found", f"There is no such {what}.", 404)


@dataclass(frozen=True)
class Caller:
    id: str  # Stored as the owner of what it starts.
    name: str
    is_admin: bool = False
    tenants: frozenset[str] = frozenset()

    @property
    def is_visitor(self) -> bool:
        return self.id.startswith(VISITOR_PREFIX)

    @property
    def visitor_id(self) -> str:
        """The owner of what it starts on a visitor's terms. Such runs count toward the visitors' budgets."""
        return self.id if self.is_visitor else VISITOR_PREFIX + self.id

    @property
    def ids(self) -> list[str]:
        return sorted({self.id, self.visitor_id})

    def owns(self, owner: str) -> bool:
        return owner in self.ids

    def belongs_to(self, tenant: str) -> bool:
        return self.is_admin or tenant in self.tenants

    def runs(self) -> RunQuerySet:
        runs = Run.objects.all()
        if self.is_admin:
            return runs
        own = Q(owner__in=self.ids)
        if not self.tenants:
            return runs.filter(own, tenant=None)
        # A former member's own runs stay with the tenant.
        seen = (own & Q(tenant=None)) | (Q(tenant__in=self.tenants) & (own | Q(private=False)))
        if db.ON_POSTGRESQL:
            return runs.filter(seen)
        # Shown the OR, SQLite reads and sorts every run of these tenants, and passes over the query's own index.
        return runs.filter(Case(When(seen, then=True), default=False))

    def run(self, run_id: str) -> Run:
        if run := self.runs().select_related("setup").filter(id=run_id).first():
            return run
        raise not_found("run")

    def session(self, session_id: str) -> Session:
        """A session's events and conversation span its runs, so all of them must be the caller's to see."""
        session = Session.objects.filter(id=session_id).first()
        if session and (self.is_admin or self._may_see(session)):
            return session
        raise not_found("session")

    def _may_see(self, session: Session) -> bool:
        related = session.tenant_id in self.tenants if session.tenant_id else self.owns(session.owner)
        return related and not session.runs.filter(private=True).exclude(owner__in=self.ids).exists()


OPERATOR = Caller("command-line", "the command line", is_admin=True)


_VISITOR_KEY = "visitor"
STRANGER = Caller(f"{VISITOR_PREFIX}unknown", "a visitor")  # Owns nothing: a visitor is named before their first run.


def caller_of(request: HttpRequest) -> Caller:
    user = request.user
    if user.is_authenticated:
        tenants = frozenset(user.tenants.values_list("id", flat=True))
        return Caller(_id_of(user), user.get_username(), user.is_superuser, tenants)
    visitor = request.session.get(_VISITOR_KEY)
    return Caller(VISITOR_PREFIX + visitor, f"visitor {visitor[:4]}") if visitor else STRANGER


def _id_of(user: User) -> str:
    return f"user:{user.pk}"


@receiver(auth.user_logged_in)
def _keep_what_the_visitor_made(request: HttpRequest, user: User, **_: object) -> None:
    if visitor := request.session.pop(_VISITOR_KEY, None):
        with transaction.atomic():
            runs = Run.objects.filter(owner=VISITOR_PREFIX + visitor)
            Session.objects.filter(id__in=runs.values("session")).update(owner=VISITOR_PREFIX + _id_of(user))
            runs.update(owner=VISITOR_PREFIX + _id_of(user))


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
