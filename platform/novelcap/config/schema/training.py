"""Settings for optimisers, batches and the language model's text."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from novelcap.config.schema.base import Fraction, Settings, Share


class Training(Settings):
    epochs: PositiveInt = 10
    max_steps: PositiveInt | None = None
    batch_size: PositiveInt = 128
    optimizer: Literal["adam", "sgd"] = "adam"
    rate: PositiveFloat = 0.002
    momentum: Fraction = 0.9
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = 10.0
    schedule: Literal["constant", "cosine", "step"] = "cosine"
    step_every: PositiveInt = 20_000
    step_factor: Share = 0.5


class CaptionerTraining(Training):
    patience: PositiveInt | None = 3
    text_batch_size: PositiveInt = 128
    text_weight: NonNegativeFloat = 1.0
    image_batch_size: PositiveInt = 64
    image_weight: NonNegativeFloat = 1.0


class Text(Settings):
    corpora: Annotated[list[str], Field(min_length=1)] = ["captions"]
    min_count: PositiveInt = 5
    max_vocabulary: PositiveInt = 80_000
    max_words: PositiveInt = 20
    train: Training = Training(epochs=3)
