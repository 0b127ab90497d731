"""Settings for a hyperparameter sweep."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from novelcap.config.schema.base import Settings


class Asha(Settings):
    min_epochs: PositiveInt = 1
    """No trial is stopped before this many epochs."""
    reduction: Annotated[int, Field(ge=2)] = 3
    """One trial in this many goes on at each comparison."""


class Sweep(Settings):
    space: str
    """The search space's file: beside the job file, in the current folder, or among the shipped ones."""
    sampler: Literal["auto", "grid", "random", "tpe"] = "auto"
    """`grid`, `random` or `tpe`. `auto` is the grid if `trials` allows all of it, and otherwise TPE."""
    objectives: list[str] = []
    """Validation metrics that the sweep optimises, by default the selection score. Several give a Pareto front.
    Their sum picks the winner, unless `select.metrics` is given."""
    trials: PositiveInt | None = None
    """The study's total. Raise it to extend the study, or lower it to report the first trials alone."""
    minutes: PositiveFloat | None = None
    """No trial is drawn this long after the first one started, counted anew in each run."""
    concurrency: PositiveInt | None = None
    """Trials at once, by default as many as fit, and under TPE at most 4.
    A TPE study never goes above the value that it began with."""
    random_trials: PositiveInt = 5
    """Random trials before TPE's first."""
    asha: Asha | None = None
    """Stops poor trials early, by their first seed's score so far in what picks the winner. It needs one objective
    and one worker a trial."""
    storage: str | None = None
    """A database URL for the study, with its driver installed, in place of the workspace's `optuna.db`."""
    seed: int = 0
    """The sampler's seed."""
