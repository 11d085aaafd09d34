"""Git URLs as workspaces: one shallow checkout for each URL, in PLNT_HOME/clones/<digest>/current."""

import asyncio
import fcntl
import hashlib
import os
import re
import uuid
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from runs.kernel.errors import Refusal
from runs.kernel.workspace.disk import Size, check_size, measure, refusing, remove, unfinished_folder
from runs.kernel.workspace.git_login import split_login
from runs.kernel.workspace.git_process import Git, git_program
from runs.kernel.workspace.jobs import in_turns
from runs.kernel.workspace.process import supervise

CLONE_SECONDS = 120
_URL = re.compile(r"(?:https?|ssh|git)://[\w\[].*|file:///.+|/.+|\w[\w.-]*@\w[\w.-]*:(?![:-]).+")
_NO_HOOKS = "-c core.hooksPath=/dev/null -c core.fsmonitor=false"
_CLONE = "clone --quiet --depth=1 --no-tags --no-local --template="
_KEPT_VARIABLES = ("GIT_SSH", "GIT_SSL", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_ADVICE = "Raise the limit, or check the repository out yourself and register its folder."


def fetch_clone(url: str, home: Path, max_bytes: int) -> Path:
    """Clone, or refresh the clone. A failure raises `Refusal`, and leaves the one before in place."""
    return Path(asyncio.run(cloned(url, home, max_bytes, refresh=True)))


def check_url(url: str) -> str:
    url = url.strip()
    if not (unquote(url).isprintable() and len(url) < 2000 and _URL.fullmatch(url)):
        forms = "https://host/path, ssh://host/path, user@host:path or file:///path"
        raise Refusal("workspace/invalid", f"That is not a git URL that Planter accepts. Write it as {forms}.")
    return url


async def cloned(url: str, home: Path, max_bytes: int, *, refresh: bool = False) -> str:
    """The folder that holds the URL's files."""
    url = check_url(url)
    store = store_of(url, home)
    if not refresh and (current := _current(store)):
        return current
    with refusing(f"{public_url(url)} could not be cloned"):
        os.makedirs(store, 0o700, exist_ok=True)
        with open(f"{store}.lock", "w") as lock:
            while not _try_lock(lock.fileno()):
                await asyncio.sleep(0.05)
            if not refresh and (current := _current(store)):
                return current
            return await _replace(url, Path(store), max_bytes)


def hold_checkout(checkout: str, reader: object) -> None:
    """No refresh removes it for as long as `reader` lives, or its process."""
    fd = os.open(checkout, os.O_RDONLY | os.O_DIRECTORY)
    weakref.finalize(reader, os.close, fd)
    fcntl.flock(fd, fcntl.LOCK_SH)


def store_of(url: str, home: Path) -> str:
    return f"{home}/clones/{hashlib.sha256(url.strip().encode()).hexdigest()[:32]}"


def discard_clone(store: Path) -> bool:
    """False if it is being refreshed. The empty lock file stays, since another process may be waiting on it."""
    with open(f"{store}.lock", "w") as lock:
        if is_free := _try_lock(lock.fileno()):
            (store / "current").unlink(missing_ok=True)  # First, so that no run opens half a checkout.
            remove(store)
    return is_free


def public_url(url: str) -> str:
    """The URL without whatever could be a credential."""
    return re.sub(r"(?<=://).*@|\?.*", "", url)


def commit_of(url: str, home: Path) -> tuple[str, float] | None:
    """The clone's short commit id with its subject, and when it was fetched. None if that is not known."""
    note = Path(store_of(url, home), "commit")
    try:
        return note.read_text(errors="replace").strip(), note.stat().st_mtime
    except OSError:
        return None


def _current(store: str) -> str | None:
    """The checkout's own name, so that a refresh does not change files under a run."""
    try:
        checkout = f"{store}/{os.readlink(f'{store}/current')}"
    except OSError:
        return None
    return checkout if os.access(checkout, os.F_OK) else None


def _is_held(checkout: Path) -> bool:
    fd = os.open(checkout, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return not _try_lock(fd)
    finally:
        os.close(fd)


def _try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def _replace(url: str, store: Path, max_bytes: int) -> str:
    work, name = unfinished_folder(store), f"checkout-{uuid.uuid4().hex}"
    try:
        await contact(url, [*_CLONE.split(), f"--separate-git-dir={work}/git"], [f"{work}/files"], work, max_bytes)
        check_size(await in_turns(measure(work / "files"), None), max_bytes, _ADVICE)
        head = await in_turns(Git(f"{work}/git", str(work)).ask("log", "-1", "--format=%h %s"), None)
        (work / "commit").write_text(head[:300])
        previous = _current(str(store))
        (work / "files").rename(store / name)
        (work / "current").symlink_to(name)
        (work / "current").replace(store / "current")
        (work / "commit").replace(store / "commit")
        for old in list(store.glob("checkout-*")):
            # A run may be about to hold the one before.
            if old.name not in (name, os.path.basename(previous or "")) and not _is_held(old):
                old.rename(work / old.name)
    finally:
        await asyncio.to_thread(remove, work)
    return str(store / name)


async def watch_size(work: Path, max_bytes: int) -> None:
    while True:
        await asyncio.sleep(0.2)
        # Each file's content is here twice, beside git's own files. A clone is shared, so it has no tenant.
        size = await in_turns(measure(work), None)
        check_size(Size(size.bytes // 2 - 10_000, size.files - 100), max_bytes, _ADVICE)


async def contact(url: str, command: Sequence[str], after_url: Sequence[str], work: Path, max_bytes: int) -> None:
    """Run a git command that downloads into the folder `work`."""
    output = bytearray()

    def take(chunk: bytes) -> None:
        output.extend(chunk[: 8000 - len(output)])

    address, login = split_login(url)
    argv = [git_program(), *_NO_HOOKS.split(), *command, "--", address, *after_url]
    try:
        async with asyncio.timeout(CLONE_SECONDS):
            failed = await supervise(argv, _environment() | login, take, [partial(watch_size, work, max_bytes)])
        cause = _without_credentials(" ".join(output.decode(errors="replace").split()), url)[:500]
    except TimeoutError:
        failed, cause = True, f"it took more than {CLONE_SECONDS:g} s."
    if failed:
        raise Refusal("workspace/clone_failed", f"{public_url(url)} could not be cloned: {cause}")


def _environment() -> dict[str, str]:
    """The operator's own git settings apply, for proxies, certificates and credential helpers."""
    environment = {
        name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name.startswith(_KEPT_VARIABLES)
    }
    return environment | {
        "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ASKPASS": "",
        "SSH_ASKPASS_REQUIRE": "never",
        "GCM_INTERACTIVE": "never",
        "GIT_LFS_SKIP_SMUDGE": "1",
    }


def _without_credentials(text: str, url: str) -> str:
    secrets = re.findall(r"://(.*)@", url) + re.findall(r"\?(.+)", url)
    pieces = {piece for secret in secrets for piece in (secret, *re.split(r"[:/@]", secret)) if piece != "git"}
    for piece in sorted(filter(None, pieces | set(map(unquote, pieces))), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", text)
    return text
