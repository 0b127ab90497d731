"""A saved model over many images, sharded by Ray Data when they are enough to pay for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from novelcap.cluster.runner import Cluster
from novelcap.config.schema import Decode, Resources
from novelcap.driver.console import Monitor, chatter_to
from novelcap.files import read_json, write_json
from novelcap.pipeline.keys import file_facts
from novelcap.pipeline.stage import Sharded
from novelcap.pipeline.store import Store
from novelcap.serving.card import parts_of
from novelcap.serving.model import Captioned, SavedModel
from novelcap.workspace import Workspace

RAY_FROM = 500
_SHARD = 128


class PhotoCaptions(Sharded):
    name = "captions"

    def __init__(
        self, store: Store, card: dict[str, Any], root: Path, decoding: Decode | None, paths: Sequence[Path]
    ) -> None:
        self.card, self.root, self.decoding, self.paths = card, root, decoding, paths
        self.shards, self.worth_a_cluster = math.ceil(len(paths) / _SHARD), len(paths) >= RAY_FROM
        weights = [file_facts(path) for part in parts_of(card) for path in sorted((root / part).glob("*.safetensors"))]
        images = [(str(path), file_facts(path)) for path in paths]
        super().__init__(
            store, [], {"card": card, "weights": weights, "decode": decoding, "images": images}, f"by {card['name']}"
        )

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        model = SavedModel(self.card, self.root, self.decoding)
        return lambda index: {
            "found": [asdict(each) for each in model.describe(self.paths[index * _SHARD : (index + 1) * _SHARD])]
        }

    def finish(self) -> dict[str, Any]:
        write_json(self.folder / "captions.json", [each for shard in self.shard_facts() for each in shard["found"]])
        return {}


def caption_files(
    card: dict[str, Any],
    root: Path,
    paths: Sequence[Path],
    workspace: Workspace,
    decoding: Decode | None = None,
    resources: Resources | None = None,
    address: str | None = None,
) -> list[Captioned]:
    """A few photos touch neither Ray nor the workspace. Many are cached shard by shard, so a killed run goes on."""
    if len(paths) < RAY_FROM:
        return SavedModel(card, root, decoding).describe(paths)
    stage = PhotoCaptions(
        Store(workspace.create().cache), card, root.resolve(), decoding, [path.absolute() for path in paths]
    )
    with (
        chatter_to(workspace.log("caption")) as console,
        Monitor(console) as monitor,
        Cluster(address, monitor.watch) as cluster,
    ):
        cluster.ensure([(stage, resources or Resources())])
    return [
        Captioned(**each | {"image": str(path)})
        for each, path in zip(read_json(stage.folder / "captions.json"), paths, strict=True)
    ]
