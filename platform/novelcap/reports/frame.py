"""A job's results as a pandas frame."""

import pandas as pd

from novelcap.evaluation.job_results import JobResults
from novelcap.reports.exports import flat_records
from novelcap.reports.page import notebook_html
from novelcap.reports.tables import main_tables


class ResultsFrame(pd.DataFrame):
    """A row for each run and split, which a notebook shows as the job's table.

    pandas alone would show a hundred settings and hide the metrics. Whatever is derived from it is a plain frame.
    """

    _metadata = ["_table_html"]  # noqa: RUF012
    _table_html = ""

    @classmethod
    def of(cls, results: JobResults) -> "ResultsFrame":
        frame = cls(flat_records(results))
        tables = main_tables(results)
        if tables:
            frame._table_html = notebook_html(tables[0])
        return frame

    def _repr_html_(self) -> str:
        summary = f"<summary>The data frame: {self.shape[0]} rows, {self.shape[1]} columns</summary>"
        return f"{self._table_html}<details>{summary}{super()._repr_html_() or ''}</details>"
