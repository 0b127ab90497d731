"""A sweep's Optuna study: which trial comes next, and what became of each. It is all that resuming needs."""

import json
import random
from collections.abc import Callable, Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from novelcap.config.schema import Sweep
from novelcap.config.space import Parameter, Space
from novelcap.errors import UserError, cause_of, database_mend, redact

FORMAT = 1
_ATTEMPTS = 10
_PERMANENT = "lasting"  # as format 1 names it


def _label(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value


def _distribution(parameter: Parameter) -> BaseDistribution:
    values = parameter.values
    if parameter.integer:
        low, high, step = *parameter.integer, int(parameter.step or 1)
        return IntDistribution(low, high - (high - low) % step, step=step)
    if parameter.bounds:
        return FloatDistribution(
            parameter.bounds[0], values[-1] if values else parameter.bounds[1], bool(parameter.log), parameter.step
        )
    return CategoricalDistribution([_label(value) for value in values or []])


class Study:
    """`objectives` maps each validation metric to 1 if it is maximised, and to -1 if it is minimised."""

    def __init__(
        self,
        name: str,
        url: str,
        settings: Sweep,
        space: Space,
        objectives: Mapping[str, int],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self.on_change = on_change
        self.name, self.settings, self.space, self.objectives = name, settings, space, dict(objectives)
        self._first_sign = next(iter(objectives.values()))
        self.grid = space.grid()
        self.sampler = settings.sampler
        if self.sampler == "auto":
            self.sampler = "grid" if self.grid and (settings.trials or len(self.grid)) >= len(self.grid) else "tpe"
        self._distributions = {key: _distribution(each) for key, each in space.parameters.items()}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            self._storage = optuna.storages.RDBStorage(
                url, {"connect_args": {"timeout": 60}} if url.startswith("sqlite") else None
            )
        except Exception as error:
            raise UserError(
                f"Cannot open the study's database {redact(url)}: {cause_of(error)}.{database_mend(error)}"
            ) from None
        asha = settings.asha
        pruner = (
            optuna.pruners.SuccessiveHalvingPruner(asha.min_epochs, asha.reduction)
            if asha
            else optuna.pruners.NopPruner()
        )
        directions = [StudyDirection.MAXIMIZE if sign > 0 else StudyDirection.MINIMIZE for sign in objectives.values()]
        self._study = optuna.create_study(
            storage=self._storage, study_name=name, directions=directions, pruner=pruner, load_if_exists=True
        )
        if not self._study.user_attrs:
            self._study.set_metric_names([f"val/{objective}" for objective in objectives])
            self._study.set_user_attr("format", FORMAT)

    @property
    def trials(self) -> list[FrozenTrial]:
        """The latest trial of each point. An earlier one is an attempt that failed for a passing reason."""
        return list({self._point(trial.user_attrs["settings"]): trial for trial in self._study.trials}.values())

    @property
    def planned(self) -> int | None:
        return self.space.planned(self.settings.trials)

    def unfinished(self) -> list[FrozenTrial]:
        """Trials that an earlier run left behind, and new attempts at those that failed for a passing reason."""
        for trial in self.trials:
            if trial.state == TrialState.FAIL and not trial.user_attrs.get(_PERMANENT):
                self._add(trial.user_attrs["settings"])
        return [trial for trial in self.trials if trial.state == TrialState.RUNNING]

    def ask(self) -> FrozenTrial | None:
        """A trial at a point that the study does not have yet."""
        trials = self.trials
        if self.planned and len(trials) >= self.planned:
            return None
        tried = {self._point(trial.user_attrs["settings"]) for trial in trials}
        untried = [point for point in self.grid or [] if self._point(point) not in tried]
        if self.sampler == "grid":
            return self._add(untried[0])
        # A seed for each trial, so that a reopened study does not repeat its first draws.
        rng = random.Random(f"{self.settings.seed}/{len(trials)}")
        for attempt in range(10 * _ATTEMPTS):
            point = self._sample(rng.randrange(2**31), informed=self.sampler == "tpe" and attempt < _ATTEMPTS)
            if self._point(point) not in tried:
                return self._add(point)
        return self._add(rng.choice(untried)) if untried else None

    def should_stop(self, number: int, epoch: int, best: float) -> bool:
        if not self.settings.asha:
            return False
        trial = self._live(number)
        # `best` is a selection score, where higher is better, and the pruner follows the study's direction.
        trial.report(best * self._first_sign, epoch)
        return trial.should_prune()

    def tell(
        self,
        number: int,
        state: TrialState,
        values: list[float] | None = None,
        error: str | None = None,
        permanent: bool = False,
    ) -> None:
        """A `permanent` failure is not tried again."""
        if error:
            self._live(number).set_user_attr("error", error)
            self._live(number).set_user_attr(_PERMANENT, permanent)
        self._study.tell(number, values, state)
        self.on_change()

    def importances(self) -> dict[str, float]:
        """For the first objective, over the settings that every finished trial has."""
        finished = self._study.get_trials(states=[TrialState.COMPLETE])
        if len(self.space.parameters) < 2 or len(finished) < 4 or len({trial.values[0] for trial in finished}) < 2:
            return {}
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        shared = [key for key in self.space.parameters if all(key in trial.params for trial in finished)]
        # The evaluator takes a low target for a good one.
        found = optuna.importance.get_param_importances(
            self._study, evaluator=evaluator, params=shared, target=lambda trial: -self._first_sign * trial.values[0]
        )
        # Equal shares mean that the trials were too few or too alike to tell.
        return {key: float(value) for key, value in found.items()} if len(set(found.values())) > 1 else {}

    def _sample(self, seed: int, informed: bool) -> dict[str, Any]:
        """Drawn on a scratch copy, so that a draw that repeats a point leaves no trace in the study."""
        sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
        if informed:
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=self.settings.random_trials)
        scratch = optuna.create_study(directions=self._study.directions, sampler=sampler)
        scratch.add_trials(self._study.trials if informed else [])
        drawn, point = scratch.ask(self._distributions).params, dict[str, Any]()
        for key, parameter in self.space.parameters.items():
            if not parameter.applies(self.space.base | point):
                continue
            point[key], values = drawn[key], parameter.values
            if values and parameter.linear:
                point[key] = min(values, key=lambda value: abs(value - drawn[key]))
            elif values and not parameter.integer:
                point[key] = next(value for value in values if _label(value) == drawn[key])
        return point

    def _add(self, point: dict[str, Any]) -> FrozenTrial:
        params = {key: _label(value) for key, value in point.items()}
        distributions = {key: self._distributions[key] for key in point}
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING, params=params, distributions=distributions, user_attrs={"settings": point}
        )
        self._study.add_trial(trial)
        self.on_change()
        return self._study.trials[-1]

    def _live(self, number: int) -> optuna.Trial:
        study = self._storage.get_study_id_from_name(self.name)
        return optuna.Trial(self._study, self._storage.get_trial_id_from_study_id_trial_number(study, number))

    @staticmethod
    def _point(settings: dict[str, Any]) -> str:
        return json.dumps(settings, sort_keys=True)
