"""The session that `run` and `repl` make, for the operator at the terminal."""

import os
from dataclasses import replace

from django.conf import settings
from django.core.management.base import CommandParser

from console.management.base import read_bundle
from console.operations.migrate import prepare_database
from runs.access import OPERATOR
from runs.config import bundles, policy
from runs.config.prepare import DEMO_PREFIX, SessionOptions, place_of
from runs.kernel.documents.host import Host
from runs.kernel.errors import Refusal
from runs.kernel.terms.preview import preview_limits
from runs.kernel.tools import BUILT_IN
from runs.kernel.workspace import check_folder


def add_session_arguments(parser: CommandParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a folder, or a stored bundle's name")
    parser.add_argument("--workspace", metavar="PATH", help="a folder, or demo:NAME")


def folder_at(path: str) -> str:
    return str(check_folder(os.path.abspath(os.path.expanduser(path)), settings.PLNT.home))


def local_choice(bundle: str, workspace: str | None, model: str | None = None) -> SessionOptions:
    prepare_database()
    loaded = read_bundle(bundle)
    host = policy.host_in_force()
    preview_limits(loaded, host, read_only=settings.PLNT.read_only)
    choice = SessionOptions(bundle=loaded.name, model=model)
    if workspace and workspace.startswith(DEMO_PREFIX):
        place_of(choice := replace(choice, workspace=workspace))
    elif workspace:
        choice = replace(choice, folder=folder_at(workspace))
    elif loaded.manifest.runtime.require_tool in _built_in_tools(host):
        # The current folder is never assumed: its files would go to the model unasked.
        message = f"{loaded.name} needs a workspace. Add --workspace PATH, such as . or demo:shop."
        raise Refusal("application/tool_unavailable", message)
    return replace(choice, version=bundles.keep_version(loaded, OPERATOR.name).id)


def _built_in_tools(host: Host) -> set[str]:
    """Less those whose names a tool server has kept."""
    return BUILT_IN.keys() - {*server.remote_names for server in host.tool_servers.values()}
