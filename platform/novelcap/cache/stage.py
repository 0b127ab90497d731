"""A stage is one cached step of a job, and declares all that the rest of novelcap needs to know of it.

That is what its key holds, which of the user's files it reads, where it runs, and how to rehearse it for an estimate.
A plain `Stage` runs in the driver, a `Sharded` one in Ray Data, and a `Trained` one (stages/trained.py) in Ray Train.
"""

import importlib
import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from novelcap.cache.entries import Cache, Entry
from novelcap.cache.keys import digest, without
from novelcap.cache.manifest import Manifest
from novelcap.cache.source import source_digest
from novelcap.cache.work import Step, Work
from novelcap.earlier.entries import upgrade_shard
from novelcap.errors import InfrastructureError
from novelcap.storage.digests import file_digests, read_digest
from novelcap.storage.files import read_json, write_json
from novelcap.storage.pickling import Sendable
from novelcap.storage.places import place

if TYPE_CHECKING:  # it loads PyTorch, which reading a job's data can do without
    import torch

    from novelcap.training.workers import Worker

# Settings that change what a stage computes, but not what that costs.
_FREE_SETTINGS = {"seed", "rate", "lambda", "lambda_"}


class Source(NamedTuple):
    """Some of the user's files that a stage reads."""

    title: str  # such as "the corpus wikipedia". Reports store it
    content: str | None  # a digest that any copy of the files shares
    sizes: str | None = None  # a digest of their sizes alone
    sample: Path | None = None  # one of them, if workers read them


class Ran(NamedTuple):
    """What computed a stage, for its manifest."""

    engine: str
    workers: int = 1


class Engines(Protocol):
    """Where a runner sends work that can be shared out."""

    def run_shards(self, stage: Any) -> Ran: ...

    def run_training(self, stage: Any) -> Ran: ...


class Stage(Sendable):
    """Planning one computes only its key. A `Runner` then calls `prepare` and `finish`, unless it is `done`.

    The key holds the stage's inputs and settings, the keys of the stages that it reads, and its `version`. The stored
    output counts while its files are whole and the stages that it read still hold the very builds that it read.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when the same inputs give another output
    scratch: ClassVar[tuple[str, ...]] = ()  # patterns of the files that only a resumed run would need
    # What later stages depend on beyond the stored output, such as the order in which they see its rows.
    view: str = ""
    shown: ClassVar[bool] = True  # whether the terminal follows it

    resources: ClassVar[str] = ""  # its section of the job's `resources`. Without one, it runs in the driver
    trains: ClassVar[bool] = False
    uses_gpu: bool = False
    streams_images: bool = False  # whether it needs further CPUs that decode photos for it
    most_workers: int = 1
    to_shrink: ClassVar[str] = "Use a smaller model or image size"  # the advice if it does not fit on a GPU

    stand_in: Entry | None = None  # takes the place of its entry during a rehearsal

    def __init__(
        self, cache: Cache, needs: Sequence["Stage"], inputs: dict[str, Any], about: str = "", code: Sequence[str] = ()
    ) -> None:
        """`needs` are the stages that it reads, and `inputs` all else that affects its output.

        `code` names the modules of a model or a plug-in that it runs, whose source then counts too.
        """
        self.cache, self.needs, self.code = cache, list(needs), list(code)
        self.label = f"{self.name} {about}".strip()
        self._planned_code = self._code_identity()
        self.key: str = digest([self.name, self._planned_code, inputs, [need.key + need.view for need in needs]])
        self.forced: bool = self.name in cache.recompute or any(need.forced for need in needs)
        # Stages of one likeness cost the same, as a sweep's trials over lambda do, so only one is rehearsed.
        self.likeness: str = self.key
        if needs:
            self.likeness = digest([self.name, without(inputs, _FREE_SETTINGS), [need.likeness for need in needs]])

    @property
    def heading(self) -> str:
        """What the terminal calls it, among all the stages of a job."""
        return self.label

    @property
    def entry(self) -> Entry:
        return self.stand_in or self.cache.entry(self.name, self.key)

    @property
    def stands_in(self) -> bool:
        """Whether its output is only that of a rehearsal."""
        return self.stand_in is not None

    @property
    def folder(self) -> Path:
        return self.entry.folder

    def manifest(self) -> Manifest | None:
        """None unless the stored output counts."""
        entry = self.entry
        verified = entry.cache.verified.get(entry.key)
        if verified:
            return verified
        manifest = entry.manifest()
        if not manifest or manifest.inputs != self.input_builds() or self._predates_recompute():
            return None
        self.cache.verified[self.key] = manifest
        return manifest

    def input_builds(self) -> dict[str, str]:
        """The build of each stage that it reads, as far as they are done."""
        manifests = {need.entry.name: need.manifest() for need in self.needs}
        return {name: manifest.build for name, manifest in manifests.items() if manifest}

    @property
    def done(self) -> bool:
        return self.manifest() is not None

    @property
    def outdated(self) -> bool:
        """Whether what its entry holds, finished or not, is of no use to go on from."""
        if self.done:
            return False
        start = self.entry.start()
        return not start or start.inputs != self.input_builds() or self._predates_recompute() or self.entry.damaged

    @property
    def metadata(self) -> dict[str, Any]:
        """What `finish` returned."""
        manifest = self.manifest()
        if not manifest:
            raise InfrastructureError(f"{self.label} was removed from the cache, or damaged, while it was in use.")
        return manifest.metadata

    def check_source(self) -> None:
        """Call it in each process that runs the stage, since a worker imports the code later than the plan was made."""
        for module in self.code:
            importlib.import_module(module)
        if self._code_identity() != self._planned_code:
            raise InfrastructureError(f"The code of {self.label} was edited while the job was running.")

    def check(self) -> None:
        """A quick look at the inputs, for mistakes that would otherwise show only when the stage's turn comes."""

    def inspect(self, thorough: bool) -> list[str]:
        """A slower look, for `novelcap check`. Returns warnings, and raises what cannot be survived."""
        return []

    def sources(self) -> list[Source]:
        """The user's files that it reads, for a report's record of its data and for the check of a cluster's nodes."""
        return []

    def rehearse(self, worker: "Worker") -> Work:
        """Does a little of the work, as one `worker` would, and says how much there is in all.

        `folder` is a scratch folder meanwhile, and the stages that it needs may hold only stand-ins. It leaves a
        stand-in there itself: an output of the real shapes, whose values do not matter. The memory that this call
        takes counts as the stage's, so it should run its largest step. By default it does all of the work.
        """
        started = time.perf_counter()
        metadata = self.finish()
        return Work(seconds=time.perf_counter() - started, disk=self.entry.size(), metadata=metadata)

    def prepare(self) -> None:
        """Called once the entry is locked, before any worker starts."""

    def share_out(self, engines: Engines) -> Ran | None:
        """Has workers do their part, between `prepare` and `finish`. None if there is nothing for them."""
        return None

    def finish(self) -> dict[str, Any]:
        """Writes the rest of the output into `folder`. Returns the metadata, whose `warnings` reach the user."""
        raise NotImplementedError

    def places(self) -> dict[str, int]:
        """How many of its shards or workers ran on each node and GPU."""
        return {}

    def spans(self, place: str, start: float, end: float) -> list[tuple[str, float, float]]:
        """Each worker's place, and when it began and ended. The arguments are those of the stage as a whole."""
        workers = Counter(self.places() or [place]).elements()
        return [(worker, start, end) for worker in workers]

    def effort(self) -> dict[str, Any]:
        """Its manifest's `work_seconds`, `work_images` and `hardware`, as far as its workers have recorded them."""
        return {}

    def network(self) -> "torch.nn.Module | None":
        """The finished network that it puts between a photo and its caption. What it trained has `requires_grad`."""
        return None

    def count_parameters(self) -> list[int] | None:
        """Of its network: those that were trained, and all."""
        network = self.network()
        if network is None:
            return None
        parameters = list(network.parameters())
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        return [sum(parameter.numel() for parameter in group) for group in (trained, parameters)]

    def progress(self) -> tuple[int, int] | None:
        """Parts done and parts in all, while some process computes it."""
        return None

    def _code_identity(self) -> list[object]:
        return [self.version, source_digest(self.code)]

    def _predates_recompute(self) -> bool:
        if not self.forced:
            return False
        start = self.entry.start()
        return not start or start.time < self.cache.opened


class Sharded(Stage):
    """A stage made of independent pieces, each kept as it ends. Ray Data shares them out."""

    scratch: ClassVar[tuple[str, ...]] = ("shard-*",)
    resources = "extract"
    uses_gpu = True

    items: int = 0  # the images that it works on
    shard_size: int
    timed_on_cpu: int | None = None  # how many items a rehearsal takes there, if a whole shard is too slow
    next_shard: int | None = None  # the one that this worker computes after the current one, if that is known

    @cached_property
    def shards(self) -> int:
        return math.ceil(self.items / self.shard_size)

    @property
    def most_workers(self) -> int:  # type: ignore[override]
        return self.shards

    def shard_rows(self, index: int) -> np.ndarray:
        """The numbers of a shard's items."""
        return np.arange(index * self.shard_size, min(self.items, (index + 1) * self.shard_size))

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        """Loads what all shards share. The function that it returns writes one shard and returns its metadata."""
        raise NotImplementedError

    def shard_path(self, index: int, suffix: str) -> Path:
        return self.folder / f"shard-{index:06d}.{suffix}"

    def rehearse(self, worker: "Worker") -> Work:
        """Computes the first shard."""
        brief = copy(self)
        if self.timed_on_cpu and worker.device.type == "cpu":
            brief.shard_size = self.timed_on_cpu
        work = brief.shard_worker()
        metadata = work(0)
        times = self.items / len(brief.shard_rows(0))
        step = Step(lambda: work(0), times / worker.size)
        return Work(f"{self.items:,} images", [step], disk=times * self.entry.size(), metadata=metadata)

    def share_out(self, engines: Engines) -> Ran | None:
        return engines.run_shards(self) if self.missing_shards() else None

    def prepare(self) -> None:
        """Forgets any shard of an interrupted run that is no longer whole."""
        records = self.entry.names("shard-*.json")
        if not records:
            return
        stamps = place(self.entry.home).stamps()
        sizes = {name: stamp.size for name, stamp in stamps.items()}
        checksums = file_digests(self.entry.home, {name: stamps[name] for name in stamps if name[0] != "."})
        for name in records:
            try:
                record = upgrade_shard(read_json(self.entry.home / name))
                whole = record["files"].items() <= sizes.items() and record["checksums"].items() <= checksums.items()
            except ValueError:
                whole = False
            if not whole:
                self.entry.drop([name])

    def missing_shards(self) -> list[int]:
        done = set(self.entry.names("shard-*.json"))
        return [index for index in range(self.shards) if f"shard-{index:06d}.json" not in done]

    def run_shards(self, work: Callable[[int], dict[str, Any]], indexes: Sequence[int], node: str) -> None:
        """Whatever `work` writes must be named NAME-INDEX.SUFFIX, as `shard_path` does."""
        for index, self.next_shard in zip_longest(indexes, indexes[1:]):
            self._run_shard(work, index, node)

    def _run_shard(self, work: Callable[[int], dict[str, Any]], index: int, node: str) -> None:
        self.check_source()
        started, clock = time.monotonic(), time.time()
        metadata = work(index)
        effort = {"seconds": time.monotonic() - started, "hardware": self.hardware()}
        effort |= {"start": clock, "process": os.getpid()}
        pattern, record = f"[!.]*-{index:06d}.*", f"shard-{index:06d}.json"
        files = {path.name: path.stat().st_size for path in self.folder.glob(pattern) if path.name != record}
        checksums = {name: read_digest(self.folder / name) for name in files}
        self.entry.share(pattern, keep=False)
        about = {"place": node, "files": files, "checksums": checksums, "metadata": metadata}
        write_json(self.entry.home / record, about | effort)

    def hardware(self) -> str:
        """What this process computes its shards on."""
        from novelcap.devices import default_device, hardware_name

        return hardware_name(default_device() if self.uses_gpu else None)

    def worked_images(self) -> int:
        """How many images its shards compute."""
        return self.items

    def effort(self) -> dict[str, Any]:
        records = [read_json(self.entry.home / name) for name in self.entry.names("shard-*.json")]
        if not all("seconds" in record for record in records):  # an earlier release computed some
            return {}
        seconds = sum(record["seconds"] for record in records)
        hardware = "; ".join(sorted({record["hardware"] for record in records}))
        return {"work_seconds": seconds, "work_images": self.worked_images(), "hardware": hardware}

    def spans(self, place: str, start: float, end: float) -> list[tuple[str, float, float]]:
        """From each process's first shard to its last."""
        times: dict[tuple[str, int], list[float]] = defaultdict(list)
        for record in map(read_json, self.folder.glob("shard-*.json")):
            if "start" in record:  # an earlier release kept no times
                times[record["place"], record["process"]] += [record["start"], record["start"] + record["seconds"]]
        return [(worker, min(own), max(own)) for (worker, _), own in times.items()]

    def shard_metadata(self) -> Iterator[dict[str, Any]]:
        return (read_json(self.entry.home / name)["metadata"] for name in self.entry.names("shard-*.json"))

    def places(self) -> dict[str, int]:
        return dict(Counter(read_json(path)["place"] for path in self.folder.glob("shard-*.json")))

    def progress(self) -> tuple[int, int] | None:
        return (self.shards - len(self.missing_shards()), self.shards) if self.entry.start() else None


def upstream(stages: Iterable[Stage], only_missing: bool = False) -> list[Stage]:
    """The stages and all that they need, each once. Those that the longest chain of others waits for come first."""
    seen: set[str] = set()
    needs_first: list[Stage] = []

    def visit(stage: Stage) -> None:
        if stage.key in seen:
            return
        seen.add(stage.key)
        if only_missing and stage.done:
            return
        for need in stage.needs:
            visit(need)
        needs_first.append(stage)

    for stage in stages:
        visit(stage)
    chain = Counter[str]()
    for stage in reversed(needs_first):
        for need in stage.needs:
            chain[need.key] = max(chain[need.key], chain[stage.key] + 1)
    return sorted(needs_first, key=lambda stage: -chain[stage.key])


def stage_classes(base: type[Stage] = Stage) -> set[type[Stage]]:
    """Every kind of stage that has been imported and has a name."""
    below = {kind for child in base.__subclasses__() for kind in stage_classes(child)}
    return below | {base} if hasattr(base, "name") else below
