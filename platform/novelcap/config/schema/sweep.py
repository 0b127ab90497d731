"""Settings for a hyperparameter sweep."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
)

from novelcap.config.schema.base import Settings


class Asha(Settings):
    min_epochs: PositiveInt = 1
    reduction: Annotated[int, Field(ge=2)] = 3


class Sweep(Settings):
    space: str
    sampler: Literal["auto", "grid", "random", "tpe"] = "auto"
    objectives: list[str] = []
    trials: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    concurrency: PositiveInt | None = None
    random_trials: PositiveInt = 5
    asha: Asha | None = None
    storage: str | None = None
    seed: int = 0
