"""Settings for the backbone and the detectors."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from novelcap.config.schema.base import Fraction, Settings
from novelcap.config.schema.training import Training


class Backbone(Settings):
    name: str = "facebook/dinov2-small"
    weights: str = "pretrained"
    layer: Literal["fc7", "fc8"] = "fc7"
    image_size: Annotated[int, Field(ge=32)] | None = None
    fit: Literal["crop", "squash", "pad"] = "crop"
    grid: NonNegativeInt = 4


class Finetune(Settings):
    from_block: PositiveInt = 3
    image_size: Annotated[int, Field(ge=32)] | None = None
    fit: Literal["crop", "squash", "pad"] = "pad"
    head_rate: PositiveFloat = 10.0
    mirror: bool = False


class Head(Settings):
    """What the three detectors have in common."""

    hidden: NonNegativeInt = 0
    dropout: Fraction = 0.0
    train: Training = Training()


class Detector(Head):
    """The multiple-instance detector of caption words."""

    words: PositiveInt = 1000
    pooling: Literal["noisy_or", "attention"] = "noisy_or"
    merge_forms: bool = False
    calibration_share: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    bias: float | None = None
    loss_weight: PositiveFloat = 1.0
    finetune: Finetune | None = None


class Classifier(Head):
    """The softmax classifier of data.classes."""

    background: bool = False
    finetune: Finetune | None = None


class Lexical(Head):
    """DCC's multi-label classifier."""

    concepts: str | None = None
    count: PositiveInt = 471
