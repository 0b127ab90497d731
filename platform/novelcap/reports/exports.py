"""Results and tables as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from novelcap.evaluation.job_results import JobResults
from novelcap.reports import cost
from novelcap.reports.latex_text import OTHER_CHARACTERS, latex_text
from novelcap.reports.paper import Cell, Panel, PaperTable, column_title
from novelcap.reports.results_file import records

_LATEX_MARKS = {"": "", "*": r"\rlap{$^*$}", "†": r"\rlap{$^\dagger$}"}
_COLUMNS = ("name", "row", "model", "trial", "seed", "split", "status", "selected", "comparable", "run_id", "captions")


def flat_records(results: JobResults) -> list[dict[str, Any]]:
    """One for each run and split, with a column for each metric, interval bound, setting and cost."""
    flat = []
    for record in records(results.runs):
        columns = {name: record[name] for name in _COLUMNS} | {"track": record["track"]} | record["metrics"]
        for metric, (low, high) in record["intervals"].items():
            columns |= {f"{metric}_low": low, f"{metric}_high": high}
        costs = {f"cost/{name}": value for name, value in record["cost"].items()}
        flat.append(columns | record["params"] | costs)
    return flat


def table_csv(paper: PaperTable) -> str:
    """In full precision, with what the notes of the other formats say as columns."""
    titles = {metric: title for panel in paper.panels for metric, title in panel.titles.items()}
    # Programs read these columns, so one keeps its metric's name unless the user has given it another.
    columns = {
        metric: metric if title == column_title(paper.table, metric) else title for metric, title in titles.items()
    }
    lines = []
    for row, name in paper.names.items():
        line: dict[str, Any] = {"model": name + row.credit, "split": paper.table.split}
        line |= {column: row.values.get(metric, cost.value(row.cost, metric)) for metric, column in columns.items()}
        for metric, column in columns.items():
            if paper.intervals and metric in row.intervals:
                line[f"{column}_low"], line[f"{column}_high"] = row.intervals[metric]
            if metric in row.spreads:
                line[f"{column}_sd"] = row.spreads[metric]
            test = paper.table.tests(metric).get((row, paper.baseline)) if paper.baseline else None
            if test:
                line[f"{column}_p"] = test.p_corrected
        if paper.shows_cost:
            line["hardware"] = cost.hardware_text(row.cost)
        reasons = dict.fromkeys(reason for scores in row.scores for reason in scores.departures)
        lines.append(line | {"track": row.track, "comparable": not reasons, "departures": "; ".join(reasons)})
    return as_csv(lines)


def as_csv(entries: Sequence[dict[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, list | dict):
            value = json.dumps(value, ensure_ascii=False)
        # A spreadsheet would run these as formulas.
        return "'" + value if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    columns, text = list(dict.fromkeys(name for entry in entries for name in entry)), io.StringIO()
    lines: list[list[Any]] = [columns, *([entry.get(name) for name in columns] for entry in entries)]
    csv.writer(text).writerows(map(cell, line) for line in lines)
    return text.getvalue()


def table_markdown(paper: PaperTable) -> str:
    def value(cell: Cell) -> str:
        text = f"**{cell.text}**" if cell.best else cell.text
        return f"{text}{_markdown(cell.mark)} {cell.interval}".strip()

    blocks = []
    for panel in paper.panels:
        lines = [list(map(_markdown, [panel.corner, *panel.titles.values()])), ["---", *["---:"] * len(panel.titles)]]
        for heading, name, cells in paper.lines(panel):
            if heading:
                lines.append([f"*{_markdown(heading)}*", *[""] * len(panel.titles)])
            lines.append([_markdown(name), *map(value, cells)])
        blocks.append("".join(f"| {' | '.join(line)} |\n" for line in lines))
    if paper.notes:
        blocks.append(_markdown(paper.notes) + "\n")
    return "\n".join(blocks)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))


def table_latex(paper: PaperTable) -> str:
    """One box as wide as the text, to go inside a `table` or `table*`."""
    lines = [
        r"\noindent\begin{minipage}{\linewidth}",
        r"% Plain rules, unless the document has \usepackage{booktabs}",
        "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")) + "%",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}",
    ]
    for panel in paper.panels:
        lines += [*_latex_panel(paper, panel), r"\par\medskip"]
    if paper.notes:
        lines.append(r"\raggedright " + latex_text(paper.notes))
    if any(r"\novelcapchar" in line for line in lines):
        lines.insert(1, OTHER_CHARACTERS + "%")
    return "\n".join([*lines, r"\end{minipage}", ""])


def _latex_panel(paper: PaperTable, panel: Panel) -> list[str]:
    def joined(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def value(cell: Cell) -> str:
        text = latex_text(cell.text)
        return (rf"\textbf{{{text}}}" if cell.best else text) + _LATEX_MARKS[cell.mark]

    body: list[str] = []
    for heading, name, cells in paper.lines(panel):
        if heading or not body:
            body.append(r"\midrule")
        if heading:
            body.append(joined([rf"\emph{{{latex_text(heading)}}}"]))
        body.append(joined([latex_text(name), *map(value, cells)]))
        # Beneath their values, since beside them three intervals would fill the page.
        if any(cell.interval for cell in cells):
            body[-1] += "[-2pt]"
            body.append(joined(["", *(rf"{{\scriptsize {cell.interval}}}" for cell in cells)]) + "[1pt]")
    header = joined(map(latex_text, [panel.corner, *panel.titles.values()]))
    opening = rf"\begin{{tabular}}{{l{'r' * len(panel.titles)}}}"
    return [opening, r"\toprule", header, *body, r"\bottomrule", r"\end{tabular}"]


FORMATS: dict[str, Callable[[PaperTable], str]] = {"tex": table_latex, "md": table_markdown, "csv": table_csv}
