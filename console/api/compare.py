"""Routes for tasks and comparisons."""

from typing import Annotated, Any, Literal, TypedDict

from django.http import HttpResponse
from ninja import Router
from pydantic import AfterValidator, Field

from console.api.base import ANY_TEXT, Body, Word, in_thread
from console.api.configuration import install_info
from console.api.handler import ApiRequest, json_response
from console.api.paging import page_response
from console.api.schemas import InstallInfo
from runs import db
from runs.access import not_found
from runs.comparing import comparisons, promotion, task_files, task_sets, tasks
from runs.comparing.driver import Drivers
from runs.comparing.report import ComparisonInfo, ComparisonReport, info_of, report_of
from runs.comparing.results import Grid
from runs.comparing.tasks import TaskSpec
from runs.comparing.variants import VariantSpec
from runs.kernel.documents.parsing import Fault
from runs.kernel.errors import Refusal
from runs.kernel.text import clean
from runs.models import Comparison, Task

router = Router(tags=["comparing"])
PAGE = 100
_FILE = {"content": {media: {"schema": {"type": "string"}} for media in ("application/jsonl", "text/csv")}}
_FILE_BODY = {"required": True, **_FILE}
_FILE_REPLY = {200: {"description": "The tasks", **_FILE}}


class NewVariant(Body):
    bundle: Word
    version: Word | None = Field(None, description="A digest. Default: the version that the tenant uses.")
    model: Word | None = None
    prompt: str | None = Field(None, description="Tried in place of that version's, as a draft.")
    files: dict[str, str] | None = Field(None, description="A whole draft. It needs the admin token.")


class NewComparison(Body):
    """Give either a `set` or `tasks`. The first variant is the baseline."""

    set: Word | None = None
    tasks: list[dict[str, Any]] | None = None
    variants: list[NewVariant]
    cap_microusd: int
    repeats: int = 1
    concurrency: int = comparisons.AT_ONCE
    workspace: Word | None = Field(None, description="For tasks that name none.")
    title: Annotated[str, Field(max_length=200), AfterValidator(clean)] = ""


class Promotion(Body):
    variant: Literal["A", "B", "C", "D"]


class SetInfo(TypedDict):
    name: str
    tasks: int


class SetList(TypedDict):
    sets: list[SetInfo]


class Imported(TypedDict):
    added: int
    replaced: int
    ignored: list[str]


class DeletedTasks(TypedDict):
    deleted: int


class ComparisonList(TypedDict):
    comparisons: list[ComparisonInfo]


class KilledComparison(TypedDict):
    killed: bool


class RolledBack(TypedDict):
    install: InstallInfo | None


@router.get("/tenants/{tenant}/task-sets", response=SetList)
@in_thread
def list_task_sets(request: ApiRequest, tenant: str) -> HttpResponse:
    """Its own, then the one for the demo workspaces."""
    return json_response(
        {"sets": [SetInfo(name=name, tasks=size) for name, size in task_sets.sets_for(tenant).items()]}
    )


@router.get("/tenants/{tenant}/task-sets/{name}", openapi_extra={"responses": _FILE_REPLY})
@in_thread
def export_tasks(
    request: ApiRequest, tenant: str, name: str, format: Literal["jsonl", "csv"] = "jsonl"
) -> HttpResponse:
    """The set's tasks, as JSON Lines or CSV."""
    return HttpResponse(task_files.write_tasks(task_sets.tasks_in(tenant, name), format), task_files.FORMATS[format])


@router.post("/tenants/{tenant}/task-sets/{name}", response=Imported, openapi_extra={"requestBody": _FILE_BODY})
@in_thread
def import_tasks(request: ApiRequest, tenant: str, name: str) -> HttpResponse:
    """The body is JSON Lines or CSV. A task replaces the set's task of the same name."""
    file = task_files.read_tasks(request.body, "The body")
    added, replaced = tasks.import_tasks(tenant, name, file.tasks, request.auth.name)
    return json_response(Imported(added=added, replaced=replaced, ignored=file.ignored))


@router.delete("/tenants/{tenant}/task-sets/{name}", response=DeletedTasks)
@in_thread
def delete_tasks(request: ApiRequest, tenant: str, name: str, task: str = ANY_TEXT) -> HttpResponse:
    """The whole set, or with `task` the one task of that name."""
    chosen = Task.objects.filter(name=task) if "task" in request.GET else Task.objects.all()
    if not (deleted := tasks.delete(chosen, tenant, name, request.auth.name)):
        raise not_found("task")
    return json_response(DeletedTasks(deleted=deleted))


@router.post("/tenants/{tenant}/comparisons", response={202: ComparisonInfo})
async def start_comparison(request: ApiRequest, tenant: str, body: NewComparison) -> HttpResponse:
    """Run every task by every variant, under one cost cap."""
    comparison = await db.call(lambda: comparisons.create(request.auth, _plan_of(tenant, body)))
    await Drivers.look_now()
    return json_response(info_of(comparison), 202)


def _plan_of(tenant: str, body: NewComparison) -> comparisons.Plan:
    if (body.set is None) == (body.tasks is None):
        raise Refusal("request/invalid", "Give either set or tasks.")
    return comparisons.Plan(
        tenant,
        task_sets.tasks_in(tenant, body.set) if body.set else _parsed(body.tasks or []),
        [VariantSpec(**variant.model_dump()) for variant in body.variants],
        body.cap_microusd,
        repeats=body.repeats,
        concurrency=body.concurrency,
        title=body.title or body.set or "",
        workspace=body.workspace,
    )


def _parsed(given: list[dict[str, Any]]) -> list[TaskSpec]:
    if len(given) > tasks.MOST_TASKS:
        raise Refusal("request/invalid", f"tasks: there may be at most {tasks.MOST_TASKS:,}.")
    parsed = []
    for number, task in enumerate(given):
        try:
            parsed.append(TaskSpec.parse(task))
        except Fault as fault:
            raise Refusal("request/invalid", f"tasks.{number}.{fault}") from None
    return parsed


@router.get("/tenants/{tenant}/comparisons", response=ComparisonList)
@in_thread
def list_comparisons(request: ApiRequest, tenant: str, before: str = ANY_TEXT) -> HttpResponse:
    """Newest first. For the next page, pass the last id as `before`."""
    found = comparisons.visible_to(request.auth).filter(tenant=tenant)
    return page_response("comparisons", map(info_of, (found.filter(id__lt=before) if before else found)[:PAGE]))


@router.get("/tenants/{tenant}/comparisons/{comparison_id}", response=ComparisonReport)
@in_thread
def get_comparison(request: ApiRequest, tenant: str, comparison_id: str) -> HttpResponse:
    """Its progress and results. Once it has ended, the tasks that got worse come first."""
    return json_response(report_of(Grid(_find(request, tenant, comparison_id))))


@router.post("/tenants/{tenant}/comparisons/{comparison_id}/kill", response=KilledComparison)
async def kill_comparison(request: ApiRequest, tenant: str, comparison_id: str) -> HttpResponse:
    """Kill its live runs, and start no more."""
    comparison = await db.read(_find, request, tenant, comparison_id)
    return json_response(KilledComparison(killed=await comparisons.kill(request.auth, comparison)))


@router.post("/tenants/{tenant}/comparisons/{comparison_id}/promote", response=InstallInfo)
@in_thread
def promote(request: ApiRequest, tenant: str, comparison_id: str, body: Promotion) -> HttpResponse:
    """Pin the tenant's install to a variant's version."""
    comparison = _find(request, tenant, comparison_id)
    return json_response(install_info(promotion.promote(request.auth, comparison, body.variant)))


@router.post("/tenants/{tenant}/comparisons/{comparison_id}/roll-back", response=RolledBack)
@in_thread
def roll_back(request: ApiRequest, tenant: str, comparison_id: str) -> HttpResponse:
    """Put the install back as it was before the last promotion from this comparison."""
    restored = promotion.roll_back(request.auth, _find(request, tenant, comparison_id))
    return json_response(RolledBack(install=install_info(restored) if restored else None))


def _find(request: ApiRequest, tenant: str, comparison_id: str) -> Comparison:
    comparison = comparisons.find(request.auth, comparison_id)
    if comparison.tenant_id != tenant:
        raise not_found("comparison")
    return comparison
