"""Who is asking, and which runs are theirs to see. Every page, socket, API route and kill asks here."""

from dataclasses import dataclass

from django.db.models import Q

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

    def belongs_to(self, tenant: str) -> bool:
        return self.is_admin or tenant in self.tenants

    def runs(self) -> RunQuerySet:
        runs = Run.objects.all()
        if self.is_admin:
            return runs
        own = Q(owner=self.id)
        if not self.tenants:
            return runs.filter(own, tenant=None)
        # A former member's own runs stay with the tenant.
        return runs.filter((own & Q(tenant=None)) | (Q(tenant__in=self.tenants) & (own | Q(private=False))))

    def run(self, run_id: str) -> Run:
        if run := self.runs().select_related("setup").filter(id=run_id).first():
            return run
        raise not_found("run")

    def session(self, session_id: str) -> Session:
        """A session's events and conversation span its runs, so all of them must be the caller's to see."""
        session = Session.objects.defer("conversation").filter(id=session_id).first()
        if session and (self.is_admin or self._may_see(session)):
            return session
        raise not_found("session")

    def _may_see(self, session: Session) -> bool:
        related = session.tenant_id in self.tenants if session.tenant_id else session.owner == self.id
        return related and not session.runs.filter(private=True).exclude(owner=self.id).exists()


OPERATOR = Caller("command-line", "the command line", is_admin=True)
