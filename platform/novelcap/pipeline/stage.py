"""The three shapes of a stage: plain, cut into shards, or trained."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from novelcap.files import read_json, write_json
from novelcap.pipeline.keys import code_digest, digest
from novelcap.pipeline.store import MANIFEST, Entry, Store
from novelcap.sending import Sendable
from novelcap.training.loop import CHECKPOINT, WEIGHTS, History, Observer, best_epoch
from novelcap.training.workers import Worker

STAGE_NAMES = (
    "backbone",
    "corpus",
    "vocabulary",
    "features",
    "detector",
    "objects",
    "language",
    "captioner",
    "captions",
    "scores",
)

# Applies a function to each batch of rows, in order. Ray Data takes the place of `map` on a cluster.
Stream = Callable[[Callable[[np.ndarray], np.ndarray], list[np.ndarray]], Iterable[np.ndarray]]


class Stage(Sendable):
    name: ClassVar[str]
    scratch: ClassVar[tuple[str, ...]] = ()  # patterns of the files that only a resumed run would need

    def __init__(
        self, store: Store, needs: Sequence["Stage"], inputs: dict[str, Any], about: str = "", code: Sequence[str] = ()
    ) -> None:
        """`needs` are the stages that it reads; `inputs`, every setting and file fact that affects its output."""
        self.store, self.needs, self.label = store, list(needs), f"{self.name} {about}".strip()
        self.key: str = digest([inputs, [each.key for each in needs], code_digest([type(self).__module__, *code])])
        self.forced: bool = self.name in store.recompute or any(each.forced for each in needs)

    @property
    def entry(self) -> Entry:
        return self.store.entry(self.name, self.key)

    @property
    def folder(self) -> Path:
        return self.entry.folder

    @property
    def outdated(self) -> bool:
        return self.forced and self.entry.started < self.store.opened

    @property
    def done(self) -> bool:
        return self.entry.complete and not self.outdated

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What `finish` returned."""
        return dict(self.entry.manifest()["facts"])

    def check(self) -> None:
        """A quick look at the inputs, for mistakes that would otherwise show only when the stage's turn comes."""

    def finish(self) -> dict[str, Any]:
        """Writes the rest of the output into `folder`. Returns facts for the manifest; `warnings` reach the user."""
        raise NotImplementedError

    def places(self) -> dict[str, int]:
        """How many of its shards or workers ran on each node and GPU."""
        return {}

    def progress(self) -> tuple[int, int] | None:
        """Parts done and parts in all, while some process computes it."""
        return None


class Sharded(Stage):
    """Independent pieces, each kept as it ends."""

    scratch = ("shard-*",)
    shards: int
    worth_a_cluster: bool = True
    uses_gpu: bool = True

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        """Loads what all shards share. The function that it returns writes one shard and returns facts about it."""
        raise NotImplementedError

    def shard_path(self, index: int, suffix: str) -> Path:
        return self.folder / f"shard-{index:06d}.{suffix}"

    def missing_shards(self) -> list[int]:
        done = set(self.entry.names("shard-*.json"))
        return [index for index in range(self.shards) if f"shard-{index:06d}.json" not in done]

    def run_shard(self, work: Callable[[int], dict[str, Any]], index: int, place: str) -> None:
        """Whatever `work` writes must be named NAME-INDEX.SUFFIX, as `shard_path` does."""
        facts = work(index)
        self.entry.share(f"[!.]*-{index:06d}.*", keep=False)
        write_json(self.entry.home / f"shard-{index:06d}.json", {"place": place, "facts": facts})

    def shard_facts(self) -> Iterator[dict[str, Any]]:
        return (read_json(self.entry.home / name)["facts"] for name in self.entry.names("shard-*.json"))

    def places(self) -> dict[str, int]:
        return Counter(read_json(path)["place"] for path in self.folder.glob("shard-*.json"))

    def progress(self) -> tuple[int, int] | None:
        return (len(self.entry.names("shard-*.json")), self.shards) if self.entry.started else None


@dataclass(frozen=True)
class Session:
    """Where a training runs."""

    worker: Worker
    observer: Observer
    stream: Stream


class Trained(Stage):
    scratch = (CHECKPOINT, "progress.json", "worker-*.place")
    resources: ClassVar[str] = "train"  # its section of `resources`
    streams_images: bool = False

    def fit(self, session: Session) -> None:
        """Called on every worker."""
        raise NotImplementedError

    def train(
        self, worker: Worker, place: str, on_epoch: Callable[[History], None] | None = None, stream: Stream = map
    ) -> None:
        entry, written = self.entry, 0.0

        def on_step(done: int, total: int) -> None:
            nonlocal written
            if worker.leads and time.monotonic() - written > (5 if self.store.copied else 1):
                written = time.monotonic()
                write_json(entry.home / "progress.json", [done, total])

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
        self.fit(Session(worker, Observer(on_step, after_epoch), stream))

    def history(self) -> History:
        """The epochs so far."""
        try:
            return [] if self.outdated else list(read_json(self.entry.home / "history.json"))
        except FileNotFoundError:
            return []

    def finish(self) -> dict[str, Any]:
        return {"epoch": best_epoch(self.history()) + 1}

    def places(self) -> dict[str, int]:
        return Counter(read_json(path) for path in self.folder.glob("worker-*.place"))

    def progress(self) -> tuple[int, int] | None:
        try:
            done, total = read_json(self.entry.home / "progress.json")
        except FileNotFoundError:
            return None
        return done, total


def upstream(stages: Iterable[Stage], only_missing: bool = False) -> list[Stage]:
    """The stages and all that they need, each once, in an order that they can run in."""
    found: dict[str, Stage] = {}

    def visit(stage: Stage) -> None:
        if stage.key not in found and not (only_missing and stage.done):
            found[stage.key] = stage
            for need in stage.needs:
                visit(need)

    for stage in stages:
        visit(stage)
    # Cheap stages come first, so that a bad text file is found before hours of extraction.
    return sorted(found.values(), key=lambda stage: STAGE_NAMES.index(stage.name))
