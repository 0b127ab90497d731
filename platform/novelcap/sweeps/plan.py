"""What can be known of a sweep before any trial runs."""

from dataclasses import dataclass

from novelcap.cache.keys import digest
from novelcap.cache.stage import Stage, upstream
from novelcap.config.loader import Row, with_settings
from novelcap.config.schema import Job, Sweep
from novelcap.config.space import Space
from novelcap.driver.runs import model_name
from novelcap.errors import UserError, nearest
from novelcap.evaluation.names import PTB_METRICS, metric_names
from novelcap.evaluation.text import java
from novelcap.models.registry import captioner_class
from novelcap.stages.plan import Plan, Planner


@dataclass(frozen=True)
class Search:
    row: str
    job: Job
    settings: Sweep
    space: Space
    objectives: list[str]
    probes: list[list[Plan]]  # for each listed or extreme value of each setting, a plan for each seed

    @classmethod
    def of(cls, row: Row, planner: Planner) -> "Search":
        job, space = row.job, row.space
        assert job.sweep and space
        settings = job.sweep
        if settings.sampler == "grid" and not space.grid():
            raise UserError(
                f"sweep.sampler is grid, but {space.path} is continuous or has over 10,000 points. "
                "Add a `step`, or use tpe."
            )
        if not space.grid() and not (settings.trials or settings.minutes):
            raise UserError(f"{space.path} cannot be listed in full, so the sweep needs sweep.trials or sweep.minutes.")
        if settings.asha and (len(settings.objectives) > 1 or (job.resources.train.workers or 1) > 1):
            raise UserError("sweep.asha works with one objective and one worker a trial.")
        if job.smoke and settings.sampler == "auto" and space.grid():
            settings = settings.model_copy(update={"sampler": "grid"})
        probes = []
        for key, values in space.extremes().items():
            # A conditional setting is probed where its condition holds.
            when = space.parameters[key].when
            holds = {
                name: want[0] if isinstance(want, list) and not isinstance(space.base[name], list) else want
                for name, want in when.items()
            }
            for value in values:
                trial = with_settings(job, holds | {key: value})
                probes.append([planner.plan(trial, seed) for seed in job.seeds])
        kind = captioner_class(job.model.kind)
        title = "sweep" if "model.kind" in space.parameters else kind.title or model_name(job)
        return cls(
            row.name or f"{title}, picked on validation", job, settings, space, _objectives(settings, planner), probes
        )

    @property
    def key(self) -> str:
        """Changes when the trials so far no longer stand. Limits and samplers leave it alone, so a sweep can go on."""
        stages = [plan.captions["val"].key for plans in self.probes for plan in plans]
        return digest(
            [stages, self.space.parameters, list(self.space.parameters), self.objectives, self.settings.asha]
        )[:10]

    def shared_stages(self) -> list[Stage]:
        """Those that every trial needs, and those for Ray Data, which cannot run inside a trial."""
        needs = [upstream(plan.captions["val"] for plan in plans) for plans in self.probes]
        common = set.intersection(*({stage.key for stage in stages} for stages in needs))
        # The ends of a continuous range are probed, but no trial is likely to use them.
        exact = all(
            each.values for key, each in self.space.parameters.items() if key.startswith(("backbone.", "data."))
        )
        return [
            stage
            for stages in needs
            for stage in stages
            if stage.name != "captions" and (stage.key in common or (exact and stage.name in ("features", "corpus")))
        ]


def _objectives(settings: Sweep, planner: Planner) -> list[str]:
    offered = ["selection", "f1_average", *(f"f1/{name}" for name in metric_names(planner.dataset.objects))]
    offered += ["novel", "accuracy"] if planner.dataset.classes else PTB_METRICS
    objectives = [name.removeprefix("val/") for name in settings.objectives] or ["selection"]
    for name in objectives:
        if name.startswith("test/"):
            raise UserError(
                f"sweep.objectives has {name}, but an objective is always a validation metric. Write {name[5:]}."
            )
        if name not in offered:
            raise UserError(f"sweep.objectives: there is no metric '{name}'. {nearest(name, offered)}")
        if name in PTB_METRICS and not java.available():
            raise UserError(f"sweep.objectives has {name}. {java.HOW_TO_GET}")
    return objectives
