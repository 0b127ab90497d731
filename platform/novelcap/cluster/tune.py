"""Ray Tune runs the trials that a sweep hands out, in reused actors."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from novelcap.cluster.nodes import here, use_allocation
from novelcap.cluster.resources import Allocation
from novelcap.cluster.trial import PackedTrial, Trial, TrialSource
from novelcap.errors import DISK_FULL, InfrastructureError, UserError, cause_of, is_disk_full, is_infrastructure_error
from novelcap.stages.runner import Runner
from novelcap.stages.trained import Trained
from novelcap.storage.paths import node_folder
from novelcap.training.loop import History, best_epoch

# A trial whose process or node dies starts again from its last epoch. Its own errors are results, not failures.
_RESTARTS = 2


def _run_trial(config: dict[str, Any], shared: Sequence[object], allocation: Allocation) -> dict[str, Any]:
    """In the trial's actor."""
    try:
        trial: Trial = config["trial"].unpack(shared)

        def report(stage: Trained, history: History) -> None:
            best = history[best_epoch(history)].get("selection")
            if stage.key == trial.judged.key and best is not None and len(history) < trial.job.train.epochs:
                tune.report({"epoch": len(history), "best": best})

        if allocation.workers > 1:
            from novelcap.cluster.ray_runner import RayRunner

            # This actor only waits. Its workers train in Ray Train, and then caption in Ray Data.
            use_allocation(Allocation(1, 1, 0))
            runner: Runner = RayRunner(allocation, trial.job.resources.wait_minutes)
        else:
            runner = Runner(report, use_allocation(allocation), "Ray Tune")
        runner.ensure(trial.targets)
    except Exception as error:
        logging.getLogger(__name__).exception("Trial %s failed", config["number"])
        if is_infrastructure_error(error):
            return {"failure": DISK_FULL if is_disk_full(error) else str(error), "infrastructure": True}
        return {"failure": cause_of(error), "permanent": isinstance(error, UserError)}
    return {"failure": None}


class _Unsaved:
    """Tune pickles its helpers to resume from. The study is what resumes here, so they are saved empty."""

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return object, ()


class _SourceSearcher(_Unsaved, Searcher):
    """Gives Tune the source's trials, and the source their outcomes."""

    def __init__(self, source: TrialSource, first: Trial, shared: Sequence[object]) -> None:
        Searcher.__init__(self, metric="best", mode="max")
        self.source, self.drawn, self.shared = source, [first], shared
        self.numbers: dict[str, int] = {}  # by Tune's id
        self.infrastructure_error: str | None = None

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if self.infrastructure_error:
            return str(Searcher.FINISHED)
        trial = self.drawn.pop() if self.drawn else self.source.next_trial()
        if not trial:
            # The source may be waiting for a running trial's result. After None, Tune asks again.
            return None if self.numbers else str(Searcher.FINISHED)
        self.numbers[trial_id] = trial.number
        return {"number": trial.number, "trial": PackedTrial(trial, self.shared)}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        outcome = {"failure": "its process died, perhaps for lack of memory; see the log"} if error else result or {}
        if outcome.get("infrastructure"):
            # It says nothing of the trial, which stays open in the study for the next run.
            self.infrastructure_error = outcome["failure"]
        elif trial_id in self.numbers:
            self.source.trial_ended(self.numbers.pop(trial_id), outcome.get("failure"), bool(outcome.get("permanent")))

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Stopper(_Unsaved, FIFOScheduler):
    def __init__(self, source: TrialSource) -> None:
        FIFOScheduler.__init__(self)
        self.source = source

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if "failure" not in result and self.source.should_stop(trial.config["number"], result["epoch"], result["best"]):
            return str(self.STOP)
        return str(self.CONTINUE)


def run_trials(
    source: TrialSource, first: Trial, shared: Sequence[object], allocation: Allocation, concurrency: int
) -> None:
    """`shared` are the large objects and the stages that the trials have in common."""
    # A nested trial only waits for its workers, so it must not hold a CPU that they need,
    # nor be lost with their node.
    bundle = {"memory": float(1 << 20), **here()} if allocation.workers > 1 else allocation.bundle
    trainable = tune.with_parameters(_run_trial, shared=shared, allocation=allocation)
    searcher = _SourceSearcher(source, first, shared)
    with tempfile.TemporaryDirectory(prefix="tune-", dir=node_folder(), ignore_cleanup_errors=True) as scratch:
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([bundle])),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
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
    if searcher.infrastructure_error:
        raise InfrastructureError(searcher.infrastructure_error)
