"""A stage is one cached step of a job. This file says what its key holds, and when its stored output counts."""

import importlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from novelcap.cache.entries import Cache, Entry
from novelcap.cache.keys import digest
from novelcap.cache.manifest import Manifest
from novelcap.cache.source import source_digest
from novelcap.errors import InfrastructureError
from novelcap.storage.digests import file_digests, read_digest, stamps_in
from novelcap.storage.files import read_json, write_json
from novelcap.storage.pickling import Sendable

# In the order that they run in. Cheap ones come first, so that a bad text file is found before hours of extraction.
STAGE_NAMES = (
    "backbone",
    "corpus",
    "vocabulary",
    "names",
    "features",
    "detector",
    "objects",
    "language",
    "captioner",
    "captions",
    "scores",
)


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

    def __init__(
        self, cache: Cache, needs: Sequence["Stage"], inputs: dict[str, Any], about: str = "", code: Sequence[str] = ()
    ) -> None:
        """`needs` are the stages that it reads, and `inputs` all else that affects its output.

        `code` names the modules of a model or a plug-in that it runs, whose source then counts too.
        """
        self.cache, self.needs, self.label = cache, list(needs), f"{self.name} {about}".strip()
        self.code = list(code)
        self._planned_code = self._code_identity()
        self.key: str = digest([self.name, self._planned_code, inputs, [need.key + need.view for need in needs]])
        self.forced: bool = self.name in cache.recompute or any(need.forced for need in needs)

    @property
    def heading(self) -> str:
        """What the terminal calls it, among all the stages of a job."""
        return self.label

    @property
    def entry(self) -> Entry:
        return self.cache.entry(self.name, self.key)

    @property
    def folder(self) -> Path:
        return self.entry.folder

    def manifest(self) -> Manifest | None:
        """None unless the stored output counts."""
        if verified := self.cache.verified.get(self.key):
            return verified
        manifest = self.entry.manifest()
        if not manifest or manifest.inputs != self.input_builds() or self._predates_recompute():
            return None
        self.cache.verified[self.key] = manifest
        return manifest

    def input_builds(self) -> dict[str, str]:
        """The build of each stage that it reads, as far as they are done."""
        return {need.entry.name: manifest.build for need in self.needs if (manifest := need.manifest())}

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
        if not (manifest := self.manifest()):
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

    def prepare(self) -> None:
        """Called once the entry is locked, before any worker starts."""

    def finish(self) -> dict[str, Any]:
        """Writes the rest of the output into `folder`. Returns the metadata, whose `warnings` reach the user."""
        raise NotImplementedError

    def places(self) -> dict[str, int]:
        """How many of its shards or workers ran on each node and GPU."""
        return {}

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
    shards: int
    uses_gpu: bool = True

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        """Loads what all shards share. The function that it returns writes one shard and returns its metadata."""
        raise NotImplementedError

    def shard_path(self, index: int, suffix: str) -> Path:
        return self.folder / f"shard-{index:06d}.{suffix}"

    def prepare(self) -> None:
        """Forgets any shard of an interrupted run that is no longer whole."""
        if not (records := self.entry.names("shard-*.json")):
            return
        stamps = stamps_in(self.entry.home)
        sizes = {name: stamp.size for name, stamp in stamps.items()}
        checksums = file_digests(self.entry.home, {name: stamps[name] for name in stamps if name[0] != "."})
        for name in records:
            try:
                record = read_json(self.entry.home / name)
                # An earlier release recorded sizes alone.
                whole = record["files"].items() <= sizes.items()
                whole = whole and record.get("checksums", {}).items() <= checksums.items()
            except ValueError:
                whole = False
            if not whole:
                self.entry.drop([name])

    def missing_shards(self) -> list[int]:
        done = set(self.entry.names("shard-*.json"))
        return [index for index in range(self.shards) if f"shard-{index:06d}.json" not in done]

    def run_shard(self, work: Callable[[int], dict[str, Any]], index: int, place: str) -> None:
        """Whatever `work` writes must be named NAME-INDEX.SUFFIX, as `shard_path` does."""
        self.check_source()
        metadata, pattern, record = work(index), f"[!.]*-{index:06d}.*", f"shard-{index:06d}.json"
        files = {path.name: path.stat().st_size for path in self.folder.glob(pattern) if path.name != record}
        checksums = {name: read_digest(self.folder / name) for name in files}
        self.entry.share(pattern, keep=False)
        about = {"place": place, "files": files, "checksums": checksums, "metadata": metadata}
        write_json(self.entry.home / record, about)

    def shard_metadata(self) -> Iterator[dict[str, Any]]:
        return (read_json(self.entry.home / name)["metadata"] for name in self.entry.names("shard-*.json"))

    def places(self) -> dict[str, int]:
        return dict(Counter(read_json(path)["place"] for path in self.folder.glob("shard-*.json")))

    def progress(self) -> tuple[int, int] | None:
        return (self.shards - len(self.missing_shards()), self.shards) if self.entry.start() else None


def upstream(stages: Iterable[Stage], only_missing: bool = False) -> list[Stage]:
    """The stages and all that they need, each once, in an order that they can run in."""
    seen: set[str] = set()
    found: list[Stage] = []

    def visit(stage: Stage) -> None:
        if stage.key in seen:
            return
        seen.add(stage.key)
        if only_missing and stage.done:
            return
        for need in stage.needs:
            visit(need)
        found.append(stage)

    for stage in stages:
        visit(stage)
    return sorted(found, key=lambda stage: STAGE_NAMES.index(stage.name))
