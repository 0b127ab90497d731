"""Deletes cache entries, while no job can be using them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from novelcap.cache.entries import Cache, Entry
from novelcap.errors import UserError
from novelcap.storage.locks import Busy
from novelcap.storage.workspace import Workspace


@contextmanager
def no_job_running(workspace: Workspace) -> Iterator[None]:
    with ExitStack() as locks:
        for path in workspace.root.glob("locks/job-*.lock"):
            try:
                locks.enter_context(workspace.lock(path.stem, wait=False))
            except Busy:
                raise UserError(
                    f"{path.stem.removeprefix('job-')} is running in this workspace. Try again when it has ended."
                ) from None
        yield


def delete_entries(workspace: Workspace, unwanted: Callable[[Entry], bool], dry_run: bool = False) -> list[int]:
    """The sizes of the entries that go."""
    sizes = []
    for entry in filter(unwanted, Cache(workspace.cache).entries()):
        size = entry.size()
        if dry_run or entry.remove():
            sizes.append(size)
    return sizes
