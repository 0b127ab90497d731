"""A sweep's Optuna study: which trial comes next, and what became of each. It is all that resuming needs.

The trials follow from the settings alone, never from the machine or from which trial ended first. Each draw has its
own seed, and TPE draws a trial from the results of a fixed set of earlier ones, for which it waits. So the first trials
of a long study are those of a short one.
"""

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
from novelcap.sweeps import tpe

# A study of format 1 has another name, and is left as it is.
FORMAT = 2
_RANDOM_ATTEMPTS = 100
_TPE_CONCURRENCY = 4
_PERMANENT = "lasting"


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


def _point(settings: dict[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True)


class Study:
    """The study `name` in the database at `url`, which is created if it is new.

    `settings` name a sampler other than `auto`. `objectives` maps each validation metric to 1 if it is maximised, and
    to -1 if it is minimised. `on_change` is called after each write.
    """

    def __init__(
        self,
        name: str,
        url: str,
        settings: Sweep,
        space: Space,
        objectives: Mapping[str, int],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        assert settings.sampler != "auto"
        self.name, self.settings, self.space, self.on_change = name, settings, space, on_change
        self.grid, self.planned = space.grid(), space.planned(settings.trials)
        self._distributions = {key: _distribution(parameter) for key, parameter in space.parameters.items()}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            self._storage = optuna.storages.RDBStorage(
                url, {"connect_args": {"timeout": 60}} if url.startswith("sqlite") else None
            )
        except Exception as error:
            raise UserError(
                f"Cannot open the study's database {redact(url)}: {cause_of(error)}.{database_mend(error)}"
            ) from None
        directions = [StudyDirection.MAXIMIZE if sign > 0 else StudyDirection.MINIMIZE for sign in objectives.values()]
        self._study = optuna.create_study(
            storage=self._storage, study_name=name, directions=directions, load_if_exists=True
        )
        if not self._study.user_attrs:
            self._study.set_metric_names([f"val/{objective}" for objective in objectives])
            self._study.set_user_attr("format", FORMAT)
        # The latest trial of each point. An earlier one is an attempt that failed for a passing reason.
        self._latest = {_point(trial.user_attrs["settings"]): trial for trial in self._study.trials}

    @property
    def trials(self) -> list[FrozenTrial]:
        """In the order of their draws. Those beyond `settings.trials` stay in the database, and are left out here."""
        return list(self._latest.values())[: self.planned]

    @property
    def concurrency(self) -> int | None:
        """The most trials that can run at once. It decides what TPE knows at a draw, so TPE's first draw fixes it."""
        if self.settings.sampler != "tpe":
            return self.settings.concurrency
        fixed = (
            trial.user_attrs["concurrency"] for trial in self._latest.values() if "concurrency" in trial.user_attrs
        )
        return int(next(fixed, self.settings.concurrency or _TPE_CONCURRENCY))

    def unfinished(self) -> list[FrozenTrial]:
        """Trials that an earlier run left behind, and new attempts at those that failed for a passing reason."""
        for trial in self.trials:
            if trial.state == TrialState.FAIL and not trial.user_attrs.get(_PERMANENT):
                about = {name: value for name, value in trial.user_attrs.items() if name in ("sampler", "concurrency")}
                self._add(trial.user_attrs["settings"], **about)
        return [trial for trial in self.trials if trial.state == TrialState.RUNNING]

    def ask(self) -> FrozenTrial | None:
        """A trial at a new point. None if there is no more, or if TPE needs the result of a trial that still runs."""
        drawn = len(self._latest)
        if self.planned and drawn >= self.planned:
            return None
        if self.settings.sampler == "grid":
            assert self.grid
            return self._add(self.grid[drawn], sampler="grid")
        # A seed for each trial, so that a reopened study does not repeat its first draws.
        rng = random.Random(f"{self.settings.seed}/{drawn}")
        if self.settings.sampler == "tpe" and drawn >= self.settings.random_trials:
            # TPE reads all but the trials that may run beside this one, and at least the random ones.
            concurrency = self.concurrency
            assert concurrency
            known = max(self.settings.random_trials, drawn - (concurrency - 1))
            ended, pending = self.trials[:known], self.trials[known:]
            if not all(trial.state.is_finished() for trial in ended):
                return None
            for params in tpe.proposals(ended, pending, self._study.directions, self._distributions, rng):
                point = self._settings_of(params)
                if _point(point) not in self._latest:
                    return self._add(point, sampler="tpe", concurrency=concurrency)
        for _ in range(_RANDOM_ATTEMPTS):
            # On a scratch study, so that a draw that repeats a point leaves no trace.
            scratch = optuna.create_study(sampler=optuna.samplers.RandomSampler(rng.randrange(2**31)))
            point = self._settings_of(scratch.ask(self._distributions).params)
            if _point(point) not in self._latest:
                return self._add(point, sampler="random")
        untried = [point for point in self.grid or [] if _point(point) not in self._latest]
        return self._add(rng.choice(untried), sampler="random") if untried else None

    def tell(
        self,
        number: int,
        state: TrialState,
        values: list[float] | None = None,
        error: str | None = None,
        permanent: bool = False,
        by_epoch: Mapping[int, float] | None = None,
    ) -> None:
        """Ends a trial. A `permanent` failure is not tried again. `by_epoch` are the scores that ASHA judged it by."""
        study_id = self._storage.get_study_id_from_name(self.name)
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
        for epoch, score in (by_epoch or {}).items():
            self._storage.set_trial_intermediate_value(trial_id, epoch, score)
        if error:
            self._storage.set_trial_user_attr(trial_id, "error", error)
            self._storage.set_trial_user_attr(trial_id, _PERMANENT, permanent)
        self._remember(self._study.tell(number, values, state))

    def _settings_of(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """Optuna's values as a job has them, without the settings whose condition does not hold."""
        point: dict[str, Any] = {}
        for key, parameter in self.space.parameters.items():
            if not parameter.applies(self.space.base | point):
                continue
            point[key], values = drawn[key], parameter.values
            if values and parameter.linear:
                point[key] = min(values, key=lambda value: abs(value - drawn[key]))
            elif values and not parameter.integer:
                point[key] = next(value for value in values if _label(value) == drawn[key])
        return point

    def _add(self, point: dict[str, Any], **about: Any) -> FrozenTrial:
        params = {key: _label(value) for key, value in point.items()}
        distributions = {key: self._distributions[key] for key in point}
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING, params=params, distributions=distributions, user_attrs={"settings": point} | about
        )
        self._study.add_trial(trial)
        return self._remember(self._study.get_trials(deepcopy=False)[-1])

    def _remember(self, trial: FrozenTrial) -> FrozenTrial:
        self._latest[_point(trial.user_attrs["settings"])] = trial
        self.on_change()
        return trial
