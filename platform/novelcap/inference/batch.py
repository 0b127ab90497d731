"""A saved model over many images, as a stage that Ray Data computes."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Sharded, Stage
from novelcap.checks.node import Needs
from novelcap.cluster.scheduler import Cluster
from novelcap.cluster.start import cluster_address
from novelcap.config.schema import Decode, Resources
from novelcap.inference.card import CARD, read_card
from novelcap.inference.carried_source import plugin_imports, plugin_modules
from novelcap.inference.export import export_whole
from novelcap.inference.model import Captioned, SavedModel
from novelcap.inference.model_files import files_of
from novelcap.models.registry import captioner_class
from novelcap.models.saved_captioner import kind_of
from novelcap.progress.job_log import job_log
from novelcap.progress.monitor import Monitor
from novelcap.storage.digests import photo_digests, read_digest
from novelcap.storage.files import read_json, write_json
from novelcap.storage.workspace import Workspace

# `novelcap caption` answers for fewer photos itself, as `load_model` does: somebody is waiting for them.
A_FEW_PHOTOS = 500


class ModelCopy(Stage):
    """The model in the cache, where every node finds it."""

    name = "captioner"
    version = 2

    def __init__(self, cache: Cache, card: dict[str, Any], root: Path, trust_code: bool) -> None:
        self.card, self.root, self.trust_code = card, root, trust_code
        plugin_imports(card, root, trust_code)  # refuses a plug-in that may not run, before Ray starts
        # The source that a model carries is among its files.
        code = [] if trust_code else sorted(plugin_modules(card, root))
        kind = kind_of(root / card["captioner"])
        if ":" not in kind:
            code.append(captioner_class(kind).__module__)
        inputs = {"card": card, "files": [read_digest(root / name) for name in files_of(card, root)]}
        super().__init__(cache, [], inputs, f"copy of {card['name']}", code)

    def finish(self) -> dict[str, Any]:
        export_whole(self.card, self.root, self.folder / "model")
        return {}


class PhotoCaptions(Sharded):
    """A saved model's captions for a list of files."""

    name = "captions"
    shard_size = 128
    timed_on_cpu = 8

    def __init__(self, model: ModelCopy, decoding: Decode | None, paths: Sequence[Path]) -> None:
        self.model, self.decoding, self.paths, self.items = model, decoding, paths, len(paths)
        images = list(zip(map(str, paths), photo_digests(paths, model.cache.digests), strict=True))
        inputs = {"decode": decoding, "images": images}
        super().__init__(model.cache, [model], inputs, f"by {model.card['name']}")

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        root = self.model.folder / "model"
        model = SavedModel(read_card(root / CARD), root, self.decoding, self.model.trust_code)

        def work(index: int) -> dict[str, Any]:
            results = model.describe([self.paths[number] for number in self.shard_rows(index)])
            return {"found": [asdict(result) for result in results]}

        return work

    def finish(self) -> dict[str, Any]:
        records = [record for shard in self.shard_metadata() for record in shard["found"]]
        write_json(self.folder / "captions.json", records)
        return {}


def caption_files(
    card: dict[str, Any],
    root: Path,
    paths: Sequence[Path],
    workspace: Workspace,
    decoding: Decode | None = None,
    resources: Resources | None = None,
    address: str | None = None,
    trust_code: bool = False,
) -> list[Captioned]:
    """The captions are cached shard by shard, so a killed run goes on."""
    on_cluster = bool(cluster_address(address))
    cache, absolute = Cache(workspace.create().cache, on_cluster=on_cluster), [path.absolute() for path in paths]
    stage = PhotoCaptions(ModelCopy(cache, card, root, trust_code), decoding, absolute)
    needs = Needs(workspace, list(islice(filter(lambda path: path.exists(), absolute), 1)))
    with (
        # No job rests on these entries, so only the lock keeps `cache prune` from them.
        workspace.job_lock(f"caption-{stage.key}"),
        job_log(workspace, "caption") as console,
        Monitor(console) as monitor,
        Cluster(address, monitor.watch, monitor.say, needs) as cluster,
    ):
        cluster.ensure([(stage, resources or Resources())])
        records = read_json(stage.folder / "captions.json")
    return [Captioned(**record | {"image": str(path)}) for record, path in zip(records, paths, strict=True)]
