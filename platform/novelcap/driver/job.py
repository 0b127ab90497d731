"""A job from its settings to its report: plan, compute, choose on validation, evaluate the test split, publish."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Stage, stage_classes, upstream
from novelcap.checks.node import Needs
from novelcap.cluster.scheduler import Cluster
from novelcap.cluster.start import cluster_address
from novelcap.config.loader import JobFile
from novelcap.config.schema import Resources
from novelcap.driver.prepare import prepare
from novelcap.driver.publish import publish
from novelcap.driver.runs import choose, picked_by_each_fold
from novelcap.driver.session import JobSession, job_session
from novelcap.errors import UserError, cause_of, nearest
from novelcap.evaluation.job_results import SweepResult
from novelcap.planning.runs import Run
from novelcap.reports.census import census_line
from novelcap.storage.workspace import Workspace
from novelcap.tracking.ui import server_address


@dataclass(frozen=True)
class Outcome:
    folder: Path
    links: dict[str, str]  # by title, paths in the MLflow UI that compare the rows and the trials
    log: Path


def run_job(
    file: JobFile,
    workspace: Workspace,
    data_root: Path,
    address: str | None = None,
    recompute: Sequence[str] = (),
    threads: Mapping[str, int] | None = None,
) -> Outcome:
    """`threads` are those that an earlier run's trainings had, when that run is to be repeated."""
    stage_names = sorted({kind.name for kind in stage_classes()})
    for name in recompute:
        if name not in stage_names:
            raise UserError(f"--recompute: there is no stage '{name}'. {nearest(name, stage_names)}")
    server = server_address(workspace)
    cache = Cache(workspace.create().cache, frozenset(recompute), on_cluster=bool(cluster_address(address)))
    prepared = prepare(file, cache, data_root, threads)
    name = file.job.name
    with job_session(workspace, prepared) as session:
        monitor = session.monitor
        monitor.say(f"{name}: {census_line(prepared.census)}")
        for note in prepared.notes():
            monitor.say(f"note: {note}")
        needs = Needs(workspace, prepared.samples(), server, prepared.may_use_gpus)
        with Cluster(address, monitor.watch, monitor.say, needs) as cluster:
            runs, sweeps = _validate(session, cluster)
            choose(runs)
            # The test split is evaluated only now, when every choice has been made.
            wanted = prepared.job.evaluate.test
            finished = [run for run in runs if run.status == "finished" and wanted != "none"]
            _evaluate(session, cluster, [run for run in finished if run.in_table or wanted == "all"], "test")
            # MLflow takes the records while Ray shuts down.
            session.end(runs)
        _show_warnings(session, runs)
        links = publish(session, runs, sweeps)
        session.record.status = "failed" if any(run.status == "failed" for run in runs) else "finished"
    return Outcome(workspace.report(name), links, workspace.stored(workspace.log(name)))


def _validate(session: JobSession, cluster: Cluster) -> tuple[list[Run], list[SweepResult]]:
    """Trains every row and trial, and scores it on validation. Returns the runs and a summary of each sweep."""
    prepared, sweeps = session.prepared, []
    if prepared.sweeps:
        from novelcap.sweeps.trials import Trials

        sweeps = [
            Trials(plan, session.workspace, session.monitor, session.begin, session.end) for plan in prepared.sweeps
        ]
    shared = [(stage, plan.job.resources) for plan in prepared.sweeps for stage in plan.shared_stages()]
    targets = [*_targets(prepared.fixed, "val"), *shared]
    for stage in prepared.stages():
        if stage.done:
            session.monitor.warn_about(stage)
    missing = upstream((stage for stage, _ in targets), only_missing=True)
    if missing:
        _announce(session, missing)
    session.begin(prepared.fixed)
    errors = cluster.ensure(targets, sweeps)
    _mark(session, prepared.fixed, "val", errors)
    runs = list(prepared.fixed)
    for sweep in sweeps:
        trials = sweep.runs()
        _evaluate(session, cluster, [run for run in trials if run.status == "running"], "val")
        runs += trials
        if prepared.planner.folds:
            pooled = picked_by_each_fold(trials, prepared.planner)
            session.begin(pooled)
            _evaluate(session, cluster, pooled, "val")
            runs += pooled
    runs.sort(key=lambda run: prepared.row_names.index(run.row))
    return runs, [sweep.summary() for sweep in sweeps]


def _targets(runs: Sequence[Run], split: str) -> list[tuple[Stage, Resources]]:
    return [(run.plan.scores[split], run.plan.job.resources) for run in runs if split in run.plan.scores]


def _evaluate(session: JobSession, cluster: Cluster, runs: Sequence[Run], split: str) -> None:
    _mark(session, runs, split, cluster.ensure(_targets(runs, split)))


def _mark(session: JobSession, runs: Sequence[Run], split: str, errors: Mapping[str, Exception]) -> None:
    """Gives each run its scores, or its error."""
    for run in runs:
        stage = run.plan.scores.get(split)
        if stage and stage.key in errors:
            session.monitor.forget_unfinished([stage])
            run.status, run.error = "failed", cause_of(errors[stage.key])
            continue
        run.status = "finished"
        if stage:
            run.scores[split] = stage


def _announce(session: JobSession, missing: Sequence[Stage]) -> None:
    workspace, monitor = session.workspace, session.monitor
    for stage in missing:
        if stage.entry.damaged:
            monitor.say(f"warning: {stage.label} is damaged in the cache, and is computed again.")
    log = workspace.stored(workspace.log(session.record.job))
    monitor.say(f"Computing {len(missing)} stages; the log is {log}")


def _show_warnings(session: JobSession, runs: Sequence[Run]) -> None:
    """Of the table's rows, and each once."""
    warnings = [
        f"{run.row}, {split}: {warning}"
        for run in runs
        if run.in_table
        for split, stage in run.scores.items()
        for warning in stage.metadata["warnings"]
    ]
    for warning in dict.fromkeys(warnings):
        session.monitor.say(f"warning: {warning}")
