"""What one run came to. The scorer's `Scores` go into a `RunResult`, which MLflow and the report take as it is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from novelcap.evaluation.predictions import Predictions

ImageScores = dict[str, dict[str, float]]  # by image id, then by metric


@dataclass(frozen=True)
class Scores:
    """All that is measured of one set of captions. What grows with the images is read when it is asked for."""

    metrics: dict[str, float]
    intervals: dict[str, list[float]] = field(default_factory=dict)
    resampled: dict[str, list[float]] = field(default_factory=dict)  # each metric on each bootstrap resample
    objects: list[dict[str, Any]] = field(default_factory=list)  # each novel object's counts
    warnings: list[str] = field(default_factory=list)
    per_image: Callable[[], ImageScores] = dict
    # The scorer leaves the rest to its caller.
    predictions: Callable[[], Predictions] = lambda: Predictions({})
    selection: float | None = None  # on validation only
    images: str | None = None  # equal for scores on the same images and references, and so on the same resamples
    departures: list[str] = field(default_factory=list)  # why they are not comparable with published scores
    captions: str | None = None  # the predictions' file in the report's folder


@dataclass(frozen=True)
class Cost:
    """What one model costs to make and to use. What is not known is None."""

    trained_parameters: int | None = None
    total_parameters: int | None = None  # of every network between a photo and its caption
    training_seconds: float | None = None  # with its detectors and language model, even if other rows share them
    vision_ms: float | None = None  # an image, in the backbone and the detectors
    captioning_ms: float | None = None  # an image, from there on
    training_hardware: str | None = None
    captioning_hardware: str | None = None
    seconds: float = 0.0  # of the run's own training and captioning, without anything shared: its duration in MLflow

    @classmethod
    def mean(cls, costs: Sequence["Cost"]) -> "Cost":
        """Of the models of several seeds or folds. A number is known only if it is known of all."""
        means: dict[str, Any] = {}
        for name in costs[0].numbers() if costs else ():
            values = [getattr(cost, name) for cost in costs]
            if None not in values:
                means[name] = round(fmean(values)) if name.endswith("parameters") else fmean(values)
        return cls(
            **means,
            training_hardware=joined_hardware(cost.training_hardware for cost in costs),
            captioning_hardware=joined_hardware(cost.captioning_hardware for cost in costs),
            seconds=sum(cost.seconds for cost in costs),
        )

    def numbers(self) -> dict[str, float]:
        """The counts and times that are known, by name."""
        names = ("trained_parameters", "total_parameters", "training_seconds", "vision_ms", "captioning_ms")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def joined_hardware(descriptions: Iterable[str | None]) -> str | None:
    """Each kind of machine once. A description may itself list several."""
    kinds = [kind for text in descriptions if text for kind in text.split("; ")]
    return "; ".join(dict.fromkeys(kinds)) or None


@dataclass(frozen=True)
class RunResult:
    """One captioner with one seed: a table row's, or a trial's. While it runs, it has no splits."""

    row: str
    name: str
    model: str  # its kind
    track: str | None  # unknown for the first release's results
    params: dict[str, Any]
    seed: int = 0
    trial: int | None = None
    status: str = "finished"  # or running, failed or pruned
    error: str | None = None
    in_table: bool = False  # a fixed row, or its sweep's winner
    selected: bool = False  # validation chose it
    best: bool = False  # it is saved as the job's model
    run_id: str | None = None
    epoch: int | None = None  # the one that was kept, if it trained
    departures: list[str] = field(default_factory=list)  # those that are known before any split is scored
    splits: dict[str, Scores] = field(default_factory=dict)
    cost: Cost = Cost()
    folds: Sequence["RunResult"] = ()  # under cross-validation, the parts that it pools
    # The rest is for MLflow, and results.json does not store it.
    key: str = ""  # the same whenever the job is run again
    title: str = ""  # the name, with the seed if there are several
    fold: int | None = None
    swept: dict[str, Any] = field(default_factory=dict)  # what the sweep set in a trial, by dotted path
    stages: list[dict[str, Any]] = field(default_factory=list)  # each one's engine and machines, and its seconds
    history: Callable[[], Sequence[dict[str, float]]] = list  # the epochs so far
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    card: dict[str, Any] | None = None

    @property
    def is_reference(self) -> bool:
        """Whether it scores the references against each other, and so competes with no captioner."""
        return self.model == "human"

    @property
    def all_departures(self) -> list[str]:
        of_splits = [reason for scores in self.splits.values() for reason in scores.departures]
        return list(dict.fromkeys([*of_splits, *self.departures]))

    @property
    def comparable(self) -> bool:
        return not self.all_departures
