"""Edit, preview, save. A save names the revision that its preview was made against, and fails on any other."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from console.admin.base import actor
from console.admin.ceilings import effects
from console.admin.ceilings.changes import Change, changes_between, stored_revision
from console.admin.ceilings.forms import CeilingsForm, DocumentForm, PolicyForm
from console.admin.ceilings.rows import Row, stored_bundles
from console.views.base import administrators_only
from runs.config import policy
from runs.config.hazards import new_hazards
from runs.kernel.documents.host import Host, parse_host
from runs.kernel.documents.parsing import Fault
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG, GROUPS
from runs.kernel.text import Json, clean
from runs.models import HostPolicy, Run
from runs.templatetags.planter import pretty

SAVES_SHOWN = 5


@administrators_only
def edit(request: HttpRequest, form_class: type[PolicyForm]) -> HttpResponse:
    latest = policy.revision()
    if request.method != "POST":
        return _editor(request, form_class(None, latest, latest))
    form = form_class(request.POST, stored_revision(request.POST.get("based_on")), latest)
    if not form.is_valid():
        return _editor(request, form)
    changes = changes_between(policy.export(latest), form.host.document())
    if request.POST.get("step") == "edit" or not changes:
        if not changes:
            messages.success(request, "There is nothing to save: that is the policy in force.")
        # Having seen the others' changes, this person now edits on top of them.
        return _editor(request, form if form.base == latest else form_class(None, latest, latest, form.host.document()))
    try:
        note = clean(request.POST.get("note", "")).strip()
        return _save_or_preview(
            request,
            form.base,
            latest,
            form.host,
            changes,
            lambda: policy.save(form.host, actor(request), based_on=latest.number, note=note),
            {"form": form},
        )
    except Refusal as refusal:
        form.place(Fault([], refusal.message))
        return _editor(request, form)


@administrators_only
def restore(request: HttpRequest, number: int) -> HttpResponse:
    wanted, latest = stored_revision(number), policy.revision()
    if not (changes := changes_between(latest.document, wanted.document)):
        messages.success(request, f"There is nothing to restore: revision {number} is the same as the one in force.")
        return redirect("admin:ceilings")
    return _save_or_preview(
        request,
        stored_revision(request.POST.get("seen", latest.number)),
        latest,
        parse_host(policy.export(wanted)),
        changes,
        lambda: policy.revert(number, actor(request), based_on=latest.number),
        {"restoring": wanted},
    )


def _save_or_preview(
    request: HttpRequest,
    base: HostPolicy,
    latest: HostPolicy,
    proposed: Host,
    changes: list[Change],
    save: Callable[[], HostPolicy],
    context: Json,
) -> HttpResponse:
    in_force = parse_host(policy.export(latest))
    hazards = new_hazards(in_force, proposed)
    bundles = effects.bundle_effects(in_force, proposed)
    saving = request.POST.get("step") == "save"
    if saving and request.POST.get("seen") == str(latest.number):
        with suppress(policy.StaleEdit):
            saved = f"Saved as revision {save().number}. Live runs keep their limits."
            if hazards or bundles.refused:
                messages.warning(request, f"{saved} Some new runs will be refused or fail, as the preview said.")
            else:
                messages.success(request, saved)
            return redirect("admin:ceilings")
        return HttpResponse(status=307, headers={"Location": request.path})  # Beaten by a moment: preview again.
    context |= _meanwhile(base, latest) | {
        "latest": latest,
        "changes": changes,
        "changed_paths": {change.path for change in changes},
        "not_saved": saving,
        "bundles": bundles,
        "hazards": hazards,
        "runs": effects.run_effects(in_force, proposed),
        "live_runs": Run.objects.live().count(),
    }
    return render(request, "admin/ceilings/preview.html", context)


def _meanwhile(base: HostPolicy, latest: HostPolicy) -> Json:
    saves = HostPolicy.objects.filter(number__gt=base.number, number__lte=latest.number).defer("document")
    return {"other_saves": saves[:SAVES_SHOWN], "other_changes": changes_between(base.document, latest.document)}


def _editor(request: HttpRequest, form: PolicyForm) -> HttpResponse:
    context = {"form": form} | _meanwhile(form.base, form.latest)
    if isinstance(form, CeilingsForm):
        rows = _rows(form, list(CATALOG))
        context["groups"] = {title: [rows[limit.name] for limit in limits] for title, limits in GROUPS.items()}
        context["saves"] = _recent_saves()
    return render(request, form.template, context)


def _rows(form: CeilingsForm, names: list[str]) -> dict[str, Row]:
    saved, host, bundles = form.opened["limits"], parse_host(form.opened), stored_bundles()
    values = saved | form.cleaned_data if form.is_bound else form.initial
    return {name: Row(CATALOG[name], form[name], values.get(name), saved.get(name), host, bundles) for name in names}


def _recent_saves() -> list[tuple[HostPolicy, list[Change]]]:
    newest = [*HostPolicy.objects.all()[: SAVES_SHOWN + 1], policy.revision(0)][: SAVES_SHOWN + 1]
    return [(save, changes_between(earlier.document, save.document)) for save, earlier in pairwise(newest)]


@administrators_only
def reading(request: HttpRequest, name: str) -> HttpResponse:
    """The parts of a row that follow what is typed. The server reads units, so the page needs no second parser."""
    if name not in CATALOG:
        raise Http404
    form = CeilingsForm(request.GET, stored_revision(request.GET.get("based_on")), policy.revision())
    form.full_clean()
    return render(request, "admin/ceilings/reading.html", {"row": _rows(form, [name])[name]})


@administrators_only
def download(request: HttpRequest) -> HttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="ptc-host.json"'}
    return HttpResponse(pretty(policy.export(policy.revision())) + "\n", "application/json", headers=headers)


urlpatterns = [
    path("", edit, {"form_class": CeilingsForm}, name="ceilings"),
    path("document/", edit, {"form_class": DocumentForm}, name="host-document"),
    path("ptc-host.json", download, name="host-download"),
    path("restore/<int:number>/", restore, name="restore"),
    path("reading/<str:name>/", reading, name="reading"),
]
