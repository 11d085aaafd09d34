"""A run in the command's own process, as the operator."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

import uvloop
from django.conf import settings

from console.api.schemas import RunInfo, run_json
from console.management.approving import Approver
from console.management.base import is_folder, read_bundle
from console.management.hosting import see_through
from console.management.local_run import folder_at, local_choice
from console.management.progress import Progress
from console.management.running.options import Options, invalid
from console.operations.migrate import prepare_database
from console.server.process import tune_process
from runs import service
from runs.access import OPERATOR
from runs.config import bundles
from runs.config.address import known_address
from runs.config.prepare import SessionOptions
from runs.journal.admission import NewRun
from runs.kernel.documents.bundle import OUTPUT_SCHEMA_FILE
from runs.kernel.errors import Refusal
from runs.kernel.workspace import has_copy, save_patch, session_patch
from runs.kernel.workspace.repository import top_of
from runs.models import Bundle, BundleVersion, Run

SHORTEST_ID = 8  # As pages show it: the id's end.


class Here:
    def __init__(self, options: Options) -> None:
        if options.patch and settings.PLNT.read_only:
            raise invalid("--patch: agents are read-only here, so there would be no changes. Set PLNT_READ_ONLY=0.")
        self._options = options
        self._new = _continuing(options, options.continues) if options.continues else _starting(options)
        self._new.traceparent = os.environ.get("TRACEPARENT")

    def run(self, progress: Progress) -> RunInfo:
        tune_process()
        uvloop.run(see_through(self._new, progress, Approver(known_address()), self._options.caps))
        return run_json(Run.objects.get(id=self._new.id))

    @property
    def folder(self) -> str:
        """Where the workspace lies in its repository."""
        workspace = self._new.choice.folder
        top = top_of(workspace) if workspace else None
        return "/".join(Path(workspace).relative_to(top).parts) if workspace and top else ""

    def patch(self) -> bytes:
        home, session_id = settings.PLNT.home, self._new.session_id
        return session_patch(home, session_id) if has_copy(home, session_id) else b""

    def where_the_patch_is(self) -> str | None:
        file = save_patch(settings.PLNT.home, self._new.session_id)
        return f"To take them, run: {shlex.join(self.command_to_apply(file))}" if file else None

    def command_to_apply(self, patch: Path) -> list[str]:
        """Inside a repository, git reads a patch's paths from the top, and silently skips those outside its folder."""
        workspace = self._new.choice.folder
        move = ["-C", workspace] if workspace and workspace != os.getcwd() else []
        within = [f"--directory={self.folder}"] if self.folder else []
        return ["git", *move, "apply", *within, str(patch.absolute())]


def _starting(options: Options) -> NewRun:
    choice = local_choice(options.bundle or "", options.workspace, options.model)
    _check_the_change_brings_no_reviewer(options)
    _check_it_gives_findings(options, choice)
    if options.mount and not options.workspace:
        raise invalid("--mount needs --workspace.")
    mounts = tuple(map(folder_at, options.mount))
    choice = replace(choice, approve=tuple(options.approve), base=options.base, mounts=mounts)
    return NewRun(OPERATOR, choice, options.message())


def _check_the_change_brings_no_reviewer(options: Options) -> None:
    """A folder wins over a stored bundle of its name, and in a pull request's checkout anyone can add a folder."""
    name = options.bundle or ""
    if options.base and is_folder(name) and Bundle.objects.filter(name=name).exists():
        cure = f"Write ./{name} for the folder, or run the command from elsewhere for the stored one."
        raise invalid(f"{name} is both a stored bundle and a folder here. {cure}")


def _check_it_gives_findings(options: Options, choice: SessionOptions) -> None:
    if options.needs_findings and choice.version:
        bundle = BundleVersion.objects.get(id=choice.version).load()
        if not (bundle.manifest.workflow or OUTPUT_SCHEMA_FILE in bundle.files):
            why = f"{bundle.name} answers in free text, since it has no {OUTPUT_SCHEMA_FILE}"
            raise invalid(f"{options.needs_findings} needs findings, as pr-reviewer gives them, but {why}.")


def _continuing(options: Options, run_id: str) -> NewRun:
    """With a BUNDLE, under the limits that it has now."""
    prepare_database()
    found = list(OPERATOR.runs().filter(id__endswith=run_id)[:2]) if len(run_id) >= SHORTEST_ID else []
    if len(found) != 1:
        raise Refusal("not_found", f"--continue: there is no run {run_id:.80}. Give its whole id.", 404)
    new = service.continuing(OPERATOR, found[0])
    if options.bundle:
        bundle = read_bundle(options.bundle)
        if bundle.name != found[0].bundle:
            raise invalid(f"--continue: that is a run of {found[0].bundle}, not of {bundle.name}.")
        new.choice = replace(new.choice, version=bundles.keep_version(bundle, OPERATOR.name).id)
    return new
