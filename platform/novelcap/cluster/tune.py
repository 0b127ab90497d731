"""Ray Tune runs the trials that a sweep hands out, in reused actors."""

import json
import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from novelcap.cache.stage import Sharded
from novelcap.cluster.nodes import here, use_allocation
from novelcap.cluster.ray_runner import RayRunner
from novelcap.cluster.resources import Allocation
from novelcap.config.loader import with_settings
from novelcap.config.schema import Job
from novelcap.errors import DISK_FULL, InfrastructureError, UserError, cause_of, is_disk_full, is_infrastructure_error
from novelcap.stages.plan import Planner
from novelcap.stages.runner import Runner
from novelcap.stages.trained import Trained
from novelcap.storage.paths import node_folder
from novelcap.training.loop import History, best_epoch

# A trial whose process or node dies starts again from its last epoch. Its own errors are results, not failures.
_RESTARTS = 2


class TrialSource(Protocol):
    def next_trial(self) -> tuple[int, dict[str, Any]] | None:
        """A trial's number and settings, or None when there are no more."""

    def should_stop(self, number: int, epoch: int, best: float) -> bool: ...

    def trial_ended(self, number: int, error: str | None, permanent: bool) -> None:
        """`permanent` says that running the trial again would fail again."""


class _NestedRunner(RayRunner):
    """In a trial with several workers: Ray Train for the trainings, and this process for the rest."""

    def run_shards(self, stage: Sharded) -> None:
        Runner.run_shards(self, stage)


@dataclass(frozen=True)
class _Context:
    planner: Planner
    job: Job
    allocation: Allocation


def _trial(config: dict[str, Any], context: _Context) -> dict[str, Any]:
    try:
        job = with_settings(context.job, json.loads(config["settings"]))
        plans = [context.planner.plan(job, seed) for seed in job.seeds]

        def report(stage: Trained, history: History) -> None:
            best = history[best_epoch(history)].get("selection")
            if stage.key == plans[0].captioner.key and best is not None and len(history) < job.train.epochs:
                tune.report({"epoch": len(history), "best": best})

        nested = context.allocation.workers > 1
        place = use_allocation(Allocation(1, 1, 0) if nested else context.allocation)
        runner = _NestedRunner(context.allocation, job.resources.wait_minutes) if nested else Runner(report, place)
        runner.ensure(plan.captions["val"] for plan in plans)
    except Exception as error:
        logging.getLogger(__name__).exception("Trial %s failed", config["number"])
        if is_infrastructure_error(error):
            return {"failure": DISK_FULL if is_disk_full(error) else str(error), "setback": True}
        return {"failure": cause_of(error), "permanent": isinstance(error, UserError)}
    return {"failure": None}


class _Unsaved:
    """Tune pickles its helpers to resume from. The study is what resumes here, so they are saved empty."""

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return object, ()


class _Search(_Unsaved, Searcher):
    def __init__(self, source: TrialSource, first: tuple[int, dict[str, Any]]) -> None:
        Searcher.__init__(self, metric="best", mode="max")
        self.source, self.handed_out, self.numbers = source, [first], dict[str, int]()
        self.setback: str | None = None

    def suggest(self, trial_id: str) -> dict[str, Any] | str:
        if self.setback or not (trial := self.handed_out.pop() if self.handed_out else self.source.next_trial()):
            return str(Searcher.FINISHED)
        self.numbers[trial_id] = trial[0]
        return {"number": trial[0], "settings": json.dumps(trial[1])}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        outcome = {"failure": "its process died, perhaps for lack of memory; see the log"} if error else result or {}
        if outcome.get("setback"):
            # It says nothing of the trial, which stays open in the study for the next run.
            self.setback = outcome["failure"]
        elif trial_id in self.numbers:
            self.source.trial_ended(self.numbers.pop(trial_id), outcome.get("failure"), bool(outcome.get("permanent")))

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Stopper(_Unsaved, FIFOScheduler):
    def __init__(self, source: TrialSource) -> None:
        FIFOScheduler.__init__(self)
        self.source = source

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        stop = "failure" not in result and self.source.should_stop(
            trial.config["number"], result["epoch"], result["best"]
        )
        return str(self.STOP if stop else self.CONTINUE)


def run_trials(
    source: TrialSource,
    first: tuple[int, dict[str, Any]],
    planner: Planner,
    job: Job,
    allocation: Allocation,
    concurrency: int,
) -> None:
    # A nested trial only waits for its workers, so it must not hold a CPU that they need,
    # nor be lost with their node.
    bundle = {"memory": float(1 << 20), **here()} if allocation.workers > 1 else allocation.bundle
    trainable = tune.with_parameters(_trial, context=_Context(planner, job, allocation))
    search = _Search(source, first)
    with tempfile.TemporaryDirectory(prefix="tune-", dir=node_folder(), ignore_cleanup_errors=True) as scratch:
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([bundle])),
            tune_config=tune.TuneConfig(
                search_alg=search,
                scheduler=_Stopper(source),
                num_samples=-1,
                max_concurrent_trials=concurrency,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: str(trial.trial_id),
            ),
            run_config=tune.RunConfig(
                name="sweep", storage_path=scratch, verbose=0, failure_config=tune.FailureConfig(max_failures=_RESTARTS)
            ),
        ).fit()
    if search.setback:
        raise InfrastructureError(search.setback)
