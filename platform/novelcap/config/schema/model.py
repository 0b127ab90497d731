"""Settings for the captioner and its decoding."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from novelcap.config.schema.base import Fraction, Settings, Share


class Dcc(Settings):
    transfer: Literal["direct", "delta", "none"] = "direct"
    own_weight: NonNegativeFloat = 6.0
    delta_epochs: PositiveInt = 1
    delta_rate: PositiveFloat = 0.1


class Noc(Settings):
    image_dropout: Fraction = 0.5
    image_rate: PositiveFloat = 1.0


class Model(Settings):
    kind: str = "lstm_c"
    lambda_: Share = Field(0.2, alias="lambda")
    words: Literal["one_hot", "glove", "one_hot+glove"] = "one_hot+glove"
    embedding: PositiveInt = 128
    hidden: PositiveInt = 256
    dropout: Fraction = 0.2
    standardize: bool = True
    novel_words: Literal["both", "copy_only"] = "both"
    delta_power: PositiveFloat = 1.0
    gate: Literal["fixed", "learnt"] = "fixed"
    borrow: Literal["embedding", "whole"] = "embedding"
    borrow_below: NonNegativeInt = 1
    neighbours: PositiveInt = 5
    dcc: Dcc = Dcc()
    noc: Noc = Noc()
    options: dict[str, Any] = {}


class Constraints(Settings):
    threshold: Share = 0.5
    max_objects: Annotated[int, Field(ge=1, le=3)] = 1
    forbid_below: Share = 0.0


class Decode(Settings):
    method: Literal["greedy", "sample", "beam", "constrained"] = "greedy"
    ban_previous: bool = True
    name_once: bool = False
    max_words: PositiveInt = 20
    beam_size: PositiveInt = 3
    length_penalty: NonNegativeFloat = 0.0
    samples: PositiveInt = 25
    temperature: PositiveFloat = 0.5
    constraints: Constraints = Constraints()
    lambda_: Share | None = Field(None, alias="lambda")
