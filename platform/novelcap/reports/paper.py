"""A table laid out for a paper: the chosen rows and columns under the chosen names, with marks and notes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from novelcap.errors import UserError, nearest
from novelcap.reports import cost
from novelcap.reports.notes import departures_notice
from novelcap.reports.tables import LEVEL, Row, Table, is_per_object, number_text

# So many columns fit a two-column paper's full width beside long names.
_METRICS_A_PANEL, _OBJECTS_A_PANEL = 4, 8
_MOST_OBJECTS = 16


@dataclass(frozen=True)
class Cell:
    text: str
    best: bool
    mark: str  # "*", "†" or nothing
    interval: str


@dataclass(frozen=True)
class Panel:
    """Some of the columns, for all of the rows."""

    corner: str  # the heading of the names' column
    titles: dict[str, str]  # by metric
    per_object: bool = False  # these have too many columns for more than the means


@dataclass(frozen=True)
class PaperTable:
    """What the LaTeX, Markdown and CSV exports are written from."""

    table: Table
    names: dict[Row, str]  # the rows that are shown, in order
    panels: list[Panel]
    baseline: Row | None = None
    intervals: bool = True

    @cached_property
    def shown(self) -> Table:
        return replace(self.table, rows=list(self.names))

    @property
    def shows_cost(self) -> bool:
        return any(column in cost.TITLES for panel in self.panels for column in panel.titles)

    def lines(self, panel: Panel) -> Iterator[tuple[str, str, list[Cell]]]:
        """Each row's name and cells, after any heading above it. Only contenders have a line of costs alone."""
        for row, name in self.names.items():
            if row in self.table.contenders or not panel.titles.keys() <= cost.TITLES.keys():
                cells = [self._cell(row, metric, panel.per_object) for metric in panel.titles]
                yield self.shown.heading_above(row), name, cells

    @cached_property
    def notes(self) -> str:
        """Sentences that say how to read it."""
        cells = [cell for panel in self.panels for _, _, line in self.lines(panel) for cell in line]
        tracks, notes = self.shown.tracks, []
        if len(tracks) > 1:
            notes.append("Tracks may use different data, so bold marks the best within a track.")
        elif tracks:
            notes.append(f"Track: {tracks[0]}.")
        if any("±" in cell.text for cell in cells):
            notes.append("Means over seeds, ± their standard deviation.")
        if any(cell.interval for cell in cells):
            notes.append(f"Brackets hold 95% intervals over {self.table.uncertainty}.")
        test = (
            f"(paired bootstrap over {self.table.uncertainty} at the {LEVEL:.0%} level, "
            f"with Holm's correction for all pairs of {len(self.table.ours)} rows)"
        )
        if self.baseline:
            notes.append(f"* Significantly different from {self.names.get(self.baseline, self.baseline.name)} {test}.")
        elif any(cell.mark for cell in cells):
            notes.append(f"† Not significantly different from the best, in bold {test}.")
        if self.shows_cost:
            notes += [cost.NOTE, cost.hardware_note(self.names)]
        notes.append(departures_notice(self.table.results))
        return " ".join(notes).strip()

    def mark(self, row: Row, metric: str) -> str:
        """Tests are those of the whole table, so that leaving a row out makes no difference significant."""
        other = self.baseline or self.shown.best(row, metric)
        test = self.table.tests(metric).get((row, other)) if other else None
        if test is None:
            return ""
        if self.baseline:
            return "*" if test.p_corrected < LEVEL else ""
        return "†" if test.p_corrected >= LEVEL and not self.shown.is_best(row, metric) else ""

    def _cell(self, row: Row, metric: str, mean_only: bool) -> Cell:
        if metric in cost.TITLES:
            return Cell(cost.text(row.cost, metric) if row in self.table.contenders else "n/a", False, "", "")
        best = self.shown.is_best(row, metric)
        if mean_only:
            return Cell(number_text(row.values.get(metric), metric), best, "", "")
        interval = row.interval_text(metric) if self.intervals else ""
        return Cell(row.text(metric), best, self.mark(row, metric), interval)


def paper_table(
    table: Table,
    columns: Sequence[str] = (),
    rows: Sequence[str] = (),
    baseline: str | None = None,
    intervals: bool = True,
) -> PaperTable:
    """A column is `METRIC` or `METRIC=TITLE`, and a row `NAME` or `NAME=NEW NAME`. Without any, the usual ones."""
    by_name = _rows_by_name(table)
    new_names = dict(_choice(text, by_name, "row") for text in rows)
    names = {by_name[name]: new or by_name[name].name for name, new in new_names.items()}
    corner = f"Model ({table.split})"
    if columns:
        chosen = [_choice(text, [*table.metrics, *cost.TITLES], "metric") for text in columns]
        panels = [Panel(corner, {metric: title or column_title(table, metric) for metric, title in chosen})]
    else:
        panels = _panels(table, corner, table.headline(brief=False) or table.quality, _METRICS_A_PANEL)
        objects = [metric for metric in table.metrics if is_per_object(metric)]
        if len(objects) <= _MOST_OBJECTS:
            panels += _panels(table, "F1 by object", objects, _OBJECTS_A_PANEL, per_object=True)
        if cost_columns(table):
            panels.append(Panel("Cost", cost.TITLES))
    against = by_name[_choice(baseline, by_name, "row")[0]] if baseline else None
    if against and not against.estimates:
        raise UserError(f"'{baseline}' has no resampled scores to test against. Choose another --baseline.")
    return PaperTable(table, names or {row: row.name for row in table.rows}, panels, against, intervals)


def column_title(table: Table, column: str) -> str:
    return cost.TITLES.get(column) or table.results.title(column)


def cost_columns(table: Table) -> list[str]:
    """None if nothing is known of any row's cost, as with results files."""
    return list(cost.TITLES) if any(row.cost.numbers() for row in table.ours) else []


def _panels(table: Table, corner: str, metrics: Sequence[str], size: int, per_object: bool = False) -> list[Panel]:
    groups = [metrics[start : start + size] for start in range(0, len(metrics), size)]
    return [Panel(corner, {metric: table.results.title(metric) for metric in group}, per_object) for group in groups]


def _rows_by_name(table: Table) -> Mapping[str, Row]:
    """A sweep's winner goes by its row's name too, and the paper's own rows by `published: NAME`."""
    published = {f"published: {row.name}": row for row in table.rows if not row.runs}
    return {row.name: row for row in table.ours} | {row.runs[0].row: row for row in table.ours} | published


def _choice(text: str, known: Collection[str], kind: str) -> tuple[str, str]:
    """The name that `text` starts with, and what follows it after `=`. Names such as `λ=0.2` hold that sign too."""
    for name in sorted(known, key=len, reverse=True):
        if text == name or text.startswith(f"{name}="):
            return name, text[len(name) + 1 :]
    raise UserError(f"The table has no {kind} '{text}'. {nearest(text.partition('=')[0], known)}")
