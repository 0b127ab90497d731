"""Ray Tune runs the trials that the schedule hands it, of all of a job's sweeps together, in reused actors."""

import logging
import tempfile
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from novelcap.cluster.events import Events
from novelcap.cluster.nodes import here, use_allocation
from novelcap.cluster.resources import Allocation
from novelcap.cluster.schedule import Schedule
from novelcap.cluster.trial import PackedTrial, Trial
from novelcap.errors import DISK_FULL, InfrastructureError, UserError, cause_of, is_disk_full, is_infrastructure_error
from novelcap.stages.runner import Runner
from novelcap.stages.trained import Trained
from novelcap.storage.paths import node_folder
from novelcap.training.loop import History, best_epoch

# A trial whose process or node dies starts again from its last epoch. Its own errors are results, not failures.
_RESTARTS = 2
_WAIT_TO_END = 20  # seconds


def _run_trial(config: dict[str, Any], shared: Sequence[object]) -> dict[str, Any]:
    """In the trial's actor."""
    try:
        trial: Trial = config["trial"].unpack(shared)
        allocation: Allocation = config["allocation"]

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


def _resources_of(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    # A nested trial only waits for its workers, so it must not hold a CPU that they need, nor be lost with their node.
    allocation = config["allocation"]
    bundle = {"memory": float(1 << 20), **here()} if allocation.workers > 1 else allocation.bundle
    return tune.PlacementGroupFactory([bundle])


class TrialPool:
    """Runs Ray Tune in a thread for as long as it has trials, and again when more come.

    `shared` are the large objects and the stages that the trials have in common.
    """

    def __init__(self, schedule: Schedule, events: Events, shared: Sequence[object]) -> None:
        self.schedule, self.events, self.shared = schedule, events, shared
        self.idle_actors_may_go = False
        self._lock = threading.Lock()
        self._queued: list[tuple[Trial, dict[str, Any]]] = []  # with their configurations
        self._running: dict[str, Trial] = {}  # by Tune's id
        self._thread: threading.Thread | None = None
        self._taking = False  # whether that thread's Tune will still ask for trials

    def start(self, trial: Trial, allocation: Allocation) -> None:
        config = {"number": trial.number, "trial": PackedTrial(trial, self.shared), "allocation": allocation}
        with self._lock:
            self._queued.append((trial, config))
            if not self._taking:
                self._taking = True
                self._thread = threading.Thread(target=self._run, args=[self._thread], daemon=True)
                self._thread.start()

    def close(self) -> None:
        """Call it once the events are closed, which stops any trial that still runs."""
        if self._thread:
            self._thread.join(_WAIT_TO_END)

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        """After None, Tune asks again."""
        with self._lock:
            if self._queued:
                self._running[trial_id], config = self._queued.pop(0)
                return config
            if self._running:
                return None
            self._taking = False
            return str(Searcher.FINISHED)

    def should_stop(self, trial_id: str) -> bool:
        trial = self._running[trial_id]
        return bool(self.events.ask(lambda: self.schedule.source_of(trial).should_stop(trial.number)))

    def ended(self, trial_id: str, outcome: dict[str, Any]) -> None:
        """It returns once the schedule has handed out what follows, so that the actor can go on with that."""
        trial = self._running.pop(trial_id, None)
        if outcome.get("infrastructure"):
            # It says nothing of the trial, which stays open in the study for the next run.
            self.events.fail(InfrastructureError(outcome["failure"]))
        elif trial:
            failure, permanent = outcome.get("failure"), bool(outcome.get("permanent"))
            self.events.ask(partial(self.schedule.end_trial, trial, failure, permanent))

    def _run(self, earlier: threading.Thread | None) -> None:
        if earlier:
            earlier.join()  # a process can have only one Tune at a time
        try:
            with tempfile.TemporaryDirectory(prefix="tune-", dir=node_folder(), ignore_cleanup_errors=True) as scratch:
                self._tuner(scratch).fit()
        except BaseException as error:
            self.events.fail(error)

    def _tuner(self, scratch: str) -> tune.Tuner:
        return tune.Tuner(
            tune.with_resources(tune.with_parameters(_run_trial, shared=self.shared), _resources_of),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(self),
                scheduler=_Scheduler(self),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: str(trial.trial_id),
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch,
                verbose=0,
                stop=_Stopper(self),
                failure_config=tune.FailureConfig(max_failures=_RESTARTS),
            ),
        )


class _Hook:
    """One of the ways in which Tune calls the pool."""

    def __init__(self, pool: TrialPool) -> None:
        super().__init__()
        self.pool = pool

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Tune pickles its helpers to resume from. The study is what resumes here, so they are saved empty."""
        return object, ()


class _Searcher(_Hook, Searcher):
    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        return self.pool.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        died = {"failure": "its process died, perhaps for lack of memory; see the log"}
        self.pool.ended(trial_id, died if error else result or {})

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Scheduler(_Hook, FIFOScheduler):
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return str(self.STOP if "failure" not in result and self.pool.should_stop(trial.trial_id) else self.CONTINUE)

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """Tune calls it at every step. It keeps an idle actor for a next trial, and has no public way to free that."""
        if self.pool.idle_actors_may_go:
            tune_controller._tune_controller._cleanup_cached_actors(force_all=True)
        return super().choose_trial_to_run(tune_controller)


class _Stopper(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.pool.events.closed
