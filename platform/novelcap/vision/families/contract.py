"""What a family of backbones declares, and the network that it builds."""

from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from novelcap.errors import UserError
from novelcap.registry import Part
from novelcap.vision.images import Preprocessing


class BackboneNetwork(nn.Module):
    """From pixels to a pooled vector and a map."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised (batch, 3, size, size) to (batch, width) and (batch, channels, rows, columns)."""
        raise NotImplementedError

    def blocks(self) -> list[list[nn.Parameter]]:
        """The parameters from input to output, in the groups that fine-tuning freezes."""
        raise UserError(f"{type(self).__name__} has no `blocks`, so it cannot be fine-tuned. Set finetune to null.")


class BackboneFamily(Part):
    """Backbones that are built, loaded and fed in one way. A subclass writes `preprocessing` and `network`.

    Args:
        settings: An instance of `settings_class`. A user's family gets it from `backbone.options`.

    Attributes:
        track: That of its `pretrained` weights. Random weights have seen nothing, and a file may have seen anything.
        prefixes: How the `backbone.name`s of a built-in family begin.
        has_text_half: Whether its pooled vector can be compared with SigLIP's vector of a text.

    Example:
        >>> class Mine(BackboneFamily):
        ...     def preprocessing(self):
        ...         return Preprocessing(size=224)
        ...
        ...     def network(self, size, weights, revision):
        ...         return MyNetwork()
    """

    prefixes: ClassVar[tuple[str, ...]] = ()
    has_text_half: ClassVar[bool] = False

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @classmethod
    def names(cls) -> list[str]:
        """Every `backbone.name` of a built-in family."""
        return []

    @property
    def repository(self) -> str | None:
        """Where its pretrained weights are on the Hugging Face Hub, if they come from there."""
        return None

    @property
    def checkpoint_version(self) -> int:
        """`version`, unless raising that left this checkpoint's features as they were."""
        return self.version

    def preprocessing(self) -> Preprocessing:
        """The publisher's, at the publisher's size."""
        raise NotImplementedError

    def check_size(self, size: int) -> None:
        """Refuses an input size that the network cannot take."""

    def network(self, size: int, weights: str | Path, revision: str | None) -> BackboneNetwork:
        """The network for pictures of `size` pixels a side.

        Args:
            size: `backbone.image_size`, or else the publisher's.
            weights: `pretrained`, `random` or a file. A saved backbone is built as `random`, and then loaded.
            revision: The commit of `repository` to take pretrained weights from.
        """
        raise NotImplementedError

    def tensors(self, weights: str | Path, revision: str | None) -> dict[str, Tensor] | None:
        """Those of the file, or of the repository's model.safetensors. None if there are none to load."""
        if weights == "pretrained" and self.repository:
            from huggingface_hub import hf_hub_download

            return load_file(hf_hub_download(self.repository, "model.safetensors", revision=revision))
        if not isinstance(weights, Path):
            return None
        if weights.suffix == ".safetensors":
            return load_file(weights)
        # weights_only admits tensors and plain containers, so a stranger's file cannot run code.
        return dict(torch.load(weights, map_location="cpu", weights_only=True))
