"""Any of timm's networks, as `timm/NAME` or `timm/NAME.TAG`."""

import re
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn

from novelcap.config.schema.vision import Checkpoint
from novelcap.errors import UserError
from novelcap.registry import Track
from novelcap.vision.families.contract import BackboneFamily, BackboneNetwork
from novelcap.vision.images import Preprocessing

# A timm tag, such as `fb_in22k_ft_in1k`, is made of these words if the checkpoint is known to have seen no captions.
_IMAGE_DATA = {"in1k", "in12k", "in21k", "in22k", "inw21k", "lvd142m", "lvd1689m", "sat493m", "dino", "mae", "fcmae"}
_PUBLISHERS = (
    "apple|bd|cvnets|deit|dm|fb|gluon|goog|idstcv|miil|ms|msft|mx|nav|naver|nv|paddle|pycls|sail|snap|sw|tf|timm|tv2?"
)
_RECIPES = (
    "[a-d][1-3]?h?|aa|ad|adv|agc|ah|am|ap|aug|augreg2?|b[12]k|bt|c2ns|ch|dinov3|dist|distilled|ens|ft|green|ijepa|ix|"
    "jft|lamb|lion|nadamuon|ns|orig|pd|ra[2-4]?|racm|ram|rmsp|rsb|rvgg|sam|sbb2?|seer|ssl|teacher|usi|yfcc100m"
)
_SIZES = r"(e|r|s|patch)?\d+(e|ep)?"
_HARMLESS_WORD = re.compile("|".join([*_IMAGE_DATA, _PUBLISHERS, _RECIPES, _SIZES]))
# Their tags name ImageNet alone, but they learnt from captions, or from a model that had.
_TAUGHT_BY_CAPTIONS = re.compile(r"beit|eva|tiny_vit.*dist")


class TimmNetwork(BackboneNetwork):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        raw = self.model.forward_features(pixels)
        pooled = self.model.forward_head(raw, pre_logits=True)
        if raw.ndim == 3:
            patches = raw[:, getattr(self.model, "num_prefix_tokens", 0) :]
            side = round(patches.shape[1] ** 0.5)
            return pooled, patches.unflatten(1, (side, side)).permute(0, 3, 1, 2)
        channels_last = getattr(self.model, "output_fmt", "NCHW") == "NHWC"
        return pooled, raw.permute(0, 3, 1, 2) if channels_last else raw

    def blocks(self) -> list[list[nn.Parameter]]:
        from timm.models import group_parameters

        try:
            matcher = self.model.group_matcher(coarse=True)
        except (AttributeError, AssertionError, NotImplementedError) as error:
            raise UserError(
                f"timm does not divide {self.model.pretrained_cfg['architecture']} into blocks, "
                "so it cannot be fine-tuned. Set finetune to null, or choose another backbone."
            ) from error
        groups = group_parameters(self.model, matcher, return_values=True)
        return [groups[index] for index in sorted(groups)]


class Timm(BackboneFamily):
    name = "timm"
    version = 2
    settings_class = Checkpoint
    track = "paper"
    prefixes: ClassVar[tuple[str, ...]] = ("timm/",)
    network_class: ClassVar[type[TimmNetwork]] = TimmNetwork

    @classmethod
    def track_with(cls, settings: Checkpoint) -> Track:
        """Open, unless the checkpoint's tag shows that it has seen images alone."""
        architecture, _, tag = settings.model.partition(".")
        if not tag:
            card = cls(settings).card
            tag = (card and card.tag) or ""
        words = tag.split("_")
        if _IMAGE_DATA.isdisjoint(words) or _TAUGHT_BY_CAPTIONS.match(f"{architecture}.{tag}"):
            return "open"
        return "paper" if all(_HARMLESS_WORD.fullmatch(word) for word in words) else "open"

    @classmethod
    def names(cls) -> list[str]:
        import timm

        return [f"timm/{model}" for model in (*timm.list_models(), *timm.list_models(include_tags=True))]

    @property
    def card(self) -> Any:
        import timm

        return timm.get_pretrained_cfg(self.settings.model)

    @property
    def repository(self) -> str | None:
        return self.card.hf_hub_id or None

    @property
    def checkpoint_version(self) -> int:
        # Version 2 differs only in following a checkpoint's own way to crop.
        return 1 if self.card.crop_mode == "center" else self.version

    def preprocessing(self) -> Preprocessing:
        card = self.card
        size = card.input_size[-1]
        return Preprocessing(size, "crop", card.crop_pct, card.interpolation, card.mean, card.std, card.crop_mode)

    def network(self, size: int, weights: str | Path, revision: str | None) -> BackboneNetwork:
        import timm

        options: dict[str, Any] = {"pretrained": weights != "random", "num_classes": 0}
        if self.card.fixed_input_size:
            options["img_size"] = size
        if isinstance(weights, Path):
            return self.network_class(self._model_from(self.tensors(weights, None) or {}, options))
        if revision and self.repository:
            options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{self.repository}@{revision}"}
        return self.network_class(timm.create_model(self.settings.model, **options))

    def _model_from(self, tensors: dict[str, Tensor], options: dict[str, Any]) -> nn.Module:
        import timm

        def load() -> nn.Module:
            source = {"state_dict": dict(tensors), "hf_hub_id": None, "url": None}
            return timm.create_model(self.settings.model, pretrained_cfg_overlay=source, **options)

        # timm silently leaves random whatever the file lacks. Such weights differ between two loads.
        model = load()
        again = dict(load().named_parameters())
        missing = [name for name, parameter in model.named_parameters() if not parameter.equal(again[name])]
        if missing:
            raise RuntimeError(f"it lacks {', '.join(missing)}")
        return model
