"""The sentences that stand beside a table: what it cannot be compared with, and how its rows were chosen."""

from collections import defaultdict
from collections.abc import Sequence

from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.reports.tables import split_name


def departures(results: JobResults) -> list[str]:
    """Why the results cannot stand beside published ones. A reason that holds for some rows only names them."""
    rows_by_reason = defaultdict[str, dict[str, None]](dict)
    for run in results.runs:
        for reason in run.all_departures:
            rows_by_reason[reason][run.row] = None
    all_rows = {run.row for run in results.runs}
    return [
        reason if rows.keys() == all_rows else f"{reason} ({', '.join(rows)})"
        for reason, rows in rows_by_reason.items()
    ]


def departures_notice(results: JobResults) -> str:
    reasons = departures(results)
    return f"Not comparable with published results: {'; '.join(reasons)}." if reasons else ""


def warnings(results: JobResults) -> list[str]:
    """Those of the table's rows, each once."""
    texts = []
    for run in results.table_runs:
        for split, scores in run.splits.items():
            texts += [f"{run.row}, {split_name(split)}: {warning}" for warning in scores.warnings]
    return list(dict.fromkeys(texts))


def sum_text(results: JobResults, metrics: Sequence[str] = ("selection",)) -> str:
    """The sum of these metrics, by default the selection score. Such as `F1 + CIDEr`."""
    names = [name for metric in metrics for name in (results.selection if metric == "selection" else [metric])]
    terms = [f"{'−' if results.direction(name) < 0 else '+'} {results.title(name)}" for name in names]
    return " ".join(terms).removeprefix("+ ")


def choices_text(results: JobResults) -> str:
    """How validation chose the epochs, the trials and the saved model."""
    if not results.selection or not results.best:
        return ""
    own_rule = [sweep for sweep in results.sweeps if sweep.picked_by != ["selection"]]
    if results.best.folds:
        text = f"Each fold picked on its own validation images, by {sum_text(results)}. "
        text += "No row is marked as the best, since those are other folds' test images."
    else:
        chosen = "Epochs" if own_rule else "Epochs, trials"
        text = f"{chosen} and the best model were picked on validation, by {sum_text(results)}."
    for sweep in own_rule:
        text += f" The trial of {sweep.row} was picked by {sum_text(results, sweep.picked_by)}."
    return text


def draws_text(sweep: SweepResult) -> str:
    """How the trials were really drawn, such as `grid` or `5 random, 7 tpe`."""
    if len(sweep.drawn) > 1:
        return ", ".join(f"{count} {sampler}" for sampler, count in sweep.drawn.items())
    return next(iter(sweep.drawn), sweep.sampler)


def tuning_text(results: JobResults) -> str:
    """How many settings the job tried for each trained row, if it searched for any of several."""
    trials = {run.row: 1 for run in results.runs if run.epoch or run.folds}
    trials |= {sweep.row: len({run.trial for run in results.trials(sweep)}) for sweep in results.sweeps}
    if not results.sweeps or len(trials) < 2:
        return ""
    if len(set(trials.values())) == 1:
        return f"Every trained row had the same search budget: {max(trials.values())} trials."
    listed = "; ".join(f"{row}: {count}" for row, count in trials.items())
    return f"The rows were not equally tuned. Trials for {listed}."
