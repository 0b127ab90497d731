"""Optuna's TPE, made to learn from failures.

TPE ignores a failed trial, so a range that diverges looks unexplored and draws it again and again. Here a failed trial
counts among the poor ones. In a small study TPE still favours whatever lies between the poor trials, so a proposal is
also passed over if the known trial nearest to it has failed.
"""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

_ATTEMPTS = 10
_CANDIDATES = 24  # Optuna's default


def proposals(
    known: Sequence[FrozenTrial],
    pending: Sequence[FrozenTrial],
    directions: Sequence[StudyDirection],
    distributions: dict[str, BaseDistribution],
    rng: random.Random,
) -> Iterator[dict[str, Any]]:
    """Some values for all of the `distributions`, for the caller to take the first that is new.

    TPE reads the results of the `known` trials, and only the points of the `pending` ones.
    """
    scored = [trial for trial in known if trial.state != TrialState.FAIL]
    failed = [trial for trial in known if trial.state == TrialState.FAIL]
    # Optuna counts a running trial among the poor ones, and never among the good, even while no trial has a score.
    trials = [_as_running(trial) if trial.state == TrialState.FAIL else trial for trial in known]
    trials += map(_as_running, pending)
    # The best of many candidates is much the same point each time. A single one is a free draw near the good trials.
    for candidates in [_CANDIDATES] * _ATTEMPTS + [1] * (3 * _ATTEMPTS if failed else 0):
        sampler = optuna.samplers.TPESampler(
            seed=rng.randrange(2**31), n_startup_trials=0, n_ei_candidates=candidates, constant_liar=True
        )
        study = optuna.create_study(directions=directions, sampler=sampler)
        study.add_trials(trials)
        params = study.ask(distributions).params
        if not scored or not failed or _distance(params, scored) <= _distance(params, failed):
            yield params


def _as_running(trial: FrozenTrial) -> FrozenTrial:
    return optuna.trial.create_trial(state=TrialState.RUNNING, params=trial.params, distributions=trial.distributions)


def _distance(params: Mapping[str, Any], trials: Sequence[FrozenTrial]) -> float:
    """To the nearest of the trials, where each setting's whole range is 1."""
    return min(
        math.hypot(*(_gap(params[key], value, trial.distributions[key]) for key, value in trial.params.items()))
        for trial in trials
    )


def _gap(one: Any, other: Any, distribution: BaseDistribution) -> float:
    if one == other:
        return 0.0
    if not isinstance(distribution, FloatDistribution | IntDistribution):
        return 1.0
    if distribution.log:
        return math.log(one / other) / math.log(distribution.high / distribution.low)
    return float((one - other) / (distribution.high - distribution.low))
