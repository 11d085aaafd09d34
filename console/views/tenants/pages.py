"""The list of tenants, and each one's page with its members, keys, workspaces and budgets."""

from django.contrib import messages
from django.db import transaction
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from console.gateway.card import card_for
from console.views.base import administrators_only
from console.views.bundles.fitness import installs_with_faults
from console.views.shown_once import redirect_with_secret, render_with_secret
from console.views.tenants.actions import BUTTONS, FORMS, Secret, unpriced_models
from console.views.tenants.forms import TenantForm, WorkspaceForm
from runs import budgets
from runs.config import tenants
from runs.kernel.errors import Refusal
from runs.models import Tenant, Workspace
from runs.timeline.formats import money
from runs.timeline.usage import Gauge


@administrators_only
def tenant_list(request: HttpRequest) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            tenant = tenants.create_tenant(request.POST.get("id", "").strip(), request.user.get_username())
            return redirect("tenant", tenant.id)
        except Refusal as error:
            refusal = error
    counts = {f"{name}_count": Count(name, distinct=True) for name in ("members", "installs", "workspaces")}
    found = Tenant.objects.filter(id__icontains=request.GET.get("q", "").strip()[:64])
    context = {"tenants": found.annotate(**counts).order_by("id"), "refusal": refusal}
    return render(request, "console/tenants.html", context, status=refusal.status if refusal else 200)


@administrators_only
def tenant_page(request: HttpRequest, name: str) -> HttpResponse:
    action = request.POST.get("action", "")
    if action == "budgets":  # The others may clone a repository, which no lock must wait for.
        with transaction.atomic():
            return _submit(request, get_object_or_404(Tenant.objects.select_for_update(), id=name), action)
    tenant = get_object_or_404(Tenant, id=name)
    if action in FORMS:
        return _submit(request, tenant, action)
    if action in BUTTONS:
        return _press(request, tenant, action)
    return _page(request, tenant, {})


@administrators_only
def workspace_page(request: HttpRequest, name: str, workspace: str) -> HttpResponse:
    row = get_object_or_404(Workspace, tenant=name, name=workspace)
    form = WorkspaceForm(row, request.POST or None)
    if form.is_valid():
        try:
            tenants.check_workspace(form.fill(row))
        except Refusal as refusal:
            form.add_error(None, refusal.message)
        else:
            tenants.change_workspace(row, request.user.get_username())
            messages.success(request, f"The workspace {row} is saved.")
            return redirect("tenant", name)
    return render(request, "console/workspace.html", {"workspace": row, "form": form})


@require_POST
@administrators_only
def delete(request: HttpRequest, name: str) -> HttpResponse:
    tenants.delete_tenant(get_object_or_404(Tenant, id=name), request.user.get_username())
    messages.success(request, f"The tenant {name} is deleted.")
    return redirect("tenants")


def _submit(request: HttpRequest, tenant: Tenant, action: str) -> HttpResponse:
    form_class, act = FORMS[action]
    form = form_class(tenant, request.POST)
    if form.is_valid():
        try:
            return _done(request, act(request, tenant, form))
        except Refusal as refusal:
            form.add_error(None, refusal.message)
    return _page(request, tenant, {action: form})


def _press(request: HttpRequest, tenant: Tenant, action: str) -> HttpResponse:
    relation, act = BUTTONS[action]
    row_id = request.POST.get("id", "")
    row = getattr(tenant, relation).filter(id=int(row_id) if row_id.isdecimal() and len(row_id) < 10 else 0).first()
    if row is None:
        messages.warning(request, "Nothing was done: that had been removed already.")
        return _done(request, None)
    return _done(request, act(request, row, tenant))


def _done(request: HttpRequest, secret: Secret | None) -> HttpResponse:
    return redirect_with_secret(request, request.path, *secret) if secret else redirect(request.path)


def _page(request: HttpRequest, tenant: Tenant, sent: dict[str, TenantForm]) -> HttpResponse:
    context = {
        "tenant": tenant,
        "forms": {action: form_class(tenant) for action, (form_class, _) in FORMS.items()} | sent,
        "installs": installs_with_faults(tenant.installs.all()),
        "unpriced_models": unpriced_models(tenant),
        "gateway": card_for(request, tenant),
        "has_runs": tenant.runs.exists(),
        "meters": [
            _meter("Today", tenant, "day", tenant.daily_microusd),
            _meter("This month", tenant, "month", tenant.monthly_microusd),
        ],
    }
    return render_with_secret(request, "console/tenant.html", context)


def _meter(name: str, tenant: Tenant, period: budgets.Period, cap: int | None) -> Gauge:
    budget = budgets.Budget(tenant.id, period, "microusd", cap or 0)
    budget.read_use()
    return Gauge(name, budget.settled, cap, money, budget.held)
