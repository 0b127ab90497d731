"""Results and tables as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from novelcap.reports.latex_text import OTHER_CHARACTERS, latex_text
from novelcap.reports.paper import Cell, Panel, PaperTable

_LATEX_MARKS = {"": "", "*": r"\rlap{$^*$}", "†": r"\rlap{$^\dagger$}"}
_COLUMNS = ("name", "row", "model", "trial", "seed", "split", "status", "selected", "comparable", "run_id", "captions")


def flat_rows(results: dict[str, Any]) -> list[dict[str, Any]]:
    """A column for each metric, interval bound and setting."""
    return [
        {name: row[name] for name in _COLUMNS}
        | {"track": row.get("track")}
        | row["metrics"]
        | {
            f"{name}_{side}": bound
            for name, bounds in row["intervals"].items()
            for side, bound in zip(("low", "high"), bounds, strict=True)
        }
        | row["params"]
        for row in results["rows"]
    ]


def results_csv(results: dict[str, Any]) -> str:
    return _csv(flat_rows(results))


def table_csv(paper: PaperTable) -> str:
    """In full precision, with what the notes of the other formats say as columns."""
    titles = {metric: title for panel in paper.panels for metric, title in panel.titles.items()}
    # Programs read these columns, so one keeps its metric's name unless the user has given it another.
    columns = {metric: metric if title == paper.table.title(metric) else title for metric, title in titles.items()}
    records = []
    for line, name in paper.names.items():
        record: dict[str, Any] = {"model": name if line.runs else f"{name}, as published by Yao et al."}
        record |= {"split": paper.table.split} | {column: line.values.get(metric) for metric, column in columns.items()}
        for metric, column in columns.items():
            if paper.intervals and (bounds := line.interval(metric)):
                record |= {f"{column}_low": bounds[0], f"{column}_high": bounds[1]}
            if metric in line.spreads:
                record[f"{column}_sd"] = line.spreads[metric]
            if paper.baseline and (test := paper.table.tests(metric).get((line, paper.baseline))):
                record[f"{column}_p"] = test.p_corrected
        reasons = dict.fromkeys(reason for run in line.runs for reason in run["departures"])
        records.append(record | {"track": line.track, "comparable": not reasons, "departures": "; ".join(reasons)})
    return _csv(records)


def _csv(records: Sequence[dict[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, list | dict):
            value = json.dumps(value, ensure_ascii=False)
        # A spreadsheet would run these as formulas.
        return "'" + value if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    columns, text = list(dict.fromkeys(name for record in records for name in record)), io.StringIO()
    lines: list[list[Any]] = [columns, *([record.get(name) for name in columns] for record in records)]
    csv.writer(text).writerows(map(cell, line) for line in lines)
    return text.getvalue()


def table_markdown(paper: PaperTable) -> str:
    def cell(each: Cell) -> str:
        value = f"**{each.text}**" if each.best else each.text
        return f"{value}{_markdown(each.mark)} {each.interval}".strip()

    blocks = []
    for panel in paper.panels:
        lines = [list(map(_markdown, [panel.corner, *panel.titles.values()])), ["---", *["---:"] * len(panel.titles)]]
        for line, name in paper.names.items():
            if heading := paper.shown.heading_above(line):
                lines.append([f"*{_markdown(heading)}*", *[""] * len(panel.titles)])
            lines.append([_markdown(name), *map(cell, paper.cells(panel, line))])
        blocks.append("".join(f"| {' | '.join(cells)} |\n" for cells in lines))
    if notes := paper.notes():
        blocks.append(_markdown(" ".join(notes)) + "\n")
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
    if notes := paper.notes():
        lines.append(r"\raggedright " + latex_text(" ".join(notes)))
    if any(r"\novelcapchar" in line for line in lines):
        lines.insert(1, OTHER_CHARACTERS + "%")
    return "\n".join([*lines, r"\end{minipage}", ""])


def _latex_panel(paper: PaperTable, panel: Panel) -> list[str]:
    def joined(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def value(cell: Cell) -> str:
        return (rf"\textbf{{{latex_text(cell.text)}}}" if cell.best else latex_text(cell.text)) + _LATEX_MARKS[
            cell.mark
        ]

    body: list[str] = []
    for line, name in paper.names.items():
        heading, cells = paper.shown.heading_above(line), paper.cells(panel, line)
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
