"""A set of tasks, the form for one task, and import and export."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header

from console.views.base import signed_in
from console.views.compare.scope import Scope, set_url
from console.views.compare.side_by_side import described
from console.views.compare.task_form import ImportForm, TaskForm
from runs.access import caller_of, not_found
from runs.comparing import task_files, task_sets, tasks
from runs.comparing.grading import answer_of
from runs.comparing.task_sets import DEMO_SET
from runs.comparing.tasks import FIRST_SET, TaskSpec
from runs.kernel.documents.parsing import Fault
from runs.kernel.errors import Refusal
from runs.models import Run, Task
from runs.timeline.formats import plural

TASKS_PER_PAGE = 200


@signed_in
def task_set(request: HttpRequest) -> HttpResponse:
    scope, name = Scope.of(request), request.GET.get("set", DEMO_SET)
    if request.method == "POST":
        deleted = tasks.delete(Task.objects.all(), scope.tenant, name, scope.caller.name)
        messages.success(request, f"Deleted {plural(deleted, 'task')}. Past comparisons keep their own copies.")
        return redirect("comparisons")
    page = Paginator(task_sets.tasks_in(scope.tenant, name), TASKS_PER_PAGE).get_page(request.GET.get("page"))
    ids = dict(Task.objects.filter(tenant=scope.tenant, set=name).values_list("name", "id"))
    rows = [{"task": task, "id": ids.get(task.name), "checks": described(task.checks)} for task in page]
    context = {"scope": scope, "name": name, "is_shipped": name == DEMO_SET, "page": page, "rows": rows}
    return render(request, "compare/task_set.html", context)


@signed_in
def edit(request: HttpRequest, task_id: int | None = None) -> HttpResponse:
    caller = caller_of(request)
    stored = get_object_or_404(tasks.visible_to(caller), id=task_id) if task_id is not None else None
    run = caller.run(request.GET["run"]) if "run" in request.GET else None
    source = stored or run
    scope = Scope.of(request, source.tenant_id if source else None)
    tenant = stored.tenant_id if stored else scope.tenant
    if stored and "delete" in request.POST:
        return _delete(request, stored, caller.name)
    spec = TaskSpec.of(stored) if stored else _task_of(run) if run else TaskSpec("", "")
    form = TaskForm(tenant, request.POST or None, spec, stored.set if stored else request.GET.get("set", FIRST_SET))
    form.audited = Q(action="tasks.save", subject=str(task_id))
    if form.is_valid():
        try:
            task = tasks.save(tenant, form.cleaned_data["set"], form.task(), caller.name, task_id)
        except (Fault, Refusal) as fault:
            field, _, problem = str(fault).partition(": ")
            form.add_error(*(field, f"The {field} {problem}.") if field == "message" else (None, str(fault)))
        else:
            messages.success(request, f"Saved the task “{task.name}”.")
            return redirect(set_url(tenant, task.set))
    context = {"scope": scope, "form": form, "stored": stored, "run": run, "sets": tasks.sizes_of_sets(tenant)}
    return render(request, "compare/task.html", context | {"answer": answer_of(run) if run else ""})


def _task_of(run: Run) -> TaskSpec:
    return TaskSpec("", run.message, run.session.choice.get("workspace"), run.input)


def _delete(request: HttpRequest, task: Task, by: str) -> HttpResponse:
    tasks.delete(Task.objects.filter(id=task.id), task.tenant_id, task.set, by)
    messages.success(request, f"Deleted the task “{task.name}”.")
    is_left = task.set in tasks.sizes_of_sets(task.tenant_id)
    return redirect(set_url(task.tenant_id, task.set) if is_left else "comparisons")


@signed_in
def import_file(request: HttpRequest) -> HttpResponse:
    scope = Scope.of(request)
    form = ImportForm(request.POST or None, request.FILES or None, initial={"set": request.GET.get("set", FIRST_SET)})
    if form.is_valid():
        upload, name = form.cleaned_data["file"], form.cleaned_data["set"]
        try:
            file = task_files.read_tasks(upload.read(task_files.MOST_BYTES + 1), upload.name)
            added, replaced = tasks.import_tasks(scope.tenant, name, file.tasks, scope.caller.name)
        except Refusal as refusal:
            form.add_error(None, f"Nothing was imported. {refusal.message}")
        else:
            replacing = f", and replaced {replaced:,} of the same name" if replaced else ""
            messages.success(request, f"Added {plural(added, 'task')}{replacing}.")
            if file.remark:
                messages.warning(request, file.remark)
            return redirect(set_url(scope.tenant, name))
    context = {"scope": scope, "form": form, "sets": tasks.sizes_of_sets(scope.tenant)}
    return render(request, "compare/import.html", context)


@signed_in
def export(request: HttpRequest) -> HttpResponse:
    name, format = request.GET.get("set", DEMO_SET), request.GET.get("format", "jsonl")
    if format not in task_files.FORMATS:
        raise not_found("format")
    content = task_files.write_tasks(task_sets.tasks_in(Scope.of(request).tenant, name), format)
    download = content_disposition_header(True, f"{name.replace(':', '-')}.{format}")
    return HttpResponse(content, task_files.FORMATS[format], headers={"Content-Disposition": download})
