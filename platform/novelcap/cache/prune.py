"""Frees the cache of what no current report rests on."""

from contextlib import ExitStack

from novelcap.cache.entries import Cache
from novelcap.errors import UserError
from novelcap.reports.folder import FORMAT, RESULTS
from novelcap.storage.files import read_versioned
from novelcap.storage.locks import Busy
from novelcap.storage.workspace import Workspace


def prune_cache(workspace: Workspace, everything: bool, dry_run: bool) -> list[int]:
    """The sizes of the stages that go."""
    with ExitStack() as locks:
        for path in workspace.root.glob("locks/job-*.lock"):
            try:
                locks.enter_context(workspace.lock(path.stem, wait=False))
            except Busy:
                raise UserError(
                    f"{path.stem.removeprefix('job-')} is running in this workspace. Prune when it has ended."
                ) from None
        reports = [] if everything else workspace.root.glob(f"reports/[!.]*/{RESULTS}")
        kept = {key for path in reports for key in read_versioned(path, FORMAT).get("stages", [])}
        # Drawing the scenes again would change their times, and so every key after them.
        entries = [
            each
            for each in Cache(workspace.cache).entries()
            if each.key not in kept and (everything or each.stage != "scenes")
        ]
        return [size for entry, size in [(each, each.size()) for each in entries] if dry_run or entry.remove()]
