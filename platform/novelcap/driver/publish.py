"""Writes a finished job's report folder and best model, and stores both with its MLflow run."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from novelcap.cache.job_record import FinishedRow
from novelcap.cache.keys import digest
from novelcap.config import dotted, shipped
from novelcap.driver.prepare import Prepared
from novelcap.driver.provenance import provenance
from novelcap.driver.recipe import write_recipe
from novelcap.driver.runs import best_seed, card_of, model_score, result_of
from novelcap.driver.session import JobSession
from novelcap.evaluation.run_result import RunResult
from novelcap.inference.card import CARD, parts_of
from novelcap.inference.export import export_model
from novelcap.package import PACKAGE_FOLDER
from novelcap.planning.planner import Planner
from novelcap.planning.runs import Run
from novelcap.reports.folder import DETAILS, EARLIER, FORMAT, RESULTS, caption_files, current_results, replacing_report
from novelcap.reports.gallery import build_gallery
from novelcap.storage.files import write_json
from novelcap.tracking.tracker import ModelWriter


def publish(
    session: JobSession, runs: Sequence[Run], sweeps: list[dict[str, Any]]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the content of results.json, and the links to MLflow's views."""
    workspace, name = session.workspace, session.prepared.job.name
    outcomes = session.tracker.with_run_ids([result_of(run) for run in runs])
    results, folder = _results(session, runs, outcomes, sweeps), workspace.fetch(workspace.report(name))
    current = current_results(folder)
    if current and current.get("state") == results["state"]:
        results = current
    else:
        with replacing_report(folder, results["identity"]) as draft:
            _write_report(session, runs, outcomes, results, draft)
        workspace.keep(folder, last=RESULTS)

    rows = {row: _finished_row(session, [run for run in runs if run.row == row]) for row in session.prepared.row_names}
    session.record.finish_rows(rows, session.prepared.file.partial)
    best = next((each.card for each in outcomes if each.best), None)
    if saved := _model_to_save(session, best):
        _export(session, saved, workspace.model(name))
        workspace.keep(workspace.model(name), last=CARD)
    with tempfile.TemporaryDirectory(dir=workspace.local, prefix=".model-") as scratch:
        # A run of some rows has an MLflow run of its own, whose model is the best of those rows.
        model = workspace.model(name) if best else None
        if best and best != saved:
            session.monitor.say(f"note: only some rows ran, and the job's saved model is not {best['name']}.")
            _export(session, best, model := Path(scratch) / "model")
        report_files = [path for path in folder.iterdir() if path.name != EARLIER]
        return results, session.tracker.finish(outcomes, results, report_files, _pyfunc_writer(model))


def _pyfunc_writer(model: Path | None) -> ModelWriter | None:
    def write(target: Path) -> Path:
        from novelcap.inference.pyfunc import save_pyfunc

        assert model
        return save_pyfunc(model, target)

    return write if model else None


def _results(
    session: JobSession, runs: Sequence[Run], outcomes: Sequence[RunResult], sweeps: list[dict[str, Any]]
) -> dict[str, Any]:
    prepared, planner, job = session.prepared, session.prepared.planner, session.prepared.job
    rows = [row for outcome in outcomes for row in outcome.rows()]
    for row, path in zip(rows, caption_files(rows), strict=True):
        if row["images"]:
            row["captions"] = path
    # Resources change how fast a job runs, not what it finds.
    identity = digest([prepared.key, job.model_dump(exclude={"resources"}, exclude_defaults=True)])
    layout = [*sorted(shipped.folder("dashboards").glob("*.*")), *sorted((PACKAGE_FOLDER / "reports").glob("*.py"))]
    builds = [stage.input_builds() for run in runs for stage in run.scores.values()]
    return {
        "format": FORMAT,
        "job": job.name,
        "protocol": planner.dataset.protocol,
        "description": job.description,
        "selection": planner.evaluator.selection,
        "run_id": session.tracker.parent,
        "identity": identity,  # another one moves the report that stands there to earlier/
        "state": digest([identity, rows, sweeps, builds, [path.read_text(encoding="utf-8") for path in layout]]),
        "counts": asdict(prepared.census),
        "versions": provenance(planner.dataset, planner.cache.commits),
        "custom_metrics": planner.evaluator.custom_metrics,
        "sweeps": sweeps,
        "rows": rows,
        "stages": planner.keys_of([run.plan for run in runs if run.scores]),
    }


def _write_report(
    session: JobSession, runs: Sequence[Run], outcomes: Sequence[RunResult], results: dict[str, Any], folder: Path
) -> None:
    from novelcap.reports.render import render

    resampled = {}
    splits = [split for outcome in outcomes for split in outcome.splits.values()]
    for split, row in zip(splits, [row for row in results["rows"] if row["captions"]], strict=True):
        write_json(folder / row["captions"], split.predictions().records())
        if row["in_table"]:
            resampled[row["captions"]] = split.resampled()
    for name, benchmark in session.tracker.job.benchmarks.items():
        write_json(folder / "references" / f"{name}.json", benchmark.as_coco())
    gallery = build_gallery(runs) if any(run.in_table for run in runs) else None
    write_json(folder / DETAILS, {"format": FORMAT, "resampled": resampled, "gallery": gallery})
    write_recipe(_repeatable(session.prepared, results["sweeps"]), runs, folder)
    write_json(folder / RESULTS, results, indent=1)
    render(folder)


def _repeatable(prepared: Prepared, sweeps: Sequence[dict[str, Any]]) -> Prepared:
    """The job with what its sweeps settled as they ran, such as how many trials fitted into `sweep.minutes`."""
    settings = prepared.job.model_dump()
    for sweep in sweeps:
        if settings["rows"]:
            settings["rows"][sweep["row"]] = dotted.flatten(settings["rows"][sweep["row"]]) | sweep["to_repeat"]
        else:
            settings = dotted.apply(settings, sweep["to_repeat"])
    return replace(prepared, file=replace(prepared.file, job=prepared.job.model_validate(settings)))


def _finished_row(session: JobSession, runs: Sequence[Run]) -> FinishedRow:
    planner, winner = session.prepared.planner, [run for run in runs if run.in_table]
    keys = planner.keys_of([run.plan for run in runs])
    if not winner or not winner[0].plan.models:
        return FinishedRow(keys)
    return FinishedRow(keys, model_score(winner), _scored_by(planner), card_of(best_seed(winner)))


def _scored_by(planner: Planner) -> str:
    """Equal for rows whose `model_score` can be compared."""
    selection = planner.evaluator.selection_key
    return digest([selection, "first fold"] if planner.folds else selection)


def _model_to_save(session: JobSession, best: dict[str, Any] | None) -> dict[str, Any] | None:
    """The card of the job's best model, or None if the saved one stays. Rows that did not run this time compete too."""
    record, planner = session.record, session.prepared.planner
    if not session.prepared.file.partial:
        return best
    if not record.rows_known:
        return None
    scored_by = _scored_by(planner)
    rivals = [row for name in session.prepared.job.rows if (row := record.rows.get(name)) and row.card]
    if any(row.scored_by != scored_by for row in rivals):
        return None
    card = max(rivals, key=lambda row: row.score or 0.0).card if rivals else None
    cached = card and all(planner.cache.entry(*part.split("/")).complete for part in parts_of(card))
    return card if cached else None


def _export(session: JobSession, card: dict[str, Any], target: Path) -> None:
    export_model(card, session.prepared.planner.cache.holding(parts_of(card)), target)
