"""The public functions. Each imports what it needs when called, so that importing novelcap is instant."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novelcap.errors import UserError
from novelcap.workspace import Workspace, data_root

if TYPE_CHECKING:
    import pandas as pd

    from novelcap.serving.model import SavedModel


def run(
    job: str | Path,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    *,
    workspace: str | Path | None = None,
    data: str | Path | None = None,
    address: str | None = None,
    smoke: bool = False,
    rows: Sequence[str] = (),
    recompute: Sequence[str] = (),
) -> "pd.DataFrame":
    """Runs a job, as `novelcap run` does, and returns `load_results` of it. Failed runs are rows with that status."""
    from novelcap.config.loader import load_job
    from novelcap.driver.job import run_job

    file = load_job(job, overrides, smoke=smoke, only_rows=rows)
    return load_results(run_job(file, Workspace.at(workspace), data_root(data), address, recompute).folder)


def score(
    references: str | Path,
    results: str | Path,
    objects: str | Path | Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    *,
    subset: bool = False,
) -> dict[str, float | None]:
    """The metrics of a COCO-format results file, in percent. One that needs Java is None without it."""
    from novelcap.scoring.files import score_files

    return score_files(
        Path(references), Path(results), str(objects) if isinstance(objects, Path) else objects, subset
    ).metrics


def load_model(reference: str | Path, *, workspace: str | Path | None = None) -> "SavedModel":
    """By a job's name, a model's folder, an MLflow run id or a model URI. Call `.caption(paths)` on it."""
    from novelcap.serving.model import SavedModel
    from novelcap.serving.references import locate

    with locate(reference, Workspace.at(workspace)) as (card, root):
        return SavedModel(card, root)


def load_results(job: str | Path, *, workspace: str | Path | None = None) -> "pd.DataFrame":
    """A row for each run and split, by a job's name, a report folder or a results.json."""
    import pandas as pd

    from novelcap.files import read_versioned
    from novelcap.reports.exports import flat_rows
    from novelcap.reports.folder import FORMAT, RESULTS

    latest = Workspace.at(workspace).root / "reports" / str(job) / RESULTS
    for path in (Path(job), Path(job) / RESULTS, latest):
        if path.is_file() and path.suffix == ".json":
            return pd.DataFrame(flat_rows(read_versioned(path, FORMAT)))
    raise UserError(f"There are no results for '{job}': looked for {latest}.")
