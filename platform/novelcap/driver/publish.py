"""Writes a finished job's report folder and best model, and stores both with its MLflow run."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from novelcap.cache.job_record import FinishedRow
from novelcap.cache.keys import digest
from novelcap.config import dotted, shipped
from novelcap.driver.gallery import job_gallery
from novelcap.driver.prepare import Prepared
from novelcap.driver.provenance import provenance
from novelcap.driver.recipe import write_recipe
from novelcap.driver.runs import best_seed, model_score, result_of
from novelcap.driver.session import JobSession
from novelcap.driver.timeline import job_timeline
from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.inference.card import CARD, parts_of
from novelcap.inference.export import export_model
from novelcap.package import PACKAGE_FOLDER
from novelcap.planning.planner import Planner
from novelcap.planning.runs import Run
from novelcap.reports.folder import EARLIER, RESULTS, replacing_report, whole_results, write_results
from novelcap.reports.results_file import records, with_caption_files
from novelcap.storage.files import write_json
from novelcap.tracking.tracker import ModelWriter


def publish(session: JobSession, runs: Sequence[Run], sweeps: list[SweepResult]) -> dict[str, str]:
    """Returns the links to MLflow's views, by title."""
    workspace, name = session.workspace, session.prepared.job.name
    results = _job_results(session, runs, sweeps)
    folder = workspace.fetch(workspace.report(name))
    standing = whole_results(folder)
    if not standing or standing.state != results.state:
        with replacing_report(folder, results.identity) as draft:
            _write_report(session.prepared, runs, results, draft)
        workspace.keep(folder, last=RESULTS)

    session.record.finish_rows(_finished_rows(session.prepared, runs, results), session.prepared.file.partial)
    best = results.best.card if results.best else None
    saved = _model_to_save(session, best)
    if saved:
        _export(session, saved, workspace.model(name))
        workspace.keep(workspace.model(name), last=CARD)
    elif results.best and not best:
        note = f"note: {results.best.name} reads features or detections from files, so no model for photos is saved."
        if (workspace.stored(workspace.model(name)) / CARD).is_file():
            note += " The one saved under this job's name is from an earlier run."
        session.monitor.say(note)
    with tempfile.TemporaryDirectory(dir=workspace.local, prefix=".model-") as scratch:
        # A run of some rows has an MLflow run of its own, whose model is the best of those rows.
        model = workspace.model(name) if best else None
        if best and best != saved:
            session.monitor.say(f"note: only some rows ran, and the job's saved model is not {best['name']}.")
            model = Path(scratch) / "model"
            _export(session, best, model)
        report_files = [path for path in folder.iterdir() if path.name != EARLIER]
        return session.tracker.finish(results, report_files, _pyfunc_writer(model))


def _pyfunc_writer(model: Path | None) -> ModelWriter | None:
    def write(target: Path) -> Path:
        from novelcap.inference.pyfunc import save_pyfunc

        assert model
        return save_pyfunc(model, target)

    return write if model else None


def _job_results(session: JobSession, runs: Sequence[Run], sweeps: list[SweepResult]) -> JobResults:
    prepared, planner, job = session.prepared, session.prepared.planner, session.prepared.job
    run_results = with_caption_files(session.tracker.with_run_ids([result_of(run) for run in runs]))
    # Resources change how fast a job runs, not what it finds.
    identity = digest([prepared.key, job.model_dump(exclude={"resources"}, exclude_defaults=True)])
    layout = [*sorted(shipped.folder("dashboards").glob("*.*")), *sorted((PACKAGE_FOLDER / "reports").glob("*.py"))]
    sources = [path.read_text(encoding="utf-8") for path in layout]
    builds = [stage.input_builds() for run in runs for stage in run.scores.values()]
    return JobResults(
        job=job.name,
        protocol=planner.dataset.protocol,
        runs=run_results,
        description=job.description,
        selection=planner.evaluator.selection,
        sweeps=sweeps,
        custom_metrics=planner.evaluator.custom_metrics,
        run_id=session.tracker.parent,
        identity=identity,
        state=digest([identity, records(run_results), sweeps, builds, sources]),
        counts=asdict(prepared.census),
        versions=provenance(planner.dataset, planner.cache.commits),
        stages=planner.keys_of([run.plan for run in runs if run.scores]),
    )


def _write_report(prepared: Prepared, runs: Sequence[Run], results: JobResults, folder: Path) -> None:
    from novelcap.reports.render import render

    write_results(folder, results, job_gallery(results, runs), job_timeline(runs, prepared.planner.cache.opened))
    for split in ("val", "test"):
        write_json(folder / "references" / f"{split}.json", prepared.planner.evaluator.benchmark(split).as_coco())
    write_recipe(_repeatable(prepared, results.sweeps), runs, folder)
    render(folder)


def _repeatable(prepared: Prepared, sweeps: Sequence[SweepResult]) -> Prepared:
    """The job with what its sweeps settled as they ran, such as how many trials fitted into `sweep.minutes`."""
    settings = prepared.job.model_dump()
    for sweep in sweeps:
        if settings["rows"]:
            settings["rows"][sweep.row] = dotted.flatten(settings["rows"][sweep.row]) | sweep.to_repeat
        else:
            settings = dotted.apply(settings, sweep.to_repeat)
    return replace(prepared, file=replace(prepared.file, job=prepared.job.model_validate(settings)))


def _finished_rows(prepared: Prepared, runs: Sequence[Run], results: JobResults) -> dict[str, FinishedRow]:
    planner, cards = prepared.planner, {run.key: run.card for run in results.runs}
    rows = {}
    for name in prepared.row_names:
        keys = planner.keys_of([run.plan for run in runs if run.row == name])
        trained = [run for run in runs if run.row == name and run.in_table and run.plan.models]
        if trained:
            rows[name] = FinishedRow(keys, model_score(trained), _scored_by(planner), cards[best_seed(trained).key])
        else:
            rows[name] = FinishedRow(keys)
    return rows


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
    rivals = [record.rows[name] for name in session.prepared.job.rows if name in record.rows and record.rows[name].card]
    if any(row.scored_by != scored_by for row in rivals):
        return None
    card = max(rivals, key=lambda row: row.score or 0.0).card if rivals else None
    cached = card and all(planner.cache.entry(*part.split("/")).complete for part in parts_of(card))
    return card if cached else None


def _export(session: JobSession, card: dict[str, Any], target: Path) -> None:
    export_model(card, session.prepared.planner.cache.holding(parts_of(card)), target)
