"""The findings in a structured result."""

import posixpath
from typing import Any, NamedTuple

from runs.kernel.agents.sightings import plain_path

SEVERITIES = ("low", "medium", "high")


class Finding(NamedTuple):
    severity: str
    message: str
    file: str | None
    line: int | None

    def is_at_least(self, severity: str) -> bool:
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(severity)


def findings_in(result: Any, folder: str = "") -> list[Finding] | None:
    """The most severe first. None unless it has a list of them, all with a message and a known severity.

    `folder` is where the workspace lies in its repository.
    """
    listed = result.get("findings") if isinstance(result, dict) else None
    if not isinstance(listed, list) or not all(map(_is_a_finding, listed)):
        return None
    findings = [_finding(each, folder) for each in listed]
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))


def _is_a_finding(value: Any) -> bool:
    return isinstance(value, dict) and value.get("severity") in SEVERITIES and isinstance(value.get("message"), str)


def _finding(value: dict[str, Any], folder: str) -> Finding:
    file, line = value.get("file"), value.get("line")
    return Finding(
        value["severity"],
        value["message"],
        posixpath.join(folder, plain_path(file)) if file and isinstance(file, str) else None,
        int(line) if isinstance(line, int | float) and line >= 1 else None,
    )
