"""A program that runs one tool server, and leaves none of its processes behind.

Planter holds the other end of a pipe, the lifeline. A byte on it asks the server to stop. When it closes, as it
does however Planter dies, the server is killed. Once the server has ended, so is all that it started.
This file is run by its path, and imports the standard library alone.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading

PR_SET_CHILD_SUBREAPER = 36


def keep(lifeline: int, argv: list[str], cwd: str, env: dict[str, str]) -> int:
    """The server's exit status, as a shell would give it."""
    if sys.platform == "linux":
        # Orphans become children of this process, even those that left the server's session.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signal.signal(signal.SIGTERM, lambda *_: None)  # Sent to a whole service, it must not take the keeper first.
    try:
        server = subprocess.Popen(argv, cwd=cwd, env=env, start_new_session=True)
    except (OSError, ValueError) as error:
        print(f"{argv[0]} cannot be run: {error}", file=sys.stderr)
        return 126
    os.close(0)
    os.close(1)
    threading.Thread(target=_watch, args=(lifeline, server.pid), daemon=True).start()
    while (ended := os.wait())[0] != server.pid:
        pass
    _signal_group(server.pid, signal.SIGKILL)
    _kill_orphans()
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def _watch(lifeline: int, group: int) -> None:
    while os.read(lifeline, 1):
        _signal_group(group, signal.SIGTERM)
    _signal_group(group, signal.SIGKILL)


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _kill_orphans() -> None:
    """A generation at a time. A child's id is not reused until it is waited for, so no stranger is hit."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for pid in filter(_is_child, os.listdir("/proc")):
                    with contextlib.suppress(PermissionError):
                        os.kill(int(pid), signal.SIGKILL)
                os.wait()


def _is_child(pid: str) -> bool:
    try:
        with open(f"/proc/{int(pid)}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid()
    except OSError, ValueError, IndexError:
        return False


if __name__ == "__main__":
    os._exit(keep(int(sys.argv[1]), **json.loads(os.environ["PROGRAM"])))
