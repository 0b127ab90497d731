"""Reading a job's results from Python."""

from pathlib import Path
from typing import TYPE_CHECKING

from novelcap.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


def load_results(job: str | Path, *, workspace: str | Path | None = None) -> "pd.DataFrame":
    """A row for each run and split, by a job's name, a report folder or a results.json.

    A notebook shows it as the job's table.
    """
    from novelcap.commands.rebuild import find_report
    from novelcap.reports.folder import read_results
    from novelcap.reports.frame import ResultsFrame

    return ResultsFrame.of(*read_results(find_report(job, Workspace.at(workspace))))
