"""One metric on one benchmark: on all images, on each novel object's images, and on each named subset."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from novelcap.errors import UserError
from novelcap.evaluation.metric import Metric

# From how often each image counts in each resample, (resamples, images), to the values (resamples,) by name.
Values = Callable[[np.ndarray], dict[str, np.ndarray]]


class Measurement:
    """A part of the images is scored as a corpus of its own, as a run on a file of only those images would."""

    def __init__(self, metric: Metric) -> None:
        self.metric, self.benchmark = metric, metric.benchmark

    def names(self) -> list[str]:
        names = list(self.metric.names())
        if self._by_object:
            names.append(f"{self.metric.name}_novel")
        return names + [f"{subset}/{name}" for subset in self._by_subset for name in self.metric.titles()]

    def measure(self, captions: Sequence[str]) -> tuple[Any, Values]:
        """The metric's statistics, and the function that gives all of its values from them."""
        statistics = _statistics(self.metric, captions)
        by_object = [self._on_part(*part, captions, statistics) for part in self._by_object]
        by_subset = {name: self._on_part(*part, captions, statistics) for name, part in self._by_subset.items()}

        def values(weights: np.ndarray) -> dict[str, np.ndarray]:
            by_name = self.metric.aggregate_each(statistics, weights)
            if by_object:
                of_objects = [part(weights)[self.metric.name] for part in by_object]
                by_name[f"{self.metric.name}_novel"] = np.mean(of_objects, axis=0)
            for subset, part in by_subset.items():
                own = part(weights)
                by_name |= {f"{subset}/{name}": own[name] for name in self.metric.titles()}
            return by_name

        return statistics, values

    def _on_part(self, indices: np.ndarray, metric: Metric, captions: Sequence[str], of_all: Any) -> Values:
        statistics = of_all[indices] if metric.independent else _statistics(metric, [captions[at] for at in indices])

        def values(weights: np.ndarray) -> dict[str, np.ndarray]:
            # A resample can lose every image of a small part, which then keeps its value.
            own = weights[:, indices]
            return metric.aggregate_each(statistics, np.where(own.any(axis=1, keepdims=True), own, 1.0))

        return values

    @cached_property
    def _by_object(self) -> list[tuple[np.ndarray, Metric]]:
        if not self.metric.on_novel:
            return []
        return [(np.array(indices), self._for_part(indices)) for indices in self.benchmark.showing.values() if indices]

    @cached_property
    def _by_subset(self) -> dict[str, tuple[np.ndarray, Metric]]:
        metrics = {name: self._for_part(indices) for name, indices in self.benchmark.subsets.items()}
        return {
            name: (np.array(self.benchmark.subsets[name]), metric)
            for name, metric in metrics.items()
            if metric.benchmark.offers.issuperset(metric.needs)
        }

    def _for_part(self, indices: list[int]) -> Metric:
        if self.metric.independent:
            return self.metric
        part = self.benchmark.take(indices)
        if "objects" in self.metric.needs:
            part = part.with_shown_objects()
        return type(self.metric)(part, self.metric.settings, self.metric.data_root)


def _statistics(metric: Metric, captions: Sequence[str]) -> Any:
    statistics = metric.statistics(captions)
    if not isinstance(statistics, list | np.ndarray):
        return statistics
    if len(statistics) != len(captions):
        raise UserError(
            f"The metric {metric.name} gave statistics for {len(statistics):,} of {len(captions):,} captions. "
            "It must give them for every caption, in order."
        )
    return np.asarray(statistics, dtype=np.float64)
