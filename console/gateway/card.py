"""The gateway's card on a tenant's page: its switch, a snippet for each client, and its latest runs."""

from django.contrib import messages
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from console.gateway.snippets import snippets_for
from console.views.base import administrators_only
from runs.access import caller_of
from runs.config import tenants
from runs.gateway import terms
from runs.kernel.errors import Refusal
from runs.kernel.text import Json
from runs.models import Run, Tenant

LATEST_RUNS = 5
_LOOKED_THROUGH = 500  # Of the tenant's latest runs: the card asks each second, however many there are.


def card_for(request: HttpRequest, tenant: Tenant) -> Json:
    if not tenant.gateway:
        return {}
    offer = terms.offer_to(tenant.id)
    snippets = snippets_for(offer, request.build_absolute_uri("/").rstrip("/")) if offer.models else []
    return {"snippets": snippets, "fault": _fault_of(offer), "runs": _latest_runs(request, tenant.id)}


def _fault_of(offer: terms.Offer) -> str | None:
    try:
        for alias in list(offer.models)[:1]:
            terms.recipe(offer.tenant, alias).terms()
    except Refusal as refusal:
        return refusal.message
    return None


def _latest_runs(request: HttpRequest, tenant: str) -> list[Run]:
    recent = Run.objects.filter(tenant=tenant).values("id")[:_LOOKED_THROUGH]
    runs = caller_of(request).runs().filter(id__in=recent, outside__isnull=False).select_related("outside")
    listed = runs.only("status", "outcome", "partial", "created_at", "ended_at", "cause", "outside__label")
    return list(listed.annotate(opening=Left("message", 200))[:LATEST_RUNS])


@require_POST
@administrators_only
def switch(request: HttpRequest, name: str) -> HttpResponse:
    tenant, is_on = get_object_or_404(Tenant, id=name), request.POST.get("on") == "1"
    tenants.set_gateway(tenant, is_on, request.user.get_username())
    if not is_on:
        messages.success(request, f"The gateway is off for {name}. Its agents' next calls are refused.")
    return redirect(reverse("tenant", args=[name]) + ("#gateway" if is_on else ""))


@administrators_only
def latest(request: HttpRequest, name: str) -> HttpResponse:
    return render(request, "gateway/runs.html", {"tenant": name, "runs": _latest_runs(request, name)})


urlpatterns = [path("", switch, name="gateway-switch"), path("runs/", latest, name="gateway-runs")]
