"""A job's results as a pandas frame."""

from typing import Any

import pandas as pd

from novelcap.reports.exports import flat_rows
from novelcap.reports.page import notebook_html
from novelcap.reports.tables import main_tables


class ResultsFrame(pd.DataFrame):
    """A row for each run and split, which a notebook shows as the job's table.

    pandas alone would show a hundred settings and hide the metrics. Whatever is derived from it is a plain frame.
    """

    _metadata = ["_table_html"]  # noqa: RUF012
    _table_html = ""

    @classmethod
    def of(cls, results: dict[str, Any], resampled: dict[str, Any]) -> "ResultsFrame":
        frame = cls(flat_rows(results))
        if tables := main_tables(results, resampled):
            frame._table_html = notebook_html(results, tables[0])
        return frame

    def _repr_html_(self) -> str:
        summary = f"<summary>The data frame: {self.shape[0]} rows, {self.shape[1]} columns</summary>"
        return f"{self._table_html}<details>{summary}{super()._repr_html_() or ''}</details>"
