"""A job from its settings to its report."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from novelcap.cache.entries import Cache
from novelcap.cache.stage import STAGE_NAMES, upstream
from novelcap.cluster.preflight import Needs
from novelcap.cluster.scheduler import Cluster
from novelcap.cluster.start import cluster_address
from novelcap.config.loader import JobFile
from novelcap.driver.prepare import Prepared, prepare
from novelcap.driver.publish import publish
from novelcap.driver.runs import Run, choose
from novelcap.driver.session import JobSession
from novelcap.errors import UserError, nearest
from novelcap.evaluation.scorer import WarmMeteor
from novelcap.evaluation.text import java
from novelcap.reports.census import census_line
from novelcap.stages.job_log import job_log
from novelcap.stages.monitor import Monitor
from novelcap.stages.scores import ScorerCache
from novelcap.storage.locks import Busy
from novelcap.storage.workspace import Workspace
from novelcap.tracking.client import is_server, tracking_uri, ui_address
from novelcap.tracking.tracker import Tracker


@dataclass(frozen=True)
class Outcome:
    results: dict[str, Any]  # the content of results.json
    folder: Path
    link: str  # opens the table's rows side by side in the MLflow UI
    log: Path

    @property
    def failures(self) -> list[dict[str, Any]]:
        return [row for row in self.results["rows"] if row["status"] == "failed"]


def run_job(
    file: JobFile, workspace: Workspace, data_root: Path, address: str | None = None, recompute: Sequence[str] = ()
) -> Outcome:
    for name in recompute:
        if name not in STAGE_NAMES:
            raise UserError(f"--recompute: there is no stage '{name}'. {nearest(name, STAGE_NAMES)}")
    name, log, on_cluster = file.job.name, workspace.log(file.job.name), bool(cluster_address(address))
    server = ui_address(workspace) if is_server(tracking_uri(workspace)) else None
    prepared = prepare(file, Cache(workspace.create().cache, frozenset(recompute), on_cluster), data_root)
    if on_cluster and not prepared.planner.dataset.classes and not java.available():
        raise UserError(f"The driver's node scores the captions, and it has no Java. {java.HOW_TO_GET}")
    needs = Needs(workspace, prepared.samples(), server)
    with job_log(workspace, name) as console, Monitor(console) as monitor, ExitStack() as stack:
        monitor.say(f"{name}: {census_line(prepared.census)}")
        for note in prepared.notes():
            monitor.say(f"note: {note}")
        try:
            stack.enter_context(workspace.lock(f"job-{name}", wait=False))
        except Busy:
            monitor.say(f"Waiting for another run of {name} in this workspace to end")
            stack.enter_context(workspace.lock(f"job-{name}"))
        with Tracker(workspace, prepared, monitor.say) as tracker, WarmMeteor() as meteor:
            monitor.on_tick = tracker.log_curves
            with Cluster(address, monitor.watch, monitor.say, needs) as cluster:
                session = JobSession(workspace, prepared.planner, cluster, monitor, ScorerCache(meteor), tracker)
                runs, sweeps = _compute(prepared, session)
            session.record(runs)
            tracker.settle(runs)
            results = publish(prepared, runs, sweeps, workspace, tracker)
            return Outcome(results, workspace.report(name), tracker.link(runs), workspace.stored(log))


def _compute(prepared: Prepared, session: JobSession) -> tuple[list[Run], list[dict[str, Any]]]:
    sweeps = []
    if prepared.searches:
        from novelcap.sweeps.trials import SweepRun

        sweeps = [SweepRun(search, session) for search in prepared.searches]
    targets = [(run.plan.captions["val"], run.plan.job.resources) for run in prepared.fixed]
    shared = [(stage, search.job.resources) for search in prepared.searches for stage in search.shared_stages()]
    for stage in prepared.stages():
        if stage.done:
            session.monitor.warn_about(stage)
    if missing := upstream((stage for stage, _ in [*targets, *shared]), only_missing=True):
        log = session.workspace.stored(session.workspace.log(prepared.job.name))
        session.monitor.say(f"Computing {len(missing)} stages; the log is {log}")
        for search in prepared.searches:
            session.cluster.allocate(search.probes[0][0].captioner, search.job.resources)
    session.begin(prepared.fixed)
    errors = session.cluster.ensure([*targets, *shared])
    if failed := [errors[stage.key] for stage, _ in shared if stage.key in errors]:
        raise failed[0]
    session.evaluate(prepared.fixed, "val", errors)

    runs = list(prepared.fixed)
    for sweep in sweeps:
        trials = sweep.run()
        session.evaluate([run for run in trials if run.status == "running"], "val")
        runs += trials
    runs.sort(key=lambda run: prepared.row_names.index(run.row))
    choose(runs)
    # Only now, with every choice made, is test read.
    wanted = prepared.job.evaluate.test
    session.evaluate(
        [run for run in runs if run.status == "finished" and wanted != "none" and (run.in_table or wanted == "all")],
        "test",
    )
    return runs, [sweep.summary() for sweep in sweeps]
