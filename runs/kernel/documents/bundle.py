"""A bundle: its files, checked. Loading one runs nothing in it."""

import ast
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from runs.kernel.documents.install_settings import SCHEMA_FILE, parse_settings_schema
from runs.kernel.documents.manifest import INVALID, PARSERS, Manifest, parse_manifest
from runs.kernel.documents.parsing import NAME_PATTERN, NAME_RULE, read_text
from runs.kernel.errors import Refusal
from runs.kernel.text import Json, clean, digest, suggestion

PARENT = "parent"
PROMPT_FILE = "prompt.md"
OUTPUT_SCHEMA_FILE = "output_schema.json"
_README = "README.md"
KNOWN_FILES = (*PARSERS, PROMPT_FILE, SCHEMA_FILE, OUTPUT_SCHEMA_FILE, _README)
MAX_FILES = 100
_FILE_NAME = re.compile(r"\w[\w. -]*(/\w[\w. -]*)*")


@dataclass(frozen=True, eq=False)
class Bundle:
    name: str
    files: Mapping[str, str]
    digest: str
    manifest: Manifest
    settings_schema: Json | None

    @property
    def prompt(self) -> str:
        return self.files.get(PROMPT_FILE, "")

    @property
    def entry_source(self) -> str:
        return self.files[self.manifest.workflow.entry] if self.manifest.workflow else self.prompt

    @property
    def is_one_agent(self) -> bool:
        return self.name != PARENT and self.manifest.workflow is None

    @property
    def may_start_agents(self) -> bool:
        """A workflow can only if it names the function that does."""
        if self.manifest.workflow:
            return re.search(r"\bagent\b", self.entry_source) is not None
        return self.name == PARENT

    def check_tools_exist(self, known: Collection[str]) -> None:
        for name in self.manifest.tool_names:
            if name not in known:
                message = f"{self.name} declares the tool {name}, which is neither built in nor granted to it"
                raise Refusal("application/tool_unavailable", message + suggestion(name, known))


def load_bundle(files: Mapping[str, str], name: str | None = None, *, folder_name: str = "") -> Bundle:
    """The bundle is called `name`, or else what its manifest says, or else after its folder."""
    files = _as_typed(files)
    manifest = parse_manifest(files)
    name = name or manifest.meta.name or folder_name
    if not name:
        raise Refusal(INVALID, "meta.name: is required, since nothing else names this bundle")
    if not re.fullmatch(NAME_PATTERN, name):
        raise Refusal(INVALID, f"meta.name: {name!r:.80} {NAME_RULE}")
    if manifest.workflow:
        _check_workflow(manifest.workflow.entry, files)
    elif not files.get(PROMPT_FILE, "").strip():
        raise Refusal(INVALID, f"{PROMPT_FILE}: missing or empty; a bundle needs a prompt, or a [workflow] table")
    schema = parse_settings_schema(files[SCHEMA_FILE]) if SCHEMA_FILE in files else None
    return Bundle(name, files, digest(files), manifest, schema)


def load_folder(folder: Path) -> Bundle:
    if not folder.is_dir():
        raise Refusal(INVALID, f"{folder}: not a folder; give the folder that holds the bundle's files")

    names = [path.name for path in folder.iterdir() if path.is_file()]
    files = gather_files(names, lambda name: read_text(folder / name, INVALID) if (folder / name).is_file() else None)
    return load_bundle(files, folder_name=folder.resolve().name)


def gather_files(names: Collection[str], read: Callable[[str], str | None]) -> dict[str, str]:
    """Those of a folder or archive that make the bundle. Whatever else lies there is left alone."""
    files = {known: read(name) or "" for known, name in _known_among(names).items()}
    workflow = parse_manifest(_as_typed(files)).workflow
    if workflow and _FILE_NAME.fullmatch(workflow.entry) and (source := read(workflow.entry)) is not None:
        files[workflow.entry] = source
    return files


def with_meant_names(files: Mapping[str, str]) -> dict[str, str]:
    """For files that arrive by name, and not in a folder."""
    meant = {name: known for known, name in _known_among(files).items()}
    return {meant.get(name, name): text for name, text in files.items()}


def meant_name(name: str) -> str | None:
    """The known file that this is, whatever its case, and though an editor has added `.txt`."""
    return next((known for known in KNOWN_FILES if known.lower() == name.lower().removesuffix(".txt")), None)


def _known_among(names: Collection[str]) -> dict[str, str]:
    """Each known file that is there, with the name that it has."""
    found = {name: name for name in KNOWN_FILES if name in names}
    for name in sorted(names):
        known = meant_name(name)
        if known is None or known in names:
            continue
        if known in found:
            raise Refusal(INVALID, f"{found[known]} and {name}: both could be {known}; remove one")
        found[known] = name
    missing = [] if found.keys() & PARSERS.keys() else list(PARSERS)
    if SCHEMA_FILE not in found:
        missing.append(SCHEMA_FILE)
    for known in missing:
        _refuse_lookalike(known, [name for name in names if name not in found.values() and "/" not in name])
    return found


def _refuse_lookalike(known: str, strays: list[str]) -> None:
    """A bundle that ran without its manifest would run without its guardrails."""
    stem, _, suffix = known.partition(".")
    copied = re.compile(rf"(copy of )?{stem}([ (].*)?\.{suffix}(\.\w+)?")
    for name in strays:
        if copied.fullmatch(name.lower()) or get_close_matches(name.lower(), [known], cutoff=0.8):
            raise Refusal(INVALID, f"{name}: would not be read; rename it to {known}, or take it out")


def _as_typed(files: Mapping[str, str]) -> dict[str, str]:
    """The files without what editors add unseen, so that the digest is the same on every system."""
    if len(files) > MAX_FILES:
        raise Refusal(INVALID, f"a bundle holds at most {MAX_FILES} files, not {len(files)}")
    for name in files:
        if len(name) > 200 or not _FILE_NAME.fullmatch(name):
            raise Refusal(INVALID, f"{name!r:.80}: not a file name inside the bundle")
    return {name: re.sub(r"\r\n?", "\n", clean(text).removeprefix("\ufeff")) for name, text in sorted(files.items())}


def _check_workflow(entry: str, files: Mapping[str, str]) -> None:
    if entry not in files:
        raise Refusal(INVALID, f"workflow.entry: the bundle has no file {entry!r:.80}")
    try:
        module = ast.parse(files[entry], entry)
    except SyntaxError as error:
        raise Refusal(INVALID, f"{entry}, line {error.lineno}: {error.msg}") from None
    except RecursionError, MemoryError:
        raise Refusal(INVALID, f"{entry}: nested too deeply") from None
    if not any(isinstance(node, ast.AsyncFunctionDef) and node.name == "run" for node in module.body):
        raise Refusal(INVALID, f"{entry}: must define `async def run(input)`")
