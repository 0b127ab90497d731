"""Stage: the pretrained language model under a captioner.

It runs on the driver, so that only the driver needs the internet. All rows and trials on one model share the entry, and
each node copies it once.
"""

from pathlib import Path
from typing import Any

from novelcap.cache.entries import Cache
from novelcap.cache.hub_commits import source_of
from novelcap.cache.stage import Source, Stage
from novelcap.cache.work import Work
from novelcap.storage import hub
from novelcap.storage.language_models import LANGUAGE_MODEL_PACKAGES, causal_config, copy_language_model
from novelcap.training.workers import Worker


class FrozenStage(Stage):
    """Its key holds the model's commit on the Hub, or the content of its folder."""

    name = "frozen"

    def __init__(self, cache: Cache, model: str, data_root: Path) -> None:
        hub.require_transformers(f"The language model {model}", LANGUAGE_MODEL_PACKAGES)
        self.model, self.source = model, source_of(cache, model, data_root)
        self.identity = hub.identity(self.source, cache.digests)
        super().__init__(cache, [], {"weights": self.identity}, model)

    def check(self) -> None:
        causal_config(self.source)

    def sources(self) -> list[Source]:
        return [Source(f"the language model {self.model}", self.identity)] if self.source != self.identity else []

    def rehearse(self, worker: Worker) -> Work:
        """With random weights, so that they are not downloaded."""
        from transformers import AutoModelForCausalLM

        AutoModelForCausalLM.from_config(causal_config(self.source)).save_pretrained(self.folder)
        hub.load("AutoTokenizer", self.source).save_pretrained(self.folder)
        return Work(disk=self.entry.size())

    def finish(self) -> dict[str, Any]:
        copy_language_model(self.source, self.folder)
        hub.refuse_changed(self.source, self.identity, self.cache.digests)
        return {"weights": self.identity}
