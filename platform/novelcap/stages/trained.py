"""A stage that trains a model, on one worker or many."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch

from novelcap.cache.manifest import MANIFEST
from novelcap.cache.stage import Engines, Ran, Stage
from novelcap.cache.work import Step, Work
from novelcap.config.schema import Training
from novelcap.devices import computing_with, hardware_name
from novelcap.storage.files import read_json, write_json
from novelcap.storage.weights import save_weights
from novelcap.training import loop
from novelcap.training.loop import CHECKPOINT, WEIGHTS, History, Observer, Task, best_epoch
from novelcap.training.workers import Worker

# Applies a function to each batch of image paths, in order: `map`, or Ray Data on a cluster. Ray Data sends the
# function to every task, so it must hold nothing that grows with the number of images.
Stream = Callable[[Callable[[list[str]], np.ndarray], list[list[str]]], Iterable[np.ndarray]]

_EFFORT = "effort.json"


@dataclass(frozen=True)
class Session:
    """Where a training runs."""

    worker: Worker
    stream: Stream = map


class Trained(Stage):
    """A subclass writes `task`. This class trains it, reports its progress and keeps its checkpoints in the cache."""

    scratch = (CHECKPOINT, "progress.json", "threads.json", "worker-*.place", _EFFORT)
    resources = "train"
    trains = True
    uses_gpu = True

    training: Training
    seed: int
    patience: int | None = None  # how many epochs without a better score end it
    threads: int | None = None  # set it to repeat a training exactly, since sums depend on how they are split

    @property
    def most_workers(self) -> int:  # type: ignore[override]
        """Each takes a part of every batch."""
        return self.training.batch_size

    def task(self, session: Session) -> Task:
        """Builds the model and its data, on every worker. The leader also describes the model in `folder`."""
        raise NotImplementedError

    def validation_steps(self, task: Task) -> list[Step]:
        """What follows each epoch, for a rehearsal."""
        return []

    def rehearse(self, worker: Worker) -> Work:
        """Takes a step on the largest batch. The untrained weights are its stand-in."""
        task = self.task(Session(worker))
        save_weights(task.model, self.folder / WEIGHTS)
        # With a tiny rate, so that repeating one batch keeps the weights finite.
        take_step = stepper(task, self.training.model_copy(update={"rate": 1e-9}), worker)
        batches = list(islice(task.batches(np.random.default_rng(0)), task.compared_batches))
        take_step(max(batches, key=task.size_of))
        usual = _usual_batch(task, batches)

        steps, epochs = loop.steps_and_epochs(task, self.training)
        timed = [Step(lambda: take_step(usual), steps)]
        for validate, times in self.validation_steps(task):
            validate()
            timed.append(Step(validate, times * epochs))
        stops_early = self.patience is not None and self.patience < epochs - 1
        return Work(f"{'up to ' * stops_early}{steps:,} steps", timed, disk=self.entry.size())

    def share_out(self, engines: Engines) -> Ran:
        return engines.run_training(self)

    def train(
        self, worker: Worker, place: str, on_epoch: Callable[[History], None] | None = None, stream: Stream = map
    ) -> None:
        self.check_source()
        entry, written = self.entry, 0.0
        started, earlier_seconds = time.monotonic(), self.effort().get("work_seconds", 0.0)

        def record_effort() -> None:
            """With each checkpoint, so that a resumed training counts all of the work that it kept."""
            if worker.leads:
                hardware = (f"{worker.size} x " if worker.size > 1 else "") + hardware_name(worker.device)
                seconds = earlier_seconds + time.monotonic() - started
                write_json(entry.home / _EFFORT, {"work_seconds": seconds, "hardware": hardware})

        def on_step(done: int, total: int) -> None:
            nonlocal written
            if worker.leads and time.monotonic() - written > (5 if self.cache.copied else 1):
                written = time.monotonic()
                write_json(entry.home / "progress.json", [done, total])

        def after_checkpoint() -> None:
            entry.share(CHECKPOINT)
            record_effort()

        def after_epoch(history: History) -> None:
            if worker.leads:
                write_json(self.folder / "history.json", history)
                for pattern in ("[!.]*.json", "[!.]*.safetensors"):
                    entry.share(pattern, last=CHECKPOINT)
            record_effort()
            if on_epoch:
                on_epoch(history)

        # The manifest too, since this node may hold one from before a --recompute.
        entry.collect([CHECKPOINT, WEIGHTS, MANIFEST])
        write_json(entry.home / f"worker-{worker.rank}.place", place)
        threads = self.threads or torch.get_num_threads()
        if worker.leads:
            write_json(entry.home / "threads.json", threads)
        with computing_with(threads):
            task = self.task(Session(worker, stream))
            observer = Observer(on_step, after_epoch, after_checkpoint)
            loop.fit(task, self.training, self.folder, self.seed, worker, observer, self.patience)
            record_effort()

    def history(self) -> History:
        """The epochs so far."""
        try:
            return [] if self.outdated else list(read_json(self.entry.home / "history.json"))
        except FileNotFoundError:
            return []

    def finish(self) -> dict[str, Any]:
        return {"epoch": best_epoch(self.history()) + 1, "threads": read_json(self.entry.home / "threads.json")}

    def effort(self) -> dict[str, Any]:
        try:
            return dict(read_json(self.entry.home / _EFFORT))
        except FileNotFoundError:
            return {}

    def places(self) -> dict[str, int]:
        return Counter(read_json(path) for path in self.folder.glob("worker-*.place"))

    def progress(self) -> tuple[int, int] | None:
        try:
            done, total = read_json(self.entry.home / "progress.json")
        except FileNotFoundError:
            return None
        return done, total


def stepper(task: Task, settings: Training, worker: Worker) -> Callable[[Any], torch.Tensor]:
    """A function that trains on one batch and returns the losses, outside the training loop."""
    task.model.to(worker.device).train()
    moving = {name: parameter for name, parameter in task.model.named_parameters() if parameter.requires_grad}
    optimizer = loop.make_optimizer(moving, settings)
    # An optimiser makes its state at its first update, and every later step has to fit beside that.
    for parameter in moving.values():
        parameter.grad = torch.zeros_like(parameter)
    optimizer.step()
    return lambda batch: loop.train_step(task, batch, optimizer, settings, worker)


def _usual_batch(task: Task, batches: Sequence[Any]) -> Any:
    """The smallest that is not below the mean size."""
    total = sum(map(task.size_of, batches))
    return min((batch for batch in batches if task.size_of(batch) * len(batches) >= total), key=task.size_of)
