"""What one run came to, as plain values. Tracking and reports take these, and know nothing of stages or plans."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from novelcap.evaluation.predictions import Predictions

_OF_A_FOLD = ("name", "run_id", "trial", "epoch", "selection", "metrics")


@dataclass(frozen=True)
class SplitResult:
    """A run's scores on one split. The two large parts are read when they are asked for."""

    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    objects: list[dict[str, Any]]  # each novel object's counts
    selection: float | None  # on validation only
    images: str  # equal for runs that were scored on the same images and references, and so on the same resamples
    departures: list[str]  # why the scores are not comparable with published ones
    warnings: list[str]
    predictions: Callable[[], Predictions]
    resampled: Callable[[], dict[str, list[float]]]


@dataclass(frozen=True)
class RunResult:
    """One captioner with one seed: a table row's, or a trial's. While it runs, it has no splits."""

    key: str  # the same whenever the job is run again
    row: str
    name: str
    title: str  # the name, with the seed if there are several
    model: str  # its kind
    track: str
    params: dict[str, Any]
    seed: int
    trial: int | None
    status: str  # running, finished, failed or pruned
    error: str | None = None
    in_table: bool = False
    selected: bool = False
    best: bool = False
    run_id: str | None = None
    fold: int | None = None
    departures: list[str] = field(default_factory=list)  # those that are known before any split is scored
    splits: dict[str, SplitResult] = field(default_factory=dict)
    stages: list[dict[str, Any]] = field(default_factory=list)  # each one's engine and machines, and its seconds
    # The rest is for trained models only.
    epoch: int | None = None
    history: Callable[[], Sequence[dict[str, float]]] = list  # the epochs so far
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    card: dict[str, Any] | None = None
    folds: Sequence["RunResult"] = ()  # under cross-validation, the parts that it pools

    @property
    def comparable(self) -> bool:
        return not self.departures and not any(split.departures for split in self.splits.values())

    def rows(self) -> list[dict[str, Any]]:
        """Its rows of results.json, one for each split. `captions` is for the report folder to fill in."""
        return [self._row(name, split) for name, split in self.splits.items()] or [self._row("val", None)]

    def _row(self, name: str, split: SplitResult | None) -> dict[str, Any]:
        departures = split.departures if split else self.departures
        row = {
            "name": self.name,
            "model": self.model,
            "params": self.params,
            "seed": self.seed,
            "split": name,
            "status": self.status,
            "selected": self.selected,
            "comparable": not departures,
            "run_id": self.run_id,
            "captions": None,
            "metrics": split.metrics if split else {},
            "intervals": split.intervals if split else {},
            "row": self.row,
            "track": self.track,
            "trial": self.trial,
            "in_table": self.in_table,
            "best": self.best,
            "selection": split.selection if split else None,
            "epoch": self.epoch,
            "images": split.images if split else None,
            "departures": departures,
            "warnings": split.warnings if split else [],
            "error": self.error,
            "objects": split.objects if split else [],
        }
        if self.folds:
            parts = [fold._row(name, fold.splits.get(name)) for fold in self.folds]
            row["folds"] = [{key: part[key] for key in _OF_A_FOLD} for part in parts]
        return row
