"""The interface that every metric implements, built in or a user's own."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from novelcap.evaluation.benchmark import Benchmark
from novelcap.registry import Part, Track

Need = Literal["references", "objects", "classes", "images"]


class Metric(Part):
    """Statistics for each image, and how they add up. Intervals, paired tests, subsets and selection follow from that.

        class Questions(novelcap.Metric):
            name = "questions"
            higher_is_better = False

            def statistics(self, captions):
                return [100 * caption.endswith("?") for caption in captions]

    An instance belongs to one benchmark and may score many sets of captions. It is also made just to be asked for its
    names, so slow preparation belongs in a `functools.cached_property`.
    """

    # It counts for a row that the metric selects. A user's subclass is `open` unless it declares another.
    track: ClassVar[Track] = "paper"
    title: ClassVar[str] = ""  # in tables; by default the name
    parts: ClassVar[Mapping[str, str]] = {}  # if it gives several values: the name and title of each
    higher_is_better: ClassVar[bool | None] = True  # None if neither way is
    needs: ClassVar[tuple[Need, ...]] = ()
    # Set it if the statistics are an array whose rows do not depend on the other images: subsets then reuse them.
    independent: ClassVar[bool] = False
    # Set it to get NAME_novel too: the mean over novel objects of the metric on the images that show each.
    on_novel: ClassVar[bool] = False
    seconds_a_caption: ClassVar[float] = 0.0002  # what `check --estimate` allows for it

    def __init__(self, benchmark: Benchmark, settings: Any, data_root: Path) -> None:
        """`settings` is an instance of its `settings_class`."""
        self.benchmark, self.settings, self.data_root = benchmark, settings, data_root

    def statistics(self, captions: Sequence[str]) -> Any:
        """From one caption for each of the benchmark's images. Usually a number for each, or a row of counts."""
        raise NotImplementedError

    def aggregate(self, statistics: Any, weights: np.ndarray) -> float | Mapping[str, float]:
        """The value, or one for each of `parts`, when each image counts as often as its weight. By default the mean."""
        return float(np.average(statistics, weights=weights))

    def aggregate_each(self, statistics: Any, weights: np.ndarray) -> dict[str, np.ndarray]:
        """`aggregate` for each row of `weights` (resamples, images), by name. Override it only for speed."""
        if self._is_a_mean(statistics):
            return {self.name: np.average(np.broadcast_to(statistics, weights.shape), axis=1, weights=weights)}
        rows = [self.aggregate(statistics, row) for row in weights]
        named = [row if isinstance(row, Mapping) else {self.name: row} for row in rows]
        return {name: np.array([row[name] for row in named], dtype=np.float64) for name in named[0]}

    def per_image(self, statistics: Any) -> Mapping[str, np.ndarray]:
        """Each image's own values by name, with NaN for none. By default, `aggregate` when that image alone counts.

        Statistics that are no array give none by default. Return {} if a value means nothing for one image.
        """
        if not isinstance(statistics, np.ndarray):
            return {}
        if self._is_a_mean(statistics):
            return {self.name: statistics}
        values = {name: np.full(len(statistics), np.nan) for name in self.titles()}
        for image in range(len(statistics)):
            weights = np.zeros((1, len(statistics)))
            weights[0, image] = 1
            # A metric of a corpus, such as a spread, may have no value on one image.
            with suppress(ArithmeticError, LookupError, ValueError), np.errstate(all="ignore"):
                alone = self.aggregate_each(statistics, weights)
                for name, column in values.items():
                    column[image] = alone[name][0]
        return values

    def adjust(self, resampled: np.ndarray, value: float) -> np.ndarray:
        """Corrects the bootstrap's values, for a metric that resampling biases."""
        return resampled

    def names(self) -> list[str]:
        """The names of the values that it gives on this benchmark."""
        return list(self.titles())

    def inputs(self) -> Any:
        """What else its values depend on, as JSON for the cache's key. Raises UserError if any of that is missing."""
        return None

    def notes(self) -> list[str]:
        """Why its values on this benchmark could mislead, whatever the captions."""
        return []

    @classmethod
    def titles(cls) -> dict[str, str]:
        return dict(cls.parts) or {cls.name: cls.title or cls.name}

    def _is_a_mean(self, statistics: Any) -> bool:
        own = type(self).aggregate, type(self).aggregate_each
        return own == (Metric.aggregate, Metric.aggregate_each) and np.ndim(statistics) == 1


class OfCounts(Metric):
    """A metric that scores a corpus as one image whose counts are the sum of its images'. It defines `per_image`."""

    def aggregate_each(self, statistics: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        return dict(self.per_image(weights @ statistics))
