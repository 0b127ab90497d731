"""Computes stages in this process. The cluster's runner overrides where shards and trainings go."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from novelcap.cache.stage import Ran, Sharded, Stage, upstream
from novelcap.errors import InfrastructureError
from novelcap.package import __version__
from novelcap.stages.trained import Trained
from novelcap.storage.locks import Busy
from novelcap.training.loop import History
from novelcap.training.workers import Worker


class Runner:
    """Locks a stage's cache entry, computes what it lacks, and commits it."""

    def __init__(
        self, on_epoch: Callable[[Trained, History], None] | None = None, place: str = "", engine: str = "the driver"
    ) -> None:
        """For the manifests, `engine` says what this process is a part of, and `place` names a worker's node."""
        self.on_epoch = on_epoch or (lambda stage, history: None)
        self.place, self.engine = place, engine

    def ensure(self, stages: Iterable[Stage]) -> None:
        missing = upstream(stages, only_missing=True)
        # First what nobody else is at, so that trials which start together share the work.
        for stage in missing:
            if all(need.done for need in stage.needs):
                with suppress(Busy):
                    self.compute(stage, wait=False)
        for stage in missing:
            self.compute(stage)

    def compute(self, stage: Stage, wait: bool = True) -> None:
        """Computes one stage whose needs are done, unless another process does so first."""
        if stage.done:
            return
        with stage.entry.lock(wait) as check_lock:
            if stage.done:
                return
            started, clock, inputs = time.monotonic(), time.time(), stage.input_builds()
            stage.check_source()
            stage.entry.begin(inputs, discard=stage.outdated)
            stage.prepare()
            ran = stage.share_out(self) or Ran(self.engine)
            collected = stage.entry.collect()
            about = {
                "inputs": inputs,
                "novelcap": __version__,
                "engine": ran.engine,
                "workers": ran.workers,
                "places": {place: count for place, count in stage.places().items() if place},
                "metadata": stage.finish(),
                "parameters": stage.count_parameters(),
                "seconds": round(time.monotonic() - started, 1),
                "spans": stage.spans(self.place, clock, time.time()),
                "job_began": stage.cache.opened,
                **stage.effort(),
            }
            check_lock()
            _refuse_replaced_inputs(stage, inputs)
            stage.entry.commit(stage.label, about, collected, stage.scratch, new_build=stage.forced)

    def run_shards(self, stage: Sharded) -> Ran:
        stage.run_shards(stage.shard_worker(), stage.missing_shards(), self.place)
        return Ran(self.engine)

    def run_training(self, stage: Trained) -> Ran:
        stage.train(Worker(), self.place, lambda history: self.on_epoch(stage, history))
        return Ran(self.engine)


def _refuse_replaced_inputs(stage: Stage, builds: dict[str, str]) -> None:
    for need in stage.needs:
        manifest = need.entry.manifest()
        if not manifest or manifest.build != builds.get(need.entry.name):
            raise InfrastructureError(f"{need.label} was replaced or damaged while {stage.label} was reading it.")
