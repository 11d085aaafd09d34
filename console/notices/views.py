from datetime import timedelta

from asgiref.sync import async_to_sync
from django.contrib import messages
from django.db.models import Count
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from console.notices.form import TYPES, ReceiverForm, without
from console.views.base import administrators_only
from console.views.shown_once import redirect_with_secret, render_with_secret
from runs.access import caller_of
from runs.config import policy
from runs.kernel.documents.host import check_host
from runs.kernel.text import Json
from runs.models import HostPolicy, Tenant
from runs.models.outbox import RECEIVER_REMOVED, Notice
from runs.notices import wire
lazy from runs.notices.courier import send_test

DELIVERIES_SHOWN = 50


@administrators_only
def receiver_list(request: HttpRequest) -> HttpResponse:
    in_force = check_host(policy.export(policy.revision())).notify
    waiting = dict(Notice.objects.exclude(due_at=None).values_list("receiver").order_by().annotate(Count("id")))
    context = {
        "receivers": [
            (name, receiver, [TYPES[each] for each in receiver.on], waiting.get(name, 0))
            for name, receiver in in_force.items()
        ],
        "tenants": set(Tenant.objects.values_list("id", flat=True)),
    }
    return render_with_secret(request, "notices/list.html", context | _deliveries())


@administrators_only
def deliveries(request: HttpRequest) -> HttpResponse:
    return render(request, "notices/deliveries.html", _deliveries())


def _deliveries() -> Json:
    recent = Notice.objects.all()[:DELIVERIES_SHOWN]
    return {"deliveries": [(notice, wire.in_words(notice), wire.path_of(notice)) for notice in recent]}


@administrators_only
def edit(request: HttpRequest, name: str | None = None) -> HttpResponse:
    revision = _revision_with(name)
    form = ReceiverForm(request.POST if request.method == "POST" else None, revision, name)
    if not form.is_valid():
        return render(request, "notices/edit.html", {"form": form, "name": name})
    note = f"{'Changed' if name else 'Added'} the receiver {form.target_name}"
    policy.save(form.host, caller_of(request).name, based_on=revision.number, note=note)
    messages.success(request, f"Saved {form.target_name}. Send it a test to see that it works.")
    if form.new_secret:
        return redirect_with_secret(request, reverse("notices"), form.target_name, form.new_secret)
    return redirect("notices")


@require_POST
@administrators_only
def remove(request: HttpRequest, name: str) -> HttpResponse:
    revision = _revision_with(name)
    host = without(check_host(policy.export(revision)), name)
    policy.save(host, caller_of(request).name, based_on=revision.number, note=f"Removed the receiver {name}")
    Notice.objects.filter(receiver=name).exclude(due_at=None).update(due_at=None, result=RECEIVER_REMOVED)
    messages.success(request, f"Removed {name}.")
    return redirect("notices")


@require_POST
@administrators_only
def test(request: HttpRequest, name: str) -> HttpResponse:
    _revision_with(name)
    notice = async_to_sync(send_test)(name)
    if notice.delivered_at:
        # It works again, so its backlog need not sit out a long pause. A notice that is being tried is due sooner.
        soon = timezone.now() + timedelta(minutes=1)
        Notice.objects.filter(receiver=name, due_at__gt=soon).update(due_at=timezone.now())
        messages.success(request, f"{name} took the test notice. {notice.result}")
    else:
        messages.error(request, f"{name} did not take the test notice. {notice.result}")
    return redirect("notices")


@require_POST
@administrators_only
def send_again(request: HttpRequest, notice_id: str) -> HttpResponse:
    given_up = Notice.objects.filter(id=notice_id, due_at=None, delivered_at=None)
    if given_up.update(due_at=timezone.now(), tries=0):
        messages.success(request, "It is on its way again.")
    return redirect("notices")


def _revision_with(name: str | None) -> HostPolicy:
    revision = policy.revision()
    if name and name not in revision.document.get("notify", {}):
        raise Http404
    return revision


urlpatterns = [
    path("", receiver_list, name="notices"),
    path("+new/", edit, name="receiver-new"),
    path("+deliveries/", deliveries, name="deliveries"),
    path("+deliveries/<slug:notice_id>/", send_again, name="send-again"),
    path("<str:name>/", edit, name="receiver"),
    path("<str:name>/test/", test, name="receiver-test"),
    path("<str:name>/remove/", remove, name="receiver-remove"),
]
