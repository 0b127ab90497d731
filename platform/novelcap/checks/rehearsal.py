"""Finds what stages will cost by rehearsing them: each runs a little of its own code, at the job's real shapes.

A stage whose turn it is writes into a scratch folder, and leaves a stand-in for its output there. Later stages read
that as they would the real one. What the cache already holds is read from the cache, and nothing is written to it.
"""

import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from novelcap.cache.entries import Cache
from novelcap.cache.manifest import Manifest
from novelcap.cache.stage import Stage
from novelcap.checks.measure import Cost, card_of, seconds_of, with_peak_memory
from novelcap.devices import computing_with, default_device
from novelcap.errors import cause_of
from novelcap.storage.paths import node_folder
from novelcap.training.workers import Worker


class Turn(NamedTuple):
    """A stage to rehearse, with the workers that it would get and the CPUs and GPUs of each."""

    stage: Stage
    workers: int = 1
    cpus: int = 1
    gpus: float = 0

    @property
    def kind(self) -> object:
        """Turns of one kind cost the same."""
        return self.stage.likeness, self.workers, self.cpus, self.gpus > 0


class _LoneWorker(Worker):
    """Takes its part of each batch, with no others to add up its gradients with."""

    def sum(self, tensor: Tensor) -> Tensor:
        return tensor


def rehearse(turns: Sequence[Turn], timed: bool = True) -> list[Cost]:
    """The cost of each turn. List a stage after those that it needs. Without `timed`, only memory is measured.

    For example, `rehearse([Turn(plan.captioner, cpus=4)])[0].seconds` is the time of a whole training on four threads.
    """
    costs: dict[object, Cost] = {}
    asked = {turn.kind for turn in turns}

    def cost_of(turn: Turn) -> Cost:
        if turn.kind not in costs:
            for need in turn.stage.needs:
                if need.done:
                    continue
                failure = cost_of(turn._replace(stage=need)).failure
                if not need.done:
                    return Cost(failure=failure or f"{need.label} runs out of memory")
            costs[turn.kind] = _measure(turn, timed and turn.kind in asked)
        return costs[turn.kind]

    with _stand_ins(turn.stage for turn in turns):
        return [cost_of(turn) for turn in turns]


@contextmanager
def _stand_ins(stages: Iterable[Stage]) -> Iterator[None]:
    """Gives a scratch entry to each of the stages, and to whatever they need that is not done."""
    unvisited = list(stages)
    asked = {stage.key for stage in unvisited}
    # Not by key, since plans that share a stage have each an object of their own for it.
    replaced: dict[int, Stage] = {}
    while unvisited:
        stage = unvisited.pop()
        if id(stage) not in replaced and (stage.key in asked or not stage.done):
            replaced[id(stage)] = stage
            unvisited += stage.needs
    with tempfile.TemporaryDirectory(prefix="rehearsal-", dir=node_folder()) as folder:
        scratch = Cache(Path(folder))
        try:
            for stage in replaced.values():
                stage.stand_in = scratch.entry(stage.name, stage.likeness)
            yield
        finally:
            for stage in replaced.values():
                stage.stand_in = None


def _measure(turn: Turn, timed: bool) -> Cost:
    stage, entry = turn.stage, turn.stage.entry
    entry.cache.verified.pop(entry.key, None)
    shutil.rmtree(entry.folder, ignore_errors=True)
    entry.folder.mkdir(parents=True)
    with computing_with(turn.cpus, gpu=turn.gpus > 0):
        device = default_device()
        card = card_of(device)
        try:
            work, peak = with_peak_memory(lambda: stage.rehearse(_LoneWorker(0, turn.workers, device)), device)
            entry.cache.verified[entry.key] = Manifest(stage.label, "stand-in", {}, {}, work.metadata)
            seconds = sum(times * seconds_of(run, device) for run, times in work.steps) if timed else 0
        except torch.OutOfMemoryError:
            return Cost(card, math.inf)
        except Exception as error:  # a plug-in need not work on stand-ins
            return Cost(card, failure=cause_of(error))
    return Cost(card, peak, work.seconds + seconds, work.disk, work.amount, work.note)
