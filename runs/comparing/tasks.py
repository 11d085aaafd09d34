"""Tasks, and the named sets in which a tenant keeps them."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from django.db import transaction
from django.db.models import Count, QuerySet

from runs import db
from runs.access import Caller, not_found
from runs.comparing.checks import KINDS, Check, parse_checks, tidy
from runs.config import policy
from runs.kernel.documents.parsing import NAME_PATTERN, NAME_RULE, Fault, reject_unknown
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, digest, encode
from runs.models import AuditEntry, Tenant
from runs.models.comparison import Task, TaskFields

FIRST_SET = "default"
MOST_TASKS = 2000  # In a set, a file or a comparison.
MOST_CHARACTERS = {"name": 200, "workspace": 100, "message": 100_000, "input": 100_000}
FIELDS = ("name", "message", "workspace", "input", "checks", *KINDS)
_NAME_FROM_MESSAGE = 70


@dataclass(frozen=True)
class TaskSpec:
    name: str
    message: str
    workspace: str | None = None
    input: Json | None = None  # For a workflow that has an input schema.
    checks: list[Check] = field(default_factory=list)

    @classmethod
    def of(cls, row: TaskFields) -> TaskSpec:
        return cls(row.name, row.message, row.workspace, row.input, row.checks)

    @classmethod
    def parse(cls, given: Json) -> TaskSpec:
        """A check may also stand under its kind's own key. Raises `Fault`."""
        reject_unknown(given, FIELDS)
        message, input = _text(given, "message"), _input(given.get("input"))
        if not message and input is None:
            raise Fault(["message"], "is empty")
        name = " ".join(_text(given, "name").split()) or name_for(message or encode(input).decode())
        return cls(name, message, _text(given, "workspace") or None, input, parse_checks(_checks_in(given)))

    def as_json(self) -> Json:
        return asdict(self)


def _text(given: Json, key: str) -> str:
    value = given.get(key)
    if value is None:
        return ""
    if type(value) not in (str, int):
        raise Fault([key], "must be a text")
    text = tidy(str(value))
    if len(text) > MOST_CHARACTERS[key]:
        raise Fault([key], f"has {len(text):,} characters; the most is {MOST_CHARACTERS[key]:,}")
    return text


def _input(value: object) -> Json | None:
    if value is not None and not isinstance(value, dict):
        raise Fault(["input"], "must be a JSON object")
    if len(encode(value)) > MOST_CHARACTERS["input"]:
        raise Fault(["input"], f"is longer than {MOST_CHARACTERS['input']:,} bytes")
    return value


def _checks_in(given: Json) -> object:
    listed = given.get("checks")
    if listed is not None and not isinstance(listed, list):
        return listed
    checks = list(listed or [])
    for kind in KINDS:
        values = given.get(kind)
        for value in values if isinstance(values, list) else [values]:
            if value not in (None, ""):
                checks.append({kind: value})
    return checks


def name_for(message: str) -> str:
    """Two long messages that start alike must not get one name, or importing one would replace the other."""
    line = " ".join(message.split())
    return line if len(line) <= _NAME_FROM_MESSAGE else f"{line[:_NAME_FROM_MESSAGE]}… {digest(line)[:6]}"


def scrubbed(specs: Sequence[TaskSpec]) -> list[TaskSpec]:
    """Without the host's keys, as a run's message is."""
    scrub = policy.keyring_of(policy.host_in_force()).scrub
    return [
        replace(spec, name=scrub(spec.name)[: MOST_CHARACTERS["name"]], message=scrub(spec.message)) for spec in specs
    ]


def require_access(caller: Caller, tenant: str | None) -> None:
    """With no tenant, tasks and comparisons are the administrators' own."""
    if tenant is None and caller.is_admin:
        return
    if tenant is None or not caller.belongs_to(tenant) or not Tenant.objects.filter(id=tenant).exists():
        raise not_found("tenant")


def visible_to(caller: Caller) -> QuerySet[Task]:
    return Task.objects.all() if caller.is_admin else Task.objects.filter(tenant__in=caller.tenants)


def sizes_of_sets(tenant: str | None) -> dict[str, int]:
    return dict(Task.objects.filter(tenant=tenant).values_list("set").annotate(Count("id")).order_by("set"))


@transaction.atomic
def import_tasks(tenant: str | None, set_name: str, specs: Sequence[TaskSpec], by: str) -> tuple[int, int]:
    """All or none. A task replaces the set's task of the same name. Returns how many were added, and replaced."""
    _check_set_name(set_name)
    db.lock_shared_counts()
    known = dict(Task.objects.filter(tenant=tenant, set=set_name).values_list("name", "id"))
    rows = [Task(id=known.get(spec.name), tenant_id=tenant, set=set_name, **spec.as_json()) for spec in scrubbed(specs)]
    added = [row for row in rows if row.id is None]
    replaced = [row for row in rows if row.id is not None]
    _check_room(set_name, len(known) + len(added))
    Task.objects.bulk_create(added, batch_size=100)
    Task.objects.bulk_create(
        replaced,
        batch_size=100,
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=["message", "workspace", "input", "checks"],
    )
    AuditEntry.note(by, "tasks.import", set_name, tenant, f"{len(added)} added, {len(replaced)} replaced")
    return len(added), len(replaced)


@transaction.atomic
def save(tenant: str | None, set_name: str, spec: TaskSpec, by: str, task_id: int | None = None) -> Task:
    """A new task, or a change to the one with `task_id`."""
    _check_set_name(set_name)
    db.lock_shared_counts()
    [spec] = scrubbed([spec])
    others = Task.objects.filter(tenant=tenant, set=set_name).exclude(id=task_id or 0)
    if others.filter(name=spec.name).exists():
        raise Refusal("request/exists", f"name: the set {set_name} has a task of this name already.", 409)
    _check_room(set_name, others.count() + 1)
    task = Task(id=task_id, tenant_id=tenant, set=set_name, **spec.as_json())
    task.save()
    AuditEntry.note(by, "tasks.save", task.id, tenant, f"in the set {set_name}")
    return task


@transaction.atomic
def delete(tasks: QuerySet[Task], tenant: str | None, set_name: str, by: str) -> int:
    """Comparisons keep their own copies."""
    count, _ = tasks.filter(tenant=tenant, set=set_name).delete()
    if count:
        AuditEntry.note(by, "tasks.delete", set_name, tenant, f"{count} of its tasks")
    return count


def _check_set_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise Refusal("request/invalid", f"set: its name {NAME_RULE}.")


def _check_room(set_name: str, size: int) -> None:
    if size > MOST_TASKS:
        raise Refusal("request/invalid", f"set: {set_name} would have {size:,} tasks; the most is {MOST_TASKS:,}.")
