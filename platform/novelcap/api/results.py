"""Reading a job's results from Python."""

from pathlib import Path
from typing import TYPE_CHECKING

from novelcap.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


def load_results(job: str | Path, *, workspace: str | Path | None = None) -> "pd.DataFrame":
    """A frame with a row for each run and split, which a notebook shows as the job's table.

    Args:
        job: A job's name, a report folder or a results.json.
        workspace: Where to look for a job's name. By default, the workspace that the command uses.

    Example:
        results = novelcap.load_results("flickr8k-table1")
        results.query("split == 'test'")[["row", "f1_average", "cider"]]
    """
    from novelcap.commands.rebuild import find_report
    from novelcap.reports.folder import open_results
    from novelcap.reports.frame import ResultsFrame

    return ResultsFrame.of(open_results(find_report(job, Workspace.at(workspace))))
