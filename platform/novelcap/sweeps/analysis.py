"""What a sweep's finished trials show: the Pareto front, and how much each setting matters."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_LEAST_TRIALS = 14
_LEAST_PREDICTED = 0.5  # of the scores' variance, with each trial predicted from the others


def pareto_front(scores: Mapping[int, Sequence[float]]) -> list[int]:
    """The trials that no other equals or beats in every objective, unless it ties in all. Higher is better.

    >>> pareto_front({0: [1, 9], 1: [5, 5], 2: [4, 5]})
    [0, 1]
    """

    def beats(one: Sequence[float], other: Sequence[float]) -> bool:
        return one != other and all(mine >= theirs for mine, theirs in zip(one, other, strict=True))

    return sorted(trial for trial, own in scores.items() if not any(beats(rival, own) for rival in scores.values()))


def importances(points: Sequence[Mapping[str, Any]], scores: Sequence[float]) -> dict[str, float]:
    """Each setting's share of the variance that the settings explain, from the largest down.

    `points` are the trials' settings and `scores` their values of one objective. The scores are fitted by a sum with
    one term for each setting, and a setting's share is what the fit loses without it. On a full grid these are the main
    effects of an analysis of variance. The result is empty if there are few trials, or if the fit cannot predict a
    trial that it has not seen, since shares of noise would look like a finding.
    """
    settings = dict.fromkeys(setting for point in points for setting in point)
    terms = {setting: _term(setting, points) for setting in settings}
    terms = {setting: columns for setting, columns in terms.items() if columns.size}
    if len(points) < _LEAST_TRIALS or len(terms) < 2 or len(set(scores)) < 2:
        return {}
    targets = np.array(scores) - np.mean(scores)

    def fit(used: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and each trial's leverage."""
        design = np.column_stack([np.ones(len(points)), *used])
        inverse = np.linalg.pinv(design, rcond=1e-9)
        return targets - design @ (inverse @ targets), np.einsum("ij,ji->i", design, inverse)

    residuals, leverage = fit(list(terms.values()))
    # A trial that alone has some value is always fitted exactly, so the others predict nothing of it.
    predictable = leverage < 1 - 1e-9
    errors_when_left_out = np.divide(residuals, 1 - leverage, out=targets.copy(), where=predictable)
    if np.sum(errors_when_left_out**2) > (1 - _LEAST_PREDICTED) * np.sum(targets**2):
        return {}
    losses = {}
    for setting in terms:
        without, _ = fit([columns for other, columns in terms.items() if other != setting])
        losses[setting] = max(0.0, float(np.sum(without**2) - np.sum(residuals**2)))
    total = sum(losses.values())
    # Settings that always changed together cannot be told apart.
    if total < 0.1 * np.sum(targets**2):
        return {}
    return {setting: losses[setting] / total for setting in sorted(losses, key=lambda setting: -losses[setting])}


def _term(setting: str, points: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Columns for the fit: a cubic in a number's rank, which suits any scale, or an indicator for each choice."""
    has_it = np.array([setting in point for point in points])
    values = [point[setting] for point in points if setting in point]
    if all(type(value) in (int, float) for value in values):
        levels, ranks = np.unique(values, return_inverse=True)
        columns = np.vander(ranks / len(levels), min(len(levels), 4), increasing=True)[:, 1:]
    else:
        levels, choices = np.unique([json.dumps(value) for value in values], return_inverse=True)
        columns = np.eye(len(levels))[choices][:, 1:]
    # Where a conditional setting does not apply, it has its average effect.
    term = np.zeros((len(points), columns.shape[1]))
    term[has_it] = columns - columns.mean(axis=0)
    return term
