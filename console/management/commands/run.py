import shlex
import sys
from typing import Any

from django.core.management.base import CommandParser

from console.management import base
from console.management.progress import Progress
from console.management.running.formats import FORMATS, Report
from console.management.running.here import Here
from console.management.running.options import Options, add_arguments, invalid
from console.management.running.remote import Remote
from runs.kernel.limits.units import dollars

NO_ANSWER, PARTIAL, FINDINGS = 1, 3, 4


class Command(base.Command):
    help = (
        "Run a bundle once, with live progress. The run shows in the console. Ctrl-C kills it. "
        "It exits with 0 for an answer, 1 for none, 3 for a partial one, and 4 for findings at or above --fail-on."
    )

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        # Since BUNDLE and TEXT are optional, argparse would otherwise refuse an option between the two.
        parser.parse_args = parser.parse_intermixed_args  # type: ignore[method-assign]
        return parser

    def add_arguments(self, parser: CommandParser) -> None:
        add_arguments(parser)

    def handle(self, **parsed: Any) -> None:
        options = Options.checked(parsed)
        place = Here(options) if options.server is None else Remote(options)
        report = Report(place.run(Progress(quiet=options.as_json)), place.folder)
        if printed := FORMATS["json" if options.as_json else options.format](report):
            self.stdout.write(printed)
        self._hand_over_changes(place, options)
        if report.shortfall and not options.as_json:
            self._say(f"To go on where it stopped, run: {_continue_command(options, report.run['run_id'])}")
        if code := _exit_code(report, options):
            sys.exit(code)

    def _hand_over_changes(self, place: Here | Remote, options: Options) -> None:
        if options.patch:
            patch = place.patch()
            options.patch.write_bytes(patch)
            if patch:
                self._say(f"To take its changes, run: {shlex.join(place.command_to_apply(options.patch))}")
            else:
                self._say(f"It changed nothing, so {options.patch} is empty.")
        elif where := place.where_the_patch_is():
            self._say(f"Its changes are in a private copy, and your files are as they were. {where}")

    def _say(self, line: str) -> None:
        self.stderr.write(line, style_func=str)


def _continue_command(options: Options, run_id: str) -> str:
    """With the same cap and threshold, which a run does not inherit."""
    words = ["planter", "run"]
    if options.server:
        words += ["--server", options.server, "--tenant", options.tenant or ""]
    elif options.bundle:
        words.append(options.bundle)
    words += ["--continue", run_id]
    if options.max_cost:
        words += ["--max-cost", dollars(options.max_cost).removeprefix("$")]
    if options.fail_on:
        words += ["--fail-on", options.fail_on]
    return shlex.join(words)


def _exit_code(report: Report, options: Options) -> int:
    if report.run["outcome"] != "ok":
        return NO_ANSWER
    findings = report.findings
    if options.needs_findings and findings is None:
        wanted = "a list of findings, each with a message and a severity of low, medium or high"
        raise invalid(f"{options.needs_findings} needs {wanted}, but the run's result has none.")
    if options.fail_on and any(finding.is_at_least(options.fail_on) for finding in findings or ()):
        return FINDINGS
    return PARTIAL if report.run["partial"] else 0
