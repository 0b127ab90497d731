"""A stage that trains a model, on one worker or many."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from novelcap.cache.manifest import MANIFEST
from novelcap.cache.stage import Stage
from novelcap.storage.files import read_json, write_json
from novelcap.training.loop import CHECKPOINT, WEIGHTS, History, Observer, best_epoch
from novelcap.training.workers import Worker

# Applies a function to each batch of image paths, in order: `map`, or Ray Data on a cluster. Ray Data sends the
# function to every task, so it must hold nothing that grows with the number of images.
Stream = Callable[[Callable[[list[str]], np.ndarray], list[list[str]]], Iterable[np.ndarray]]


@dataclass(frozen=True)
class Session:
    """Where a training runs."""

    worker: Worker
    observer: Observer
    stream: Stream


class Trained(Stage):
    """A subclass writes `fit`. This class reports its progress and keeps its checkpoints in the cache."""

    scratch = (CHECKPOINT, "progress.json", "threads.json", "worker-*.place")
    resources: ClassVar[str] = "train"  # its section of `resources`
    streams_images: bool = False
    batch_size: int  # the examples in its main batch, and so the most workers that it can use
    threads: int | None = None  # set it to repeat a training exactly, since sums depend on how they are split

    def fit(self, session: Session) -> None:
        """Called on every worker."""
        raise NotImplementedError

    def train(
        self, worker: Worker, place: str, on_epoch: Callable[[History], None] | None = None, stream: Stream = map
    ) -> None:
        self.check_source()
        entry, written = self.entry, 0.0

        def on_step(done: int, total: int) -> None:
            nonlocal written
            if worker.leads and time.monotonic() - written > (5 if self.cache.copied else 1):
                written = time.monotonic()
                write_json(entry.home / "progress.json", [done, total])

        def after_checkpoint() -> None:
            entry.share(CHECKPOINT)

        def after_epoch(history: History) -> None:
            if worker.leads:
                write_json(self.folder / "history.json", history)
                for pattern in ("[!.]*.json", "[!.]*.safetensors"):
                    entry.share(pattern, last=CHECKPOINT)
            if on_epoch:
                on_epoch(history)

        # The manifest too, since this node may hold one from before a --recompute.
        entry.collect([CHECKPOINT, WEIGHTS, MANIFEST])
        write_json(entry.home / f"worker-{worker.rank}.place", place)
        usual_threads = torch.get_num_threads()
        if worker.leads:
            write_json(entry.home / "threads.json", self.threads or usual_threads)
        try:
            torch.set_num_threads(self.threads or usual_threads)
            self.fit(Session(worker, Observer(on_step, after_epoch, after_checkpoint), stream))
        finally:
            torch.set_num_threads(usual_threads)

    def history(self) -> History:
        """The epochs so far."""
        try:
            return [] if self.outdated else list(read_json(self.entry.home / "history.json"))
        except FileNotFoundError:
            return []

    def finish(self) -> dict[str, Any]:
        return {"epoch": best_epoch(self.history()) + 1, "threads": read_json(self.entry.home / "threads.json")}

    def places(self) -> dict[str, int]:
        return Counter(read_json(path) for path in self.folder.glob("worker-*.place"))

    def progress(self) -> tuple[int, int] | None:
        try:
            done, total = read_json(self.entry.home / "progress.json")
        except FileNotFoundError:
            return None
        return done, total
