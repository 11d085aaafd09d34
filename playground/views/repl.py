"""The REPL's page. Its inputs go through `repl_socket`."""

import json
from contextlib import suppress

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from playground.outlook import run_clock_ms
from playground.picks import BUNDLES_OWN_MODEL
from playground.views.page import Screen
from runs.access import named_caller_of
from runs.config.prepare import Prepared, WorkspaceRef
from runs.kernel.errors import Refusal
from runs.kernel.text import Json
from runs.kernel.workspace import browse, preview

PLAIN_EXAMPLE = "sum(n * n for n in range(100))"
FILES_TRIED = 10


@require_safe
def repl(request: HttpRequest) -> HttpResponse:
    screen = Screen.asked_for(request, repl=True)
    named_caller_of(request)  # Its socket cannot set a cookie.
    context: Json = {"screen": screen, "menu": screen.menu}
    try:
        context |= _what_it_offers(screen.menu.but(model=BUNDLES_OWN_MODEL).prepared())
    except Refusal as refusal:
        context["obstacle"] = refusal
    return render(request, "playground/repl.html", context)


def _what_it_offers(prepared: Prepared) -> Json:
    terms = prepared.terms
    tools = [name for name in terms.agent.manifest.runtime.tools if not terms.why_withheld(name)]
    built_in = [name for name in tools if name not in terms.remote_tools]
    return {
        "tools": tools,
        "examples": _examples(built_in, prepared.recipe.place),
        "clock_ms": run_clock_ms(terms),
        "input_ms": terms.limits["evaluation_timeout_ms"],
    }


def _examples(tools: list[str], place: WorkspaceRef | None) -> list[str]:
    """Only those that work with these tools on this workspace."""
    examples = {"list_files": "print(list_files())", "search": 'print(search("TODO|def "))'}
    if "read_file" in tools and place and (path := _a_text_file(place)):
        examples["read_file"] = f"print(read_file({json.dumps(path, ensure_ascii=False)}))"
    return [*(examples[name] for name in tools if name in examples), PLAIN_EXAMPLE]


def _a_text_file(place: WorkspaceRef) -> str | None:
    source = place.source("")
    paths = [item.path for item in browse(source) if not item.is_folder]
    for path in sorted(paths, key=lambda path: not path.lower().startswith("readme"))[:FILES_TRIED]:
        with suppress(Refusal):
            preview(source, path)
            return path
    return None
