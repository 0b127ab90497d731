"""Settings for scoring and model selection."""

from typing import Annotated, Literal

from pydantic import (
    Field,
)

from novelcap.config.schema.base import Settings


class Select(Settings):
    metrics: Annotated[list[Literal["f1_average", "cider", "accuracy", "novel"]], Field(min_length=1)] | None = None


class Evaluate(Settings):
    test: Literal["selected", "all", "none"] = "selected"
    resamples: Annotated[int, Field(ge=100)] = 1000
