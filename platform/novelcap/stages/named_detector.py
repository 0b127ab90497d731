"""Stage: SigLIP's vectors for the names of a detector's words."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from novelcap.cache.entries import Cache
from novelcap.cache.hub_commits import source_of
from novelcap.cache.stage import Source, Stage
from novelcap.config import schema
from novelcap.data.tokens import as_text
from novelcap.errors import UserError
from novelcap.storage import hub
from novelcap.vision.detectors.contract import NameVectors
from novelcap.vision.families import chosen_family
from novelcap.vision.name_vectors import name_vectors

_VECTORS = "vectors.safetensors"


class NamesStage(Stage):
    """It runs on the driver, so that only the driver needs the internet and transformers."""

    name = "names"

    def __init__(
        self, cache: Cache, backbone: schema.Backbone, settings: schema.Names, names: dict[str, str], data_root: Path
    ) -> None:
        """`names` gives the name that stands for each word."""
        if not chosen_family(backbone).part.has_text_half:
            raise UserError(
                f"detector.names needs a SigLIP backbone, and backbone.name is {backbone.name}. "
                "Use one such as google/siglip-base-patch16-224."
            )
        self.names, self.prompts = names, settings.prompts
        self.model_name = settings.model or backbone.name
        revision = None if settings.model else backbone.revision
        self.source = source_of(cache, self.model_name, data_root, revision)
        self.weights_identity = hub.identity(self.source, cache.digests)
        inputs = {"model": self.weights_identity, "names": list(names.items()), "prompts": self.prompts}
        super().__init__(cache, [], inputs, f"of {len(names)} words")

    def check(self) -> None:
        hub.require_transformers("detector.names")

    def sources(self) -> list[Source]:
        return [Source(f"the model {self.model_name}", self.weights_identity)]

    def finish(self) -> dict[str, Any]:
        texts = [as_text([name]) for name in self.names.values()]
        save_file({"vectors": name_vectors(self.source, texts, self.prompts)}, self.folder / _VECTORS)
        hub.refuse_changed(self.source, self.weights_identity, self.cache.digests)
        return {}

    def vectors(self) -> NameVectors:
        return NameVectors(self.source, list(self.names), load_file(self.folder / _VECTORS)["vectors"])
