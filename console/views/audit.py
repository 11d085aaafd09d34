from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from console.views.base import administrators_only
from runs.models import AuditEntry

KINDS = {
    "run": "Kills and pauses",
    "policy": "Policy",
    "bundle": "Bundles and installs",
    "comparison": "Comparisons",
    "tasks": "Tasks",
    "key": "Keys",
    "tenant": "Tenants",
    "workspace": "Workspaces",
    "user": "Users",
    "data": "Pruning and restores",
}


@administrators_only
def audit_log(request: HttpRequest) -> HttpResponse:
    entries = AuditEntry.objects.filter(action__startswith=request.GET.get("kind", ""))
    if text := request.GET.get("q", "").strip()[:200]:
        entries = entries.filter(Q(actor__icontains=text) | Q(subject__icontains=text) | Q(tenant=text))
    return render(
        request,
        "console/audit.html",
        {"page": Paginator(entries, 100).get_page(request.GET.get("page")), "kinds": KINDS},
    )
