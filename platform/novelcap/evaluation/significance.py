"""Intervals and paired tests for the rows of a table, over images and, where a row has several, over seeds.

Two things make a score uncertain. Other images would give another score: the bootstrap measures that, and since all
runs see the same resamples, two rows can be compared in pairs. Another seed would give another model: the spread of
the seeds' scores measures that, by Student's t. The two errors are added. With one seed only the bootstrap remains,
and it describes that one checkpoint.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from novelcap.evaluation.intervals import interval


@dataclass(frozen=True)
class Estimate:
    """One metric of one row."""

    seeds: Sequence[float]  # its value with each seed
    resampled: Sequence[Sequence[float]]  # for each seed, its value on each resample of the images

    @property
    def value(self) -> float:
        return float(np.mean(self.seeds))

    def interval(self) -> list[float]:
        """The central 95% for the mean over seeds."""
        resampled = self.mean_resampled()
        low, high = _Uncertainty.of(resampled, [self]).interval()
        # Two seeds can give an interval that reaches below any possible value.
        return [max(low, 0.0) if resampled.min() >= 0 else low, high]

    def mean_resampled(self) -> np.ndarray:
        return np.asarray(np.mean(self.resampled, axis=0))


@dataclass(frozen=True)
class Difference:
    """One row minus another. No p-value is below `floor`, the least that the number of resamples can show."""

    difference: float
    interval: list[float]  # the central 95%, not corrected
    p: float  # two-sided, for this pair alone
    p_corrected: float  # by Holm's method, over all pairs of the table
    floor: float

    def reversed(self) -> "Difference":
        return replace(self, difference=-self.difference, interval=[-self.interval[1], -self.interval[0]])


def paired_tests(rows: Mapping[int, Estimate]) -> dict[tuple[int, int], Difference]:
    """Every row minus every other, in both orders, for one metric. All must be scored on the same images."""
    pairs = list(combinations(rows, 2))
    uncertainties = [
        _Uncertainty.of(rows[first].mean_resampled() - rows[second].mean_resampled(), [rows[first], rows[second]])
        for first, second in pairs
    ]
    raw = [uncertainty.p_value() for uncertainty in uncertainties]
    tests = {}
    for (first, second), uncertainty, p, corrected in zip(pairs, uncertainties, raw, _holm(raw), strict=True):
        difference, floor = rows[first].value - rows[second].value, uncertainty.floor
        test = Difference(difference, uncertainty.interval(), max(p, floor), max(corrected, floor), floor)
        tests[first, second], tests[second, first] = test, test.reversed()
    return tests


def p_text(p: float, floor: float) -> str:
    """Such as `0.031`, or `< 0.002` for the least that 1,000 resamples can show."""
    if p > floor:
        return f"{p:.3f}" if p >= 0.001 else f"{p:.1g}"
    step = 10.0 ** math.floor(math.log10(floor))
    return f"< {math.ceil(floor / step) * step:.1g}"


@dataclass(frozen=True)
class _Uncertainty:
    """The distribution of a score or a difference: a bootstrap value, plus `seed_error` times Student's t."""

    resampled: np.ndarray
    seed_error: float
    freedom: float

    @classmethod
    def of(cls, resampled: np.ndarray, rows: Sequence[Estimate]) -> "_Uncertainty":
        """The degrees of freedom are Welch's."""
        seeds = [row.seeds for row in rows if len(set(row.seeds)) > 1]
        if not seeds:
            return cls(resampled, 0.0, 0.0)
        variances = np.array([np.var(values, ddof=1) / len(values) for values in seeds])
        freedom = variances.sum() ** 2 / (variances**2 / [len(values) - 1 for values in seeds]).sum()
        return cls(resampled, math.sqrt(variances.sum()), float(freedom))

    @property
    def floor(self) -> float:
        return 2 / (len(self.resampled) + 1)

    def interval(self) -> list[float]:
        if not self.seed_error:
            return interval(self.resampled)
        from scipy.optimize import brentq

        # 13 standard errors hold 95% even with one degree of freedom.
        ends = self.resampled.min() - 13 * self.seed_error - 1, self.resampled.max() + 13 * self.seed_error + 1
        return [
            round(brentq(lambda bound, share=share: self._share_below(bound) - share, *ends, xtol=1e-4), 3)
            for share in (0.025, 0.975)
        ]

    def p_value(self) -> float:
        """Two-sided, of the true value being 0."""
        if self.seed_error:
            below = self._share_below(0.0)
            return 2 * min(below, 1 - below)
        if tail := min((self.resampled <= 0).sum(), (self.resampled >= 0).sum()):
            return min(1.0, float((tail + 1) * self.floor))
        # No resample reaches 0. The floor times the pairs of eight rows is over 0.05, so that no difference could
        # pass the correction, however large. Beyond the resamples, the tail is therefore taken as normal.
        spread = self.resampled.std()
        return min(self.floor, math.erfc(abs(self.resampled.mean()) / spread / math.sqrt(2))) if spread else 0.0

    def _share_below(self, bound: float) -> float:
        from scipy.special import stdtr

        return float(stdtr(self.freedom, (bound - self.resampled) / self.seed_error).mean())


def _holm(p_values: Sequence[float]) -> list[float]:
    corrected, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(1.0, highest)
    return corrected
