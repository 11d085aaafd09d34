"""Starting a comparison."""

from asgiref.sync import async_to_sync
from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from console.views.base import signed_in
from console.views.compare.scope import Scope
from console.views.compare.start_form import AGAIN, MESSAGE, SET, StartForm, models_for, prompt_field
from playground.menu import FIRST_BUNDLE, FIRST_WORKSPACE
from runs.access import not_found
from runs.comparing import comparisons, task_sets, variants
from runs.comparing.comparisons import MOST_VARIANTS, Plan
from runs.comparing.driver import Drivers
from runs.comparing.task_sets import DEMO_SET
from runs.comparing.tasks import TaskSpec
from runs.comparing.variants import VariantSpec
from runs.kernel.documents.host import DRILL_PREFIX
from runs.kernel.errors import Refusal
from runs.kernel.text import Json
from runs.models import Comparison

FIRST_CAP = 1_000_000
FIRST_DRILLS = f"{DRILL_PREFIX}behave", f"{DRILL_PREFIX}skip-twice"


@signed_in
def new(request: HttpRequest) -> HttpResponse:
    scope = Scope.of(request)
    earlier = comparisons.find(scope.caller, request.GET["again"]) if "again" in request.GET else None
    initial = _as_before(earlier) if earlier else _from_link(request, scope)
    tasks = [TaskSpec.of(task) for task in earlier.tasks.all()] if earlier else []
    form = StartForm(scope, request.POST or None, initial, tasks)
    if form.is_valid():
        try:
            return _start(scope, form.plan())
        except Refusal as refusal:
            form.add_error(None, refusal.message)
    return render(request, "compare/new.html", {"scope": scope, "form": form, "earlier_tasks": len(tasks)})


def _from_link(request: HttpRequest, scope: Scope) -> Json:
    asked = request.GET
    initial = {
        "source": SET if "set" in asked else MESSAGE,
        "message": asked.get("message", ""),
        "set": asked.get("set"),
        "workspace": asked.get("workspace", FIRST_WORKSPACE),
        "repeats": 1,
        "concurrency": comparisons.AT_ONCE,
        "cap": FIRST_CAP,
    }
    named = asked.getlist("variant")[:MOST_VARIANTS] or [FIRST_BUNDLE]
    if len(named) == 1:
        named.append(named[0])
    has_model = bool(models_for(scope.tenant))
    for number, text in enumerate(named):
        bundle, _, model = text.partition("+")
        initial[f"bundle{number}"] = bundle
        initial[f"model{number}"] = model or asked.get("model") or ("" if has_model else FIRST_DRILLS[number % 2])
    return initial


def _as_before(earlier: Comparison) -> Json:
    initial: Json = {
        "source": AGAIN,
        "title": earlier.title,
        "workspace": "",
        "repeats": earlier.repeats,
        "concurrency": earlier.concurrency,
        "cap": earlier.cap_microusd,
    }
    for variant in earlier.variants.select_related("version"):
        initial[f"bundle{variant.number}"] = f"{variant.version.name}@{variant.version.digest}"
        initial[f"model{variant.number}"] = variant.model
    return initial


def _start(scope: Scope, plan: Plan) -> HttpResponse:
    comparison = comparisons.create(scope.caller, plan)
    async_to_sync(Drivers.look_now)()
    return redirect(comparison)


@require_POST
@signed_in
def drills(request: HttpRequest) -> HttpResponse:
    """A first comparison, which needs no model and costs nothing."""
    scope = Scope.of(request)
    pair = [VariantSpec(FIRST_BUNDLE, model=drill) for drill in FIRST_DRILLS]
    tasks = task_sets.tasks_in(scope.tenant, DEMO_SET)
    return _start(scope, Plan(scope.tenant, tasks, pair, cap_microusd=0, title="Two drills on the demo tasks"))


@signed_in
def size(request: HttpRequest) -> HttpResponse:
    """What the form would start, as it stands."""
    form = StartForm(Scope.of(request), request.GET, {})
    form.is_valid()
    given = form.cleaned_data
    earlier = request.GET.get("earlier_tasks", "")[:9]
    counts = {
        MESSAGE: 1,
        SET: form.set_sizes.get(given.get("set", "")),
        AGAIN: int(earlier) if earlier.isdecimal() else 0,
    }
    tasks = counts.get(request.GET.get("source", "")) or 0
    chosen = sum(bool(given.get(f"bundle{number}")) for number in range(MOST_VARIANTS))
    repeats = given.get("repeats", 0)
    context = {"tasks": tasks, "variants": chosen, "repeats": repeats, "runs": tasks * chosen * repeats}
    return render(request, "compare/size.html", context | {"cap": given.get("cap")})


@signed_in
def prompt(request: HttpRequest, number: int) -> HttpResponse:
    """A variant's prompt field, filled with the prompt of the version that is picked."""
    scope, name = Scope.of(request), f"prompt{number}"
    if number >= MOST_VARIANTS:
        raise not_found("variant")
    if not (picked := request.GET.get(f"bundle{number}")):
        raise Refusal("request/invalid", "Pick this variant's bundle first.")
    variant = variants.resolve(scope.caller, scope.tenant, VariantSpec.parse(picked), number)
    form = forms.Form(initial={name: variant.version.load().prompt})
    form.fields[name] = prompt_field(number)
    return HttpResponse(str(form[name]))
