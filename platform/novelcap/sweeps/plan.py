"""A sweep's plan: its checked settings, and the stages of any trial. Each trial is planned once."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from novelcap.cache.keys import digest
from novelcap.cache.stage import Stage, upstream
from novelcap.config.loader import Row, with_settings
from novelcap.config.schema import Job, Sweep
from novelcap.config.space import Space
from novelcap.errors import UserError
from novelcap.evaluation.evaluator import Evaluator
from novelcap.planning.captioners import captioner_of, model_name
from novelcap.planning.planner import Planner
from novelcap.planning.plans import AnyPlan

_DECIDES_THE_DRAWS = {"grid": {"sampler"}, "random": {"sampler", "seed"}, "tpe": {"sampler", "seed", "random_trials"}}


def picking_metrics(job: Job, evaluator: Evaluator) -> list[str]:
    """The validation metrics whose sum picks a sweep's winner: its objectives, unless the job gives `select`."""
    return evaluator.objectives(job.sweep.objectives if job.sweep and not job.select.metrics else [])


def main_stage_of(plan: AnyPlan) -> Stage:
    """Its captioner's training, or the captioning itself if it trains nothing."""
    return plan.models[0].captioner if plan.models else plan.captions["val"]


class SweepPlan:
    """What can be known of a sweep before any trial runs."""

    def __init__(self, row: Row, planner: Planner) -> None:
        assert row.job.sweep and row.space
        self.job, self.space, self.planner = row.job, row.space, planner
        self.settings = _checked(row.job.sweep, row.job, row.space)
        self.objectives = planner.evaluator.objectives(self.settings.objectives)
        self.picked_by = picking_metrics(row.job, planner.evaluator)
        if self.settings.asha and not planner.evaluator.measures_each_epoch(self.picked_by[0]):
            raise UserError(
                f"sweep.asha compares trials after each epoch, but {self.picked_by[0]} is measured only at the end. "
                f"Set select.metrics=[{self.picked_by[0]}], or leave sweep.asha out."
            )
        self._trials: dict[str, list[AnyPlan]] = {}
        # A trial for each listed or extreme value of each setting, so that a bad one is refused at once.
        self.probes = [self.trial(settings) for settings in _extreme_points(self.space)]
        if self.settings.asha and not all(plans[0].models for plans in self.probes):
            raise UserError("sweep.asha compares trials after each epoch, and this row trains nothing. Leave it out.")
        title = "sweep" if "model.kind" in self.space.parameters else captioner_of(self.job).part.title
        self.row = row.name or f"{title or model_name(self.job)}, picked on validation"

    def trial(self, settings: dict[str, Any]) -> list[AnyPlan]:
        """A plan for each seed."""
        point = json.dumps(settings, sort_keys=True)
        if point not in self._trials:
            job = with_settings(self.job, settings)
            self._trials[point] = [self.planner.plan(job, seed) for seed in job.seeds]
        return self._trials[point]

    @property
    def main_stage(self) -> Stage:
        """One that is like the trials', to size their resources by."""
        return main_stage_of(self.probes[0][0])

    @cached_property
    def key(self) -> str:
        """Changes when the trials so far are not those that the job would draw. A limit leaves it alone."""
        stages = [plan.captions["val"].key for plans in self.probes for plan in plans]
        parameters = list(self.space.parameters.items())
        draws = self.settings.model_dump(include=_DECIDES_THE_DRAWS[self.settings.sampler])
        stops = self.settings.asha and [self.settings.asha, self.picked_by]
        return digest([stages, parameters, self.objectives, draws, stops])[:10]

    @cached_property
    def common_stages(self) -> list[Stage]:
        """Those that every trial needs."""
        first, *others = (_before_captions(plans) for plans in self.probes)
        keys = [{stage.key for stage in stages} for stages in others]
        return [stage for stage in first if all(stage.key in of_probe for of_probe in keys)]

    def shared_stages(self) -> list[Stage]:
        """The common stages, and those for Ray Data, which cannot run inside a trial."""
        needs = [_before_captions(plans) for plans in self.probes]
        common = {stage.key for stage in self.common_stages}
        # The ends of a continuous range are probed, but no trial is likely to use them.
        parameters = self.space.parameters
        exact = all(parameters[key].values for key in parameters if key.startswith(("backbone.", "data.")))
        shared = {}
        for stage in chain.from_iterable(needs):
            if stage.key in common or (exact and _prepares_data(stage)):
                shared[stage.key] = stage
        return list(shared.values())

    def shared_objects(self) -> list[object]:
        """What all trials refer to, and so is sent to their actors once."""
        return [*self.planner.shared_objects(), *self.shared_stages()]

    def trial_stages(self) -> list[Stage]:
        """Those that the probing trials would compute themselves."""
        shared = {stage.key for stage in self.shared_stages()}
        needs = upstream(plan.captions["val"] for plans in self.probes for plan in plans)
        return [stage for stage in needs if stage.key not in shared]


def _before_captions(plans: list[AnyPlan]) -> list[Stage]:
    return upstream(need for plan in plans for part in plan.captions["val"].parts for need in part.needs)


def _prepares_data(stage: Stage) -> bool:
    """Whether workers share it out before anything is trained, as they do features and corpora."""
    return bool(stage.resources) and not any(earlier.trains for earlier in upstream([stage]))


def _checked(settings: Sweep, job: Job, space: Space) -> Sweep:
    """The settings, with the sampler that `auto` stands for."""
    if settings.sampler == "grid" and not space.grid():
        raise UserError(
            f"sweep.sampler is grid, but {space.path} is continuous or has over 10,000 points. "
            "Add a `step`, or use tpe."
        )
    if not space.grid() and not (settings.trials or settings.minutes):
        raise UserError(f"{space.path} cannot be listed in full, so the sweep needs sweep.trials or sweep.minutes.")
    if settings.asha and (len(settings.objectives) > 1 or (job.resources.train.workers or 1) > 1):
        raise UserError("sweep.asha works with one objective and one worker a trial.")
    if settings.asha and job.train.keep == "last":
        raise UserError("sweep.asha compares trials by their best epoch so far, so it needs train.keep=best.")
    if job.data.paired.folds and (settings.sampler == "tpe" or settings.asha or settings.minutes):
        raise UserError(
            "With data.paired.folds no score may steer a sweep, since one fold's validation images are "
            "another's test images. Use sweep.trials with the grid or random sampler, and no asha or minutes."
        )
    if settings.sampler != "auto":
        return settings
    grid = space.grid()
    if grid and (job.smoke or space.planned(settings.trials) == len(grid)):
        return settings.model_copy(update={"sampler": "grid"})
    return settings.model_copy(update={"sampler": "random" if job.data.paired.folds else "tpe"})


def _extreme_points(space: Space) -> Iterator[dict[str, Any]]:
    for key, values in space.extremes().items():
        # A conditional setting is probed where its condition holds.
        condition = {
            name: wanted[0] if isinstance(wanted, list) and not isinstance(space.base[name], list) else wanted
            for name, wanted in space.parameters[key].when.items()
        }
        for value in values:
            yield condition | {key: value}
