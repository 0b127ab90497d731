"""Search-space files: dotted paths with the values that a sweep may give them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from novelcap.config import dotted
from novelcap.config.schema import Job, Settings
from novelcap.config.validation import validate
from novelcap.config.yaml_reader import read_yaml
from novelcap.errors import UserError, nearest

MAX_GRID = 10_000


class Parameter(Settings):
    grid: list[Any] | None = None
    choices: list[Any] | None = None
    linear: tuple[float, float] | None = None
    log: tuple[PositiveFloat, PositiveFloat] | None = None
    integer: tuple[int, int] | None = None
    step: PositiveFloat | None = None
    when: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if sum(kind is not None for kind in (self.grid, self.choices, self.linear, self.log, self.integer)) != 1:
            raise ValueError("give exactly one of grid, choices, linear, log and integer")
        if self.bounds is None:
            listed = self.grid or self.choices or []
            if not listed or any(value in listed[:index] for index, value in enumerate(listed)):
                raise ValueError("list at least one value, and each value once")
        elif self.bounds[0] >= self.bounds[1]:
            raise ValueError(f"the range {list(self.bounds)} is empty; write it as [low, high]")
        if self.step and not (self.linear or (self.integer and self.step.is_integer())):
            raise ValueError("step goes with linear, or as a whole number with integer")
        if self.step and self.bounds and not 1 <= (self.bounds[1] - self.bounds[0]) / self.step + 1e-9 <= MAX_GRID:
            raise ValueError(f"step must cut the range into 1 to {MAX_GRID:,} parts")
        return self

    @property
    def bounds(self) -> tuple[float, float] | None:
        return self.linear or self.log or self.integer

    @property
    def values(self) -> list[Any] | None:
        """Every value, or None for a continuous range."""
        if self.integer:
            return list(range(self.integer[0], self.integer[1] + 1, int(self.step or 1))[: MAX_GRID + 1])
        if self.linear and self.step:
            # Decimals keep 0.3 from becoming 0.30000000000000004, which would miss the cache.
            low, high, step = (Decimal(str(number)) for number in (*self.linear, self.step))
            return [float(low + index * step) for index in range(int((high - low) / step) + 1)]
        return self.grid or self.choices

    def extremes(self) -> list[Any]:
        """All listed values. For a range, its ends and values within it, which show whether a fraction is valid."""
        if not self.bounds:
            return list(self.values or [])
        within = [sum(self.bounds) / 2 * (1 + 1e-9)] if self.values is None else self.values[:2]
        return [*self.bounds, *within]

    def applies(self, settings: Mapping[str, Any]) -> bool:
        return all(
            settings[key] == wanted or (isinstance(wanted, list) and settings[key] in wanted)
            for key, wanted in self.when.items()
        )


class _SpaceFile(Settings):
    format: Literal[1] = 1
    parameters: dict[str, Parameter]


@dataclass(frozen=True)
class Space:
    path: Path
    parameters: dict[str, Parameter]
    locations: dict[str, str]
    base: dict[str, Any]  # the job's own settings, which conditions fall back on

    def planned(self, limit: int | None) -> int | None:
        """How many trials a sweep of at most `limit` has, if that is known."""
        return min(filter(None, [limit, len(self.grid() or [])]), default=None)

    def extremes(self) -> dict[str, list[Any]]:
        """For each setting, values that are all valid only if the whole range is."""
        return {key: parameter.extremes() for key, parameter in self.parameters.items()}

    def grid(self) -> list[dict[str, Any]] | None:
        """Every point once, or None if the space is continuous or too large to list."""
        listed = [parameter.values for parameter in self.parameters.values()]
        if None in listed or math.prod(len(values or []) for values in listed) > MAX_GRID:
            return None
        points: list[dict[str, Any]] = [{}]
        for key, parameter in self.parameters.items():
            extended = []
            for point in points:
                if parameter.applies(self.base | point):
                    extended += [point | {key: value} for value in parameter.values or []]
                else:
                    extended.append(point)
            points = extended
        return points


def load_space(path: Path, job: Job) -> Space:
    document = read_yaml(path)
    # Settings stand at the top of the file, beside `format`.
    tree = {"format": document.value.pop("format", 1), "parameters": document.value}
    locations = {f"parameters.{key}": location for key, location in document.locations.items()}

    def unknown(key: str) -> str:
        word = key.rsplit(".", 1)[-1]
        return f"a range has no key '{word}'. {nearest(word, Parameter.model_fields)}"

    try:
        parameters = validate(_SpaceFile, tree, locations, str(path), unknown).parameters
    except UserError as error:
        raise UserError(str(error).replace(": parameters.", ": ")) from None
    if not parameters:
        raise UserError(f"{path} names no setting.")
    base = dotted.flatten(job.model_dump())
    for index, (key, parameter) in enumerate(parameters.items()):
        for condition in parameter.when:
            if condition not in base:
                raise UserError(f"{document.locations[key]}: in `when`, {dotted.unknown_setting(condition)}")
            if condition in list(parameters)[index:]:
                raise UserError(f"{document.locations[key]}: {key} depends on {condition}, so put {condition} first.")
    for key, parameter in parameters.items():
        # A condition that no trial can meet is a typing mistake more often than a wish.
        for condition, wanted in parameter.when.items():
            for value in wanted if isinstance(wanted, list) and not isinstance(base[condition], list) else [wanted]:
                validate(Job, dotted.apply(job.model_dump(), {condition: value}), {}, document.locations[key])
    return Space(path, parameters, document.locations, base)
