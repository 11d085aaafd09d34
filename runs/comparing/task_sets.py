"""The sets that a tenant can run: its own, and the one that Planter ships for the demo workspaces."""

from functools import cache
from pathlib import Path

from runs.comparing.task_files import read_tasks
from runs.comparing.tasks import TaskSpec, sizes_of_sets
from runs.kernel.errors import Refusal
from runs.kernel.text import suggestion
from runs.models import Task

DEMO_SET = "demo:tasks"  # No tenant's set can have a colon in its name.


@cache
def _demo_tasks() -> list[TaskSpec]:
    return read_tasks(Path(__file__).with_name("demo_tasks.jsonl").read_bytes(), DEMO_SET).tasks


def sets_for(tenant: str | None) -> dict[str, int]:
    """Each with its size."""
    return sizes_of_sets(tenant) | {DEMO_SET: len(_demo_tasks())}


def tasks_in(tenant: str | None, name: str) -> list[TaskSpec]:
    if name == DEMO_SET:
        return _demo_tasks()
    if found := [TaskSpec.of(task) for task in Task.objects.filter(tenant=tenant, set=name)]:
        return found
    known = sets_for(tenant)
    hint = suggestion(name, known) or f" (known: {', '.join(known)})"
    raise Refusal("not_found", f"No set of tasks is called {name:.80}{hint}.", 404)
