"""Clearing away old copies and unused clones."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from runs.kernel.workspace.changes import changes_in, digest_of
from runs.kernel.workspace.clones import discard_clone, store_of
from runs.kernel.workspace.copies import Copy
from runs.kernel.workspace.disk import UNFINISHED, refusing, remove, unfinished_folder
from runs.kernel.workspace.jobs import finish

_ABANDONED_SECONDS = 3600  # An unfinished copy or clone of this age was left by a process that died.


def prune_copies(
    home: Path, older_than_seconds: float, keep: Collection[str], force: bool = False, dry_run: bool = False
) -> tuple[list[str], list[str]]:
    """The sessions whose copies were removed, and those kept for changes that nobody has fetched."""
    removed, unfetched = [], []
    spared = set(map(str, keep))
    with refusing("Old copies could not be removed"):
        for folder in [*home.glob(f"copies/{UNFINISHED}*"), *home.glob(f"clones/*/{UNFINISHED}*")]:
            if not dry_run and _is_older(folder, _ABANDONED_SECONDS):
                remove(folder)
        for folder in sorted(home.glob("copies/[!.]*")):
            with suppress(FileNotFoundError):  # Another prune got there first.
                used = folder.stat().st_mtime_ns
                if folder.name in spared or not _is_older(folder, older_than_seconds):
                    continue
                if not force and _has_unfetched_changes(home, folder):
                    unfetched.append(folder.name)
                elif folder.stat().st_mtime_ns == used:  # No run has opened it meanwhile.
                    if not dry_run:
                        remove(folder.rename(unfinished_folder(folder.parent)))  # So that none opens half a copy.
                    removed.append(folder.name)
    return removed, unfetched


def prune_clones(home: Path, urls_in_use: Iterable[str], dry_run: bool = False) -> int:
    """Returns how many were removed. A new clone stays: its workspace is stored only once it is whole."""
    in_use = {Path(store_of(url, home)) for url in urls_in_use}
    with refusing("Unused clones could not be removed"):
        unused = [store for store in home.glob("clones/*") if store.is_dir() and store not in in_use]
        return sum(dry_run or discard_clone(store) for store in unused if _is_older(store, _ABANDONED_SECONDS))


def _is_older(folder: Path, seconds: float) -> bool:
    with suppress(FileNotFoundError):
        return folder.stat().st_mtime <= time.time() - seconds
    return False


def _has_unfetched_changes(home: Path, folder: Path) -> bool:
    try:
        changes = finish(changes_in(Copy(home, folder.name)))
        return bool(changes) and digest_of(changes) != (folder / "fetched").read_text()
    except OSError, ValueError:  # Never fetched, or it cannot be told.
        return True
