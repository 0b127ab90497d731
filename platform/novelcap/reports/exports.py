"""Tables as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from novelcap.reports.tables import Table

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
}
_LATEX |= {"|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "λ": r"$\lambda$", "±": r"$\pm$"} | {
    mark: "\\" + mark for mark in "&%$#_{}"
}
_COLUMNS = ("name", "row", "model", "trial", "seed", "split", "status", "selected", "comparable", "run_id", "captions")


def flat_rows(results: dict[str, Any]) -> list[dict[str, Any]]:
    """A column for each metric, interval bound and setting."""
    return [
        {name: row[name] for name in _COLUMNS}
        | row["metrics"]
        | {
            f"{name}_{side}": bound
            for name, bounds in row["intervals"].items()
            for side, bound in zip(("low", "high"), bounds, strict=True)
        }
        | row["params"]
        for row in results["rows"]
    ]


def _csv(lines: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, list | dict):
            value = json.dumps(value, ensure_ascii=False)
        # A spreadsheet would run these as formulas.
        return "'" + value if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    text = io.StringIO()
    csv.writer(text).writerows([cell(value) for value in line] for line in lines)
    return text.getvalue()


def results_csv(results: dict[str, Any]) -> str:
    rows = flat_rows(results)
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return _csv([columns, *([row.get(name) for name in columns] for row in rows)])


def table_csv(table: Table) -> str:
    lines = ([line.name, table.split, *(line.values.get(metric) for metric in table.metrics)] for line in table.lines)
    return _csv([["model", "split", *table.metrics], *lines])


def table_markdown(table: Table) -> str:
    def text(value: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(value.split()))

    lines = [[f"Model ({table.split})", *map(text, table.titles)], ["---", *["---:"] * len(table.metrics)]]
    for line in table.lines:
        lines.append(
            [
                text(line.name),
                *(f"**{line.text(each)}**" if table.is_best(line, each) else line.text(each) for each in table.metrics),
            ]
        )
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def table_latex(table: Table) -> str:
    def text(value: str, bold: bool = False) -> str:
        escaped = "".join(_LATEX.get(character, character) for character in " ".join(value.split()))
        return rf"\textbf{{{escaped}}}" if bold else escaped

    header = " & ".join(map(text, [f"Model ({table.split})", *table.titles])) + r" \\"
    body = [
        " & ".join([text(line.name), *(text(line.text(each), table.is_best(line, each)) for each in table.metrics)])
        + r" \\"
        for line in table.lines
    ]
    opening = [r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{l{'r' * len(table.metrics)}}}", r"\toprule"]
    return "\n".join([*opening, header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])
