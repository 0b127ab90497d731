"""Which commit of a model on the Hugging Face Hub a job uses.

It is the one in this machine's Hub cache, or else the one that the workspace last used, or else the Hub's latest. So a
finished job needs no network, and stays finished on a fresh node. `--recompute backbone` or `frozen` asks the Hub
again.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest
from novelcap.storage import hub
from novelcap.storage.files import DamagedFile, read_versioned, write_json

FORMAT = 1
_pinned: dict[str, str] = {}


def source_of(cache: Cache, name: str, data_root: Path, revision: str | None = None) -> str:
    """A folder's path or NAME@COMMIT, for `hub.load`, from a folder's name or a name on the Hub."""
    return hub.folder_of(name, data_root) or f"{name.partition('@')[0]}@{commit_of(cache, name, revision)}"


def commit_of(cache: Cache, name: str, revision: str | None = None) -> str:
    """The commit for a repository's name and a branch, tag or commit. It is one throughout a run of a job."""
    if revision:
        name = f"{name}@{revision}"
    if name not in cache.commits:
        last_used = _recall(cache, ["commit", name])
        if name in _pinned:
            commit = _pinned[name]
        elif cache.recompute & {"backbone", "frozen"}:
            commit = hub.latest_commit(name)
        else:
            commit = hub.local_commit(name) or last_used or hub.latest_commit(name)
        if commit != last_used and name not in _pinned:
            _remember(cache, ["commit", name], commit)
        cache.commits[name] = commit
    return cache.commits[name]


def repository_of(cache: Cache, backbone_name: str, look_up: Callable[[], str | None]) -> str:
    """A backbone's repository, or "" if it has none. `look_up` takes seconds, so the workspace keeps its answer."""
    question = ["repository", backbone_name]
    repository = _recall(cache, question)
    if repository is None:
        repository = look_up() or ""
        _remember(cache, question, repository)
    return repository


@contextmanager
def using_commits(commits: Mapping[str, str]) -> Iterator[None]:
    """Within the block, jobs use these commits, which are an earlier run's `Cache.commits`."""
    _pinned.update(commits)
    try:
        yield
    finally:
        _pinned.clear()


def _path(cache: Cache, question: list[str]) -> Path:
    return cache.root / ".hub" / f"{digest(question)}.json"


def _recall(cache: Cache, question: list[str]) -> str | None:
    try:
        return str(read_versioned(_path(cache, question), FORMAT)["answer"])
    except (FileNotFoundError, DamagedFile):
        return None


def _remember(cache: Cache, question: list[str], answer: str) -> None:
    with suppress(OSError):  # `check` may read a workspace that it cannot write to
        write_json(_path(cache, question), {"format": FORMAT, "question": question, "answer": answer})
