"""What someone has picked in the set-up panel, as its form and the page's address carry it."""

from dataclasses import asdict, dataclass
from urllib.parse import urlencode

from django.http import QueryDict

from runs.kernel.text import Json

NO_WORKSPACE, BUNDLES_OWN_MODEL, EVERY_TOOL = "-", "-", "*"


@dataclass(frozen=True)
class Picks:
    """An empty one stands for the default."""

    tenant: str = ""
    bundle: str = ""
    workspace: str = ""
    model: str = ""
    drill: str = ""
    writes: bool = False
    visitor: bool = False  # A conversation that was begun before signing in stays a visitor's.
    draft: str = ""  # The agent whose draft is wanted, so that picking another agent drops it.
    approve: tuple[str, ...] = ()
    listed: tuple[str, ...] = ()  # The tools that had a box to tick. Any other write tool waits for approval.

    @classmethod
    def parse(cls, data: QueryDict) -> Picks:
        tenant, workspace = data.get("tenant", ""), data.get("workspace", "")
        if "/" in workspace:  # Another tenant's, which picks that tenant too.
            tenant, _, workspace = workspace.partition("/")
        return cls(
            tenant=tenant,
            workspace=workspace,
            bundle=data.get("bundle", ""),
            model=data.get("model", ""),
            drill=data.get("drill", ""),
            writes=bool(data.get("writes")),
            visitor=bool(data.get("visitor")),
            draft=data.get("draft", ""),
            approve=tuple(data.getlist("approve")),
            listed=tuple(data.getlist("listed")),
        )

    @classmethod
    def of(cls, choice: Json) -> Picks:
        """`choice` is a session's. One that was stored before approvals existed gets the default."""
        return cls(
            tenant=choice["tenant"] or "",
            bundle=choice["bundle"],
            workspace=choice["workspace"] or NO_WORKSPACE,
            model=choice["model"] or BUNDLES_OWN_MODEL,
            writes=not choice["read_only"],
            visitor=choice["visitor"],
            draft=choice["bundle"] if choice["version"] else "",
            approve=tuple(choice.get("approve", ())),
            listed=(EVERY_TOOL,) if "approve" in choice else (),
        )

    @property
    def query(self) -> str:
        return urlencode({name: value for name, value in asdict(self).items() if value}, doseq=True)
