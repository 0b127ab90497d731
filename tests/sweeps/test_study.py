"""The draws, early stops and importances of a sweep, on made-up scores."""

import itertools
import math
import random

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

from novelcap.config.schema import Sweep
from novelcap.config.schema.sweep import Asha
from novelcap.config.space import Parameter, Space
from novelcap.sweeps.analysis import importances
from novelcap.sweeps.asha import curve_of, stopped_trials
from novelcap.sweeps.study import Study

RATES = Space("rates.yaml", {"train.rate": Parameter(log=(1e-3, 1e4))}, {}, {})


@pytest.fixture(scope="module")
def open_study(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('studies')}/optuna.db"

    def opened(name, objectives=None, **settings):
        return Study(name, url, Sweep(space="", sampler="tpe", **settings), RATES, objectives or {"cider": 1})

    return opened


def complete(study, room=1, pick=min):
    """A rate above 0.1 diverges, and 0.01 is best. `pick` says which running trial ends next. Returns the rates."""
    running = {}
    while True:
        while len(running) < room and (trial := study.ask()):
            running[trial.number] = trial.params["train.rate"]
        if not running:
            return [trial.params["train.rate"] for trial in study.trials]
        rate = running.pop(number := pick(running))
        if rate > 0.1:
            study.tell(number, TrialState.FAIL, error="diverged", permanent=True)
        else:
            distance = abs(math.log10(rate) + 2)
            signs = [1 if direction.name == "MAXIMIZE" else -1 for direction in study._study.directions]
            study.tell(number, TrialState.COMPLETE, [-sign * distance for sign in signs])


@pytest.mark.parametrize("objectives", [{"cider": 1}, {"empty": -1}, {"cider": 1, "empty": -1}], ids=str)
def test_tpe_leaves_a_range_that_diverges(open_study, objectives):
    informed = []
    for seed in range(4):
        informed += complete(open_study(f"diverging {objectives} {seed}", objectives, trials=16, seed=seed))[5:]
    # Drawn at random, five in seven would diverge.
    assert sum(rate > 0.1 for rate in informed) < len(informed) / 3


def test_tpe_draws_from_results_at_any_concurrency(open_study):
    study = open_study("wide", trials=12, concurrency=8)
    assert [bool(study.ask()) for _ in range(6)] == [True] * 5 + [False]
    for trial in study.trials:
        study.tell(trial.number, TrialState.COMPLETE, [-trial.params["train.rate"]])
    complete(study, room=8)
    assert [trial.user_attrs["sampler"] for trial in study.trials] == ["random"] * 5 + ["tpe"] * 7


def test_tpe_draws_the_same_on_any_machine_and_after_any_pause(open_study):
    alone = complete(open_study("alone", trials=14))
    assert complete(open_study("last first", trials=14), room=8, pick=max) == alone
    assert complete(open_study("paused", trials=7), room=2, pick=max) == alone[:7]
    assert complete(open_study("paused", trials=14, concurrency=1)) == alone
    assert complete(open_study("paused", trials=3)) == alone[:3]
    assert len(open_study("paused", trials=99).trials) == 14


def test_a_trial_that_is_tried_again_keeps_its_place(open_study):
    study = open_study("again", trials=2)
    first, second = study.ask(), study.ask()
    study.tell(first.number, TrialState.FAIL, error="its process died")
    study.tell(second.number, TrialState.COMPLETE, [1.0])
    (retried,) = open_study("again", trials=1).unfinished()
    assert (retried.params, retried.user_attrs["sampler"]) == (first.params, "random")


@pytest.mark.parametrize("settings", [Asha(), Asha(min_epochs=2, reduction=2)], ids=str)
def test_asha_in_any_order_stops_what_optuna_stops_in_turn(settings):
    rng = random.Random(0)
    curves = [list(itertools.accumulate(rng.choices(range(9), k=rng.choice([1, 9, 9, 9])))) for _ in range(20)]
    pruner = optuna.pruners.SuccessiveHalvingPruner(settings.min_epochs, settings.reduction)
    study, expected = optuna.create_study(direction="maximize", pruner=pruner), {}
    for curve in curves:
        trial = study.ask()
        for epoch, score in enumerate(curve, 1):
            trial.report(score, epoch)
            if trial.should_prune():
                expected[trial.number] = epoch
                break
    assert len(set(expected.values())) > 1

    for _ in range(10):
        so_far, ended = {number: [] for number in range(20)}, set()
        while running := sorted(so_far.keys() - ended):
            number = rng.choice(running)
            so_far[number] = curves[number][: len(so_far[number]) + 1]
            stopped = stopped_trials(so_far, ended, settings)
            assert stopped.items() <= expected.items()
            if number in stopped or so_far[number] == curves[number]:
                ended.add(number)
        assert stopped_trials(so_far, ended, settings) == expected


def test_a_curve_follows_the_epoch_that_would_be_kept():
    history = [{"loss": 1}, *({"selection": score, "repeats": repeats} for score, repeats in [(5, 3), (4, 0), (6, 8)])]
    assert curve_of(history, "repeats", -1) == [None, -3, -3, -8]
    assert stopped_trials({0: [9], 1: [None]}, [], Asha()) == {}


def grid(size):
    return [{"a": a, "b": b} for a in range(size) for b in range(size)]


def test_importances_on_a_grid_are_the_shares_of_variance():
    points = [point | {"c": choice} for point in grid(3) for choice in (["x"], ["x", "y"])]
    shares = importances(points, [10 * point["a"] + 9 * point["b"] for point in points])
    assert shares == pytest.approx({"a": 100 / 181, "b": 81 / 181, "c": 0})
    assert list(shares) == ["a", "b", "c"]


def test_a_conditional_setting_takes_nothing_of_its_conditions_share():
    points = [{"kind": "noc", "b": b} for b in range(7)] + [{"kind": "lstm_c", "b": b, "a": b % 2} for b in range(8)]
    assert importances(points, [point["kind"] == "noc" for point in points])["kind"] == pytest.approx(1)


def test_few_trials_or_noise_have_no_importances():
    assert importances(grid(2), [10 * point["a"] + 9 * point["b"] for point in grid(2)]) == {}
    rng = np.random.default_rng(0)
    assert sum(bool(importances(grid(4), rng.normal(size=16).tolist())) for _ in range(200)) <= 4
    assert importances([{"a": step, "b": step} for step in range(20)], list(range(20))) == {}
