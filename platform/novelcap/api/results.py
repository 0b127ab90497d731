"""Reading a job's results from Python."""

from pathlib import Path
from typing import TYPE_CHECKING

from novelcap.errors import UserError
from novelcap.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


def load_results(job: str | Path, *, workspace: str | Path | None = None) -> "pd.DataFrame":
    """A row for each run and split, by a job's name, a report folder or a results.json."""
    import pandas as pd

    from novelcap.reports.exports import flat_rows
    from novelcap.reports.folder import FORMAT, RESULTS
    from novelcap.storage.files import read_versioned

    latest = Workspace.at(workspace).root / "reports" / str(job) / RESULTS
    for path in (Path(job), Path(job) / RESULTS, latest):
        if path.is_file() and path.suffix == ".json":
            return pd.DataFrame(flat_rows(read_versioned(path, FORMAT)))
    raise UserError(f"There are no results for '{job}': looked for {latest}.")
