"""The three shapes of a stage: plain, cut into shards, or trained."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from novelcap.cache.entries import Cache, Entry
from novelcap.cache.keys import code_digest, digest
from novelcap.storage.files import read_json, write_json
from novelcap.storage.pickling import Sendable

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


class Stage(Sendable):
    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when the same inputs give another output
    scratch: ClassVar[tuple[str, ...]] = ()  # patterns of the files that only a resumed run would need

    def __init__(
        self, store: Cache, needs: Sequence["Stage"], inputs: dict[str, Any], about: str = "", code: Sequence[str] = ()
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
    def metadata(self) -> dict[str, Any]:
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

    def shard_metadata(self) -> Iterator[dict[str, Any]]:
        return (read_json(self.entry.home / name)["facts"] for name in self.entry.names("shard-*.json"))

    def places(self) -> dict[str, int]:
        return Counter(read_json(path)["place"] for path in self.folder.glob("shard-*.json"))

    def progress(self) -> tuple[int, int] | None:
        return (len(self.entry.names("shard-*.json")), self.shards) if self.entry.started else None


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
