"""Repositories with a change to review, and reviews of it."""

import json

from tests.kernel.workspace.desk import fill, git
from tests.support.model_server import answer

COUNTED = "".join(f"line {number}\n" for number in range(1, 41))


def commit(folder, files, message="Change"):
    git(fill(folder, files), "add", "--all", "--force")
    git(folder, "commit", "-qm", message)


def branch_off(folder, files=None):
    """`main` holds the files, and the branch `topic` is checked out."""
    git(folder, "init", "-qb", "main")
    commit(folder, files or {"app.py": COUNTED}, "Start")
    git(folder, "switch", "-qc", "topic")
    return folder


def pull_request(folder):
    """It changes line 20 of app.py."""
    commit(branch_off(folder), {"app.py": COUNTED.replace("line 20\n", "total = price - tax\n")})
    return folder


def finding(**changes):
    return {"file": "app.py", "line": 20, "severity": "high", "message": "Tax is taken off."} | changes


def review(*findings, summary="One change."):
    return answer(json.dumps({"summary": summary, "findings": findings}))
