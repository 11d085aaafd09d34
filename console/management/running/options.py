"""The command's options, checked before anything is paid for."""

import os
import sys
from argparse import ArgumentTypeError
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from django.core.management.base import CommandParser

from console.management.running.findings import SEVERITIES
from console.management.running.formats import FORMATS
from runs.kernel.errors import Refusal
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.units import parse_as

MOST_INPUT_BYTES = 64_000_000
_COST = "llm_cost_microusd"
_OF_A_NEW_SESSION = ("workspace", "base", "ref", "model", "approve", "mount")


def add_arguments(parser: CommandParser) -> None:
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", nargs="?", help="a folder, or a stored bundle's name")
    add("text", metavar="TEXT", nargs="?", help="the message, or - to read it from standard input")
    add("--workspace", metavar="PATH", help="a folder or demo:NAME; with --server, a workspace's name")
    add("--base", metavar="REF", help="the branch or commit that read_diff compares with")
    add("--model", help="an installed alias, or drill:NAME")
    add("--max-cost", metavar="DOLLARS", type=_microusd, help="the most that this run may spend, such as 0.50")
    add("--approve", action="append", default=[], metavar="TOOL", help="ask before each call of this tool")
    add("--mount", action="append", default=[], metavar="DIR", help="a folder that commands may read, such as .venv")
    add("--patch", metavar="FILE", type=Path, help="where to save the run's changes")
    add("--fail-on", choices=SEVERITIES, type=str.lower, help="exit with 4 if a finding is at least this severe")
    add("--format", choices=FORMATS, default="text", help="how to print the result")
    add("--json", action="store_true", dest="as_json", help="--format json, with no progress")
    add("--continue", dest="continues", metavar="RUN", help="take up a run where it stopped")
    add("--server", metavar="URL", help="run it on this server, with the key in PLNT_API_KEY")
    add("--tenant", help="with --server: whose run it is")
    add("--ref", help="with --server: what to check out, if the workspace is a git URL")


def _microusd(dollars: str) -> int:
    try:
        amount = parse_as("money", "$" + dollars.strip().removeprefix("$"))
    except ValueError:
        amount = 0
    if CATALOG[_COST].problem_with(amount):
        raise ArgumentTypeError(f"{dollars!r:.40} is not an amount of dollars above zero, such as 0.50")
    return amount


def invalid(message: str) -> Refusal:
    return Refusal("request/invalid", message)


@dataclass(frozen=True)
class Options:
    bundle: str | None
    text: str | None
    workspace: str | None
    base: str | None
    ref: str | None
    model: str | None
    max_cost: int | None
    approve: list[str]
    mount: list[str]
    patch: Path | None
    fail_on: str | None
    format: str
    as_json: bool
    continues: str | None
    server: str | None
    tenant: str | None

    @classmethod
    def checked(cls, parsed: dict[str, Any]) -> Self:
        """Raises `Refusal`."""
        options = cls(**{each.name: parsed[each.name] for each in fields(cls)})
        options._check_what_to_run()
        options._check_where_to_run()
        options._check_output()
        return options

    @property
    def caps(self) -> dict[str, int]:
        return {_COST: self.max_cost} if self.max_cost else {}

    @property
    def needs_findings(self) -> str | None:
        """The option that does, if any."""
        if self.fail_on:
            return "--fail-on"
        return f"--format {self.format}" if self.format in ("github", "sarif") else None

    def message(self) -> str:
        if self.text != "-":
            return self.text or ""
        typed = sys.stdin.buffer.read(MOST_INPUT_BYTES + 1) if sys.stdin else b""
        if len(typed) > MOST_INPUT_BYTES:
            raise invalid(f"Standard input holds more than {MOST_INPUT_BYTES // 10**6} MB, which no run can take.")
        if not (text := typed.decode("utf-8-sig", errors="replace").strip()):
            raise invalid("TEXT is -, but standard input is empty. Pipe the message in, or give it in place of the -.")
        return text

    def _check_what_to_run(self) -> None:
        if self.continues is None:
            if self.text is None:
                raise invalid("Give a BUNDLE and a TEXT, or --continue RUN.")
            return
        if self.text is not None:
            raise invalid("--continue takes no TEXT: the run goes on with the message that it had.")
        for name in _OF_A_NEW_SESSION:
            if getattr(self, name):
                raise invalid(f"--continue takes no --{name}: the run goes on with what it had.")

    def _check_where_to_run(self) -> None:
        if self.server is None:
            for name in "tenant", "ref":
                if getattr(self, name) is not None:
                    raise invalid(f"--{name} needs --server URL.")
        elif not self.tenant:
            raise invalid("--server needs --tenant, to say whose run it is.")
        elif self.mount:
            raise invalid("--mount cannot go with --server. There, an administrator gives a workspace its folders.")
        elif self.continues and self.bundle:
            raise invalid("--continue takes no BUNDLE with --server: the limits are those that the server has now.")

    def _check_output(self) -> None:
        if self.as_json and self.format not in ("text", "json"):
            raise invalid(f"--json cannot go with --format {self.format}.")
        if self.patch:
            written = self.patch if self.patch.exists() else self.patch.parent
            if self.patch.is_dir() or not self.patch.parent.is_dir() or not os.access(written, os.W_OK):
                raise invalid(f"--patch: {self.patch} cannot be written. Name a file in a folder that exists.")
