"""Stage: the demo's generated scenes. They are drawn while a job is planned, since the plan reads them as its data."""

from typing import Any

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Stage
from novelcap.config import schema
from novelcap.data.scenes import draw_scenes


class ScenesStage(Stage):
    name = "scenes"

    def __init__(self, cache: Cache, settings: schema.Paired) -> None:
        self.count, self.seed = settings.scenes, settings.split_seed
        super().__init__(cache, [], {"count": self.count, "seed": self.seed}, "(generated)")

    def finish(self) -> dict[str, Any]:
        draw_scenes(self.folder / "scenes", self.count, self.seed)
        return {}
