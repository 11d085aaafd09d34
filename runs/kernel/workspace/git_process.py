"""Git, run with no settings but those of the repository that it is given, which is always one that Planter made."""

import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

from runs.kernel.errors import Refusal
from runs.kernel.workspace.jobs import Job

_POLL_SECONDS = 0.005
_NO_SETTINGS = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}  # With no HOME, it finds none of the user's.


class GitFailed(Refusal):
    def __init__(self, cause: str) -> None:
        super().__init__("workspace/unavailable", f"The changes could not be compared: {cause}")


def git_program() -> str:
    if program := shutil.which("git"):
        return program
    raise Refusal("workspace/no_git", "Git URLs, diffs and patches need the program git. Install it on the server.")


@dataclass(frozen=True)
class Git:
    repository: str
    cwd: str
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def environment(self) -> dict[str, str]:
        return {"GIT_DIR": self.repository, **_NO_SETTINGS, **self.variables}

    def run(self, *arguments: str, stdin: IO[bytes] | None = None, most: int = -1) -> Job[bytes]:
        """The first `most` bytes that it prints. Raises `GitFailed` or `OSError`."""
        with (
            tempfile.TemporaryFile() as output,
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(
                [git_program(), "-c", "core.quotePath=false", *arguments],
                cwd=self.cwd,
                env=self.environment,
                stdin=stdin or subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            ) as process,
        ):
            try:
                while process.poll() is None:
                    yield
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_SECONDS)
            finally:
                process.kill()
            if process.returncode:
                errors.seek(0)
                raise GitFailed(errors.read(300).decode(errors="replace").strip())
            output.seek(0)
            return output.read(most)

    def ask(self, *arguments: str) -> Job[str]:
        """A short answer, or nothing if git has none."""
        try:
            return (yield from self.run(*arguments)).decode(errors="replace").strip()
        except GitFailed:
            return ""
