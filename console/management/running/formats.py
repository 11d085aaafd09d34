"""A finished run as it is printed. Whatever a model wrote stays text, to a terminal and to a CI runner."""

import json
import os
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

from console.api.schemas import RunInfo
from console.management.progress import printable
from console.management.running.findings import Finding, findings_in
from runs.kernel.text import Json
from runs.kernel.workspace.view import meant

SARIF_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_GITHUB_LEVELS = {"low": "notice", "medium": "warning", "high": "error"}
_SARIF_LEVELS = {"low": "note", "medium": "warning", "high": "error"}
_GITHUB_DATA = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_GITHUB_PROPERTY = _GITHUB_DATA | {ord(":"): "%3A", ord(","): "%2C"}


class Report(NamedTuple):
    run: RunInfo
    folder: str = ""  # Where the workspace lies in its repository, from whose top CI systems name files.

    @property
    def findings(self) -> list[Finding] | None:
        return findings_in(self.run["result"], self.folder)

    @property
    def summary(self) -> str:
        summary = self.run["result"].get("summary") if self.findings is not None else None
        return summary if isinstance(summary, str) else ""

    @property
    def shortfall(self) -> str | None:
        """Why this is not a whole answer."""
        if error := self.run["error"]:
            return f"The run gave no answer: {error['message']}"
        if self.run["partial"]:
            return f"This answer is partial: the run reached {self.run['partial']}."
        return None


def as_text(report: Report) -> str:
    run, findings = report.run, findings_in(report.run["result"])
    if run["outcome"] != "ok":
        return ""
    if findings is not None and run["result"].keys() <= {"summary", "findings"}:
        lines = [f"Summary: {_one_line(report.summary)}"] if report.summary else []
        lines += [_in_words(finding) for finding in findings] or ["No findings."]
        return "\n\n".join(filter(None, [*lines, report.shortfall]))
    if run["result"] is None and run["answer"] is not None:
        return printable(run["answer"])
    is_text = isinstance(run["result"], str) and run["answer"] is None
    return printable(run["result"]) if is_text else json.dumps(run["result"], indent=2)


def _in_words(finding: Finding) -> str:
    place = ":".join(str(part) for part in (finding.file, finding.line) if part)
    return _one_line(f"[{finding.severity}] {place} {finding.message}")


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def as_json(report: Report) -> str:
    return json.dumps(report.run, indent=2, default=str)


def as_github(report: Report) -> str:
    """Workflow commands, which GitHub Actions shows as annotations."""
    bundle, lines = report.run["bundle"], []
    for finding in report.findings or ():
        about = {"file": finding.file, "line": finding.line, "title": f"{bundle} ({finding.severity})"}
        lines.append(_command(_GITHUB_LEVELS[finding.severity], about, finding.message))
    if report.summary:
        lines.append(_command("notice", {"title": bundle}, report.summary))
    if report.shortfall:
        lines.append(_command("warning" if report.run["partial"] else "error", {"title": bundle}, report.shortfall))
    return "\n".join(lines)


def _command(level: str, properties: Json, message: str) -> str:
    named = (f"{key}={printable(str(value)).translate(_GITHUB_PROPERTY)}" for key, value in properties.items() if value)
    return f"::{level} {','.join(named)}::{printable(message).translate(_GITHUB_DATA)}"


def as_sarif(report: Report) -> str:
    bundle, findings = report.run["bundle"], report.findings
    invocation: Json = {"executionSuccessful": findings is not None and not report.shortfall}
    if report.shortfall:
        invocation["toolExecutionNotifications"] = [{"level": "error", "message": _message(report.shortfall)}]
    rule = {"id": bundle, "shortDescription": {"text": f"A finding of the agent {bundle}"}}
    run: Json = {
        "tool": {"driver": {"name": "Planter", "rules": [rule]}},
        "invocations": [invocation],
        "properties": {"runId": report.run["run_id"], "summary": report.summary},
    }
    if findings is not None:  # An empty list would say that all is well.
        run["results"] = [_sarif_result(bundle, finding) for finding in findings]
    return json.dumps({"$schema": SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _sarif_result(rule: str, finding: Finding) -> Json:
    result: Json = {"ruleId": rule, "level": _SARIF_LEVELS[finding.severity], "message": _message(finding.message)}
    if finding.file:
        place: Json = {"artifactLocation": {"uri": quote(os.fsencode(meant(finding.file)))}}
        if finding.line:
            place["region"] = {"startLine": finding.line}
        result["locations"] = [{"physicalLocation": place}]
    return result


def _message(text: str) -> Json:
    """In SARIF, square brackets can make a link, and braces a placeholder."""
    return {"text": text.replace("](", "] (").replace("{", "{{").replace("}", "}}")}


FORMATS: dict[str, Callable[[Report], str]] = {"text": as_text, "json": as_json, "github": as_github, "sarif": as_sarif}
