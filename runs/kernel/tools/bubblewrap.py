"""The command line that confines a command: bubblewrap for what it sees, prlimit for what it uses."""

import glob
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from runs.kernel.errors import CallFailed
from runs.kernel.workspace import WorkspaceSource
from runs.kernel.workspace.mounts import mounts_of
from runs.kernel.workspace.source import within
from runs.kernel.workspace.view import MOUNT_POINT

MEMORY_BYTES = 2_000_000_000
MAX_PROCESSES = 256
TMP_BYTES = 256_000_000
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

_ISOLATION = "--unshare-all --unshare-user --disable-userns --die-with-parent --cap-drop ALL --hostname sandbox"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_OWN_ETC = Path(__file__).with_name("sandbox_etc")  # In place of the host's users, groups and host names.
_USER_ID = "1000"  # As those files have it.
# Settings that packages keep in /etc and cannot start without. They are named one by one, since the files beside
# them (jmxremote.password, net.properties, Maven's settings.xml) can hold passwords.
_PUBLIC_SETTINGS = (
    "/etc/java*/**/jvm*.cfg",
    "/etc/java*/**/logging.properties",
    "/etc/java*/**/jaxp.properties",
    "/etc/java*/**/security/java.security",
    "/etc/java*/**/security/**/*.policy",
    "/etc/java*/**/security/nss.cfg",
    "/etc/java*/**/security/blocked.certs",
    "/etc/java*/**/security/public_suffix_list.dat",
    "/etc/crypto-policies/back-ends/java.config",
    "/etc/maven/m2.conf",
    "/etc/maven/logging/simplelogger.properties",
)
_ENVIRONMENT = {
    "HOME": "/tmp",
    "USER": "planter",
    "LANG": "C.UTF-8",
    "NO_COLOR": "1",
    "TERM": "dumb",
    "JAVA_TOOL_OPTIONS": "-Xmx1g",  # Java sizes its heap by the machine's memory, not by the sandbox's.
    "PYTHONUNBUFFERED": "1",  # So that a command that is stopped has shown its output.
    "PYTHONDONTWRITEBYTECODE": "1",  # Cached bytecode hides an edit of equal length within the same second.
}
_FIX = (
    "It needs Linux, with bubblewrap 0.8 or later and prlimit (apt install bubblewrap util-linux), and the right to "
    "make user namespaces: on Ubuntu 24.04, an AppArmor profile for bwrap; in Docker, --security-opt "
    "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined."
)


def no_sandbox(cause: str) -> CallFailed:
    return CallFailed(f"execute is refused, because there is no working sandbox: {cause.strip()[:300]}. {_FIX}")


def sandbox_problem() -> str | None:
    """Why `execute` cannot work here, with the fix. It blocks while it runs a command in the sandbox."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            argv = confined(["true"], folder, WorkspaceSource(folder, Path(folder), "probe"))
            done = subprocess.run(argv, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except CallFailed as failure:
        return failure.message
    except (OSError, subprocess.TimeoutExpired) as error:
        return no_sandbox(getattr(error, "strerror", "bwrap did not answer")).message
    return no_sandbox(done.stderr.decode(errors="replace")).message if done.returncode else None


def confined(
    argv: Sequence[str], files: str, source: WorkspaceSource, covered: Sequence[str] = (), status_fd: int | None = None
) -> list[str]:
    """Start it in a session of its own, so that it has no terminal."""
    bwrap, prlimit = shutil.which("bwrap"), shutil.which("prlimit", path=SYSTEM_PATH)
    if sys.platform != "linux" or not bwrap or not prlimit:
        raise no_sandbox(f"{'prlimit' if bwrap else 'bwrap'} is not installed")
    line = [bwrap, *_ISOLATION.split(), "--clearenv", "--proc", "/proc", "--dev", "/dev"]
    for name, value in (_ENVIRONMENT | {"PATH": search_path(source)}).items():
        line += ["--setenv", name, value]
    for folder in ("/tmp", "/dev/shm"):
        line += ["--size", str(TMP_BYTES), "--tmpfs", folder]
    line += [*_read_only(source, covered), *_etc(), "--uid", _USER_ID, "--gid", _USER_ID]
    line += ["--bind", files, MOUNT_POINT, "--chdir", MOUNT_POINT, "--remount-ro", "/dev", "--remount-ro", "/"]
    if status_fd is not None:
        line += ["--json-status-fd", str(status_fd)]
    # Threads count toward nproc, and it does not bind root: processes are also counted from outside.
    limits = [f"--data={MEMORY_BYTES}", f"--fsize={source.max_bytes}", f"--nproc={4 * MAX_PROCESSES}", "--core=0"]
    return [*line, "--", prlimit, *limits, "--", "nice", "--", *argv]


def search_path(source: WorkspaceSource) -> str:
    return ":".join([*filter(os.path.isdir, (f"{mount}/bin" for mount in mounts_of(source))), SYSTEM_PATH])


@cache
def _etc() -> list[str]:
    line = []
    for name in ("hosts", "passwd", "group"):
        line += ["--ro-bind", str(_OWN_ETC / name), f"/etc/{name}"]
    for pattern in _PUBLIC_SETTINGS:
        for path in glob.glob(pattern, recursive=True):
            line += ["--ro-bind-try", path, path]
    return line


def _read_only(source: WorkspaceSource, covered: Sequence[str]) -> list[str]:
    """Binds, with something empty over `covered`, PLNT_HOME and the source wherever a bind would show them."""
    home, mounts = os.path.realpath(source.home), mounts_of(source)
    private = [home, "/usr/src"]  # Images often keep an application, and its secrets, in /usr/src.
    if not source.git:
        private.append(os.path.realpath(os.path.expanduser(source.location)))
    for mount in mounts:
        _check_mount(mount, home)
    shown = {*filter(os.path.exists, _SYSTEM), *mounts, *(base for mount in mounts for base in _python_of(mount))}
    steps = {folder: ["--ro-bind", folder, folder] for folder in shown}
    covers = set()
    for folder in shown:
        for secret in filter(os.path.isdir, private):
            if (inner := within(secret, os.path.realpath(folder))) is not None:
                covers.add(os.path.normpath(f"{folder}/{inner}"))
    for path in [path for path in covered if all(within(path, cover) is None for cover in covers)]:
        if os.path.isdir(path):
            covers.add(path)
        elif os.path.exists(path):
            steps[path] = ["--ro-bind", str(_OWN_ETC / "empty"), path]
    steps |= {cover: ["--tmpfs", cover] for cover in covers}
    line = [*steps[place] for place in sorted(steps)]  # Outer folders first.
    return line + [*("--remount-ro", cover) for cover in covers]


def _check_mount(mount: str, home: str) -> None:
    real = os.path.realpath(mount)
    if not os.path.isdir(real):
        problem = "is not a folder"
    elif within(real, home) is not None:
        problem = "is inside PLNT_HOME"
    elif real in ("/", "/tmp") or any(within(real, own) is not None for own in ("/proc", "/dev", "/sys")):
        problem = "would replace the sandbox's own folders"
    elif within(mount, MOUNT_POINT) is not None:
        problem = f"is under {MOUNT_POINT}, where the sandbox keeps the workspace"
    else:
        return
    raise CallFailed(f"Nothing was run: the read-only folder {mount} {problem}. An administrator must correct it.")


def _python_of(mount: str) -> Iterator[str]:
    """The installation that a virtualenv was made from, both as it names it and as it really is."""
    with suppress(OSError):
        settings = Path(mount, "pyvenv.cfg").read_text(errors="replace")
        folders = re.findall(r"(?m)^home\s*=\s*(/.*?)\s*$", settings)
        for folder in (*map(Path, folders), Path(mount, "bin/python").resolve().parent):
            if folder.parent != Path("/") and any(folder.parent.glob("lib*/python3*/os.py")):
                yield str(folder.parent)
