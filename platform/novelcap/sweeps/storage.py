"""Where a job's Optuna studies are kept."""

from collections.abc import Callable
from contextlib import suppress

from novelcap.cache.keys import digest
from novelcap.config.schema import Sweep
from novelcap.storage.places import place
from novelcap.storage.transfer import copy
from novelcap.storage.workspace import Workspace

_DIGEST_LENGTH = 10


def study_database(study: str, settings: Sweep, workspace: Workspace) -> tuple[str, Callable[[], None]]:
    """Its URL, and what to call after each change. In a bucket each study is a file, guarded by its job's lock."""
    if settings.storage or not workspace.remote:
        return settings.storage or workspace.database("optuna"), lambda: None
    name = f"studies/{study.partition('/')[0]}-{digest(study)[:_DIGEST_LENGTH]}"
    file = workspace.local / f"{name}.db"
    file.parent.mkdir(exist_ok=True)
    for stale in file.parent.glob(f"{file.name}*"):
        stale.unlink()
    with suppress(FileNotFoundError):
        copy(workspace.stored(file), file)
    return workspace.database(name), lambda: workspace.keep(file)


def delete_studies(job: str, workspace: Workspace) -> None:
    """Those in the workspace. A database that `sweep.storage` names is the user's own."""
    for name in place(workspace.root / "studies").names():
        if name.rpartition("-")[0] == job:
            place(workspace.root / "studies" / name).delete()
    if (workspace.local / "optuna.db").exists():
        import optuna

        url = workspace.database("optuna")
        with workspace.lock("optuna"):
            for study in optuna.get_all_study_names(url):
                if study.startswith(f"{job}/"):
                    optuna.delete_study(study_name=study, storage=url)
