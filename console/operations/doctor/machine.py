"""Checks that need no stored data."""

import os
import platform
import shlex
import shutil
import stat
import sys

from django.conf import settings
lazy from redis import Redis, RedisError

from runs.kernel.probe import Check
from runs.kernel.probe.report import Status
from runs.kernel.tools import sandbox_problem

LEAST_FREE_BYTES = 50_000_000
REDIS_SECONDS = 5


def python() -> Check:
    return Check("python", "ok", f"Python {platform.python_version()} at {sys.executable}.")


def home() -> list[Check]:
    return [_permissions(), _free_space()]


def _permissions() -> Check:
    name, folder = "home folder", settings.PLNT.home
    quoted, mode = shlex.quote(str(folder)), stat.S_IMODE(folder.stat().st_mode)
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        fix = f"Run Planter as the folder's owner, after `chmod 700 {quoted}`."
        return Check(name, "failed", f"Planter cannot write in {folder}.", fix)
    if mode & 0o077:
        status: Status = "failed" if mode & stat.S_IWOTH else "warning"
        detail = f"{folder} is open to other users (mode {mode:o}), and holds keys and conversations."
        return Check(name, status, detail, f"Run `chmod 700 {quoted}`.")
    return Check(name, "ok", f"{folder} is private and writable.")


def _free_space() -> Check:
    free = shutil.disk_usage(settings.PLNT.home).free
    detail = f"{free / 1e9:,.1f} GB is free." if free >= 1e9 else f"{free // 10**6} MB is free."
    if free >= LEAST_FREE_BYTES + settings.PLNT.workspace_max_bytes:
        return Check("free space", "ok", detail)
    fix = "Free some space, as with `planter prune`, or move PLNT_HOME to a larger disk."
    if free < LEAST_FREE_BYTES:
        return Check("free space", "failed", f"{detail} Runs cannot be recorded on a full disk.", fix)
    return Check("free space", "warning", f"{detail} One copy of a workspace could fill it.", fix)


def git(*, is_needed: bool) -> Check:
    if program := shutil.which("git"):
        return Check("git", "ok", f"It is at {program}.")
    detail = "git is not on the PATH, so no workspace can come from a git URL."
    return Check("git", "failed" if is_needed else "warning", detail, "Install it, as with `apt install git`.")


def sandbox() -> Check:
    if not (problem := sandbox_problem()):
        return Check("sandbox", "ok", "It ran a command, so execute can work.")
    if settings.PLNT.read_only:
        return Check("sandbox", "warning", problem, "Nothing needs it while read-only mode is on.")
    return Check("sandbox", "failed", problem, "Or set PLNT_READ_ONLY=1, under which nothing needs it.")


def read_only() -> Check:
    if settings.PLNT.read_only:
        return Check("read-only mode", "ok", "On: no agent may write or execute. PLNT_READ_ONLY=0 turns it off.")
    return Check("read-only mode", "ok", "Off: agents that have the tools may write and execute, in private copies.")


def redis() -> Check:
    try:
        with Redis.from_url(
            settings.PLNT.redis_url, socket_connect_timeout=REDIS_SECONDS, socket_timeout=REDIS_SECONDS
        ) as client:
            client.ping()
    except (RedisError, ValueError) as error:
        return Check("redis", "failed", str(error), "Start Redis, or correct REDIS_URL.")
    return Check("redis", "ok", "It answered.")
