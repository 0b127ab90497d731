"""Everything that is checked and planned before a job spends time."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from novelcap.cache.entries import Cache
from novelcap.cache.hub_commits import source_of
from novelcap.cache.keys import digest
from novelcap.cache.source import refuse_edited
from novelcap.cache.stage import Stage, upstream
from novelcap.config import dotted
from novelcap.config.loader import JobFile, Row
from novelcap.config.schema import Job
from novelcap.data.census import Census
from novelcap.driver.provenance import provenance, without_passwords
from novelcap.errors import UserError
from novelcap.planning.captioners import captioner_of, model_name
from novelcap.planning.planner import Planner
from novelcap.planning.plans import AnyPlan
from novelcap.planning.runs import Run
from novelcap.registry import keys_of
from novelcap.sweeps.plan import SweepPlan
from novelcap.tracking.records import TrackedJob


@dataclass(frozen=True)
class Prepared:
    """A job whose data has been read and whose rows have been planned."""

    file: JobFile
    planner: Planner
    census: Census
    fixed: list[Run]  # of the rows that are not sweeps
    sweeps: list[SweepPlan]
    row_names: list[str]

    @property
    def job(self) -> Job:
        return self.file.job

    @property
    def plans(self) -> list[AnyPlan]:
        probes = [plan for sweep in self.sweeps for plans in sweep.probes for plan in plans]
        return [*(run.plan for run in self.fixed), *probes]

    def stages(self) -> list[Stage]:
        """All that is known to be needed for captions."""
        return upstream(stage for plan in self.plans for stage in plan.captions.values())

    @property
    def key(self) -> str:
        """The same for two runs of a job that compute the same models, however far each goes."""
        return digest(
            [self.job.name, self.row_names, [run.key for run in self.fixed], [sweep.key for sweep in self.sweeps]]
        )

    @property
    def code(self) -> list[str]:
        """The modules of its models and of the user's metrics."""
        return sorted({module for stage in self.stages() for module in stage.code}.union(self.planner.evaluator.code))

    @property
    def may_use_gpus(self) -> bool:
        requests = []
        for plan in self.plans:
            resources = plan.job.resources
            requests += [resources.extract, resources.detector, resources.train]
        return any(request.gpus != 0 for request in requests)

    def samples(self) -> list[Path]:
        """A file of each input that workers read."""
        sources = [source for stage in self.stages() for source in stage.sources()]
        return list(dict.fromkeys(source.sample for source in sources if source.sample))

    def notes(self) -> list[str]:
        notes = [f"not comparable with published results: {reason}." for reason in self.planner.dataset.departures]
        notes += self.planner.dataset.captioned.notes
        if not self.job.smoke:
            notes += self.planner.evaluator.notes
        return notes

    def tracked_job(self) -> TrackedJob:
        dataset, settings = self.planner.dataset, dotted.flatten(without_passwords(self.job.model_dump()))
        # MLflow's params cannot change, and the limits may when the same job goes further.
        params = {
            path: value for path, value in Run("", "", self.plans[0]).params.items() if settings.get(path) == value
        }
        tags = {
            f"limits.{path}": value
            for path, value in settings.items()
            if path.startswith(("sweep.", "evaluate.")) and value
        }
        return TrackedJob(
            key=self.key,
            name=self.job.name,
            description=self.job.description,
            protocol=dataset.protocol,
            params=params,
            tags=tags
            | {f"version.{name}": value for name, value in provenance(dataset, self.planner.cache.commits).items()},
            source=str(dataset.captioned.root),
            digests={split: dataset.digest(split) for split in ("train", "val", "test")},
            benchmarks={split: self.planner.evaluator.benchmark(split) for split in ("val", "test")},
        )


def prepare(file: JobFile, cache: Cache, data_root: Path, threads: Mapping[str, int] | None = None) -> Prepared:
    rows = [_as_it_runs(row, file.job) for row in file.rows]
    planner = Planner(_with_judge_located(file.job, cache, data_root), cache, data_root, threads)
    census = Census.of(planner.dataset)
    if not file.job.smoke and any(captioner_of(row.job).part.trains for row in rows):
        census.refuse_unusable_objects()
        for fold in planner.folds:
            Census.of(fold).refuse_unusable_objects(splits=["train"])
    fixed, sweeps, names = [], [], []
    for row in rows:
        if row.space:
            sweeps.append(SweepPlan(row, planner))
            names.append(sweeps[-1].row)
            continue
        name = row.name or model_name(row.job)
        names.append(name)
        fixed += [Run(name, name, planner.plan(row.job, seed)) for seed in row.job.seeds]
        if "val" not in fixed[-1].plan.captions and file.job.evaluate.test == "none":
            raise UserError(f"The row {name} has only test captions, and evaluate.test is none. Change one.")
    prepared = Prepared(file, planner, census, fixed, sweeps, names)
    if "__main__" in prepared.code:
        raise UserError(
            "The job names a class that is defined in a notebook's cell or in the running script (__main__). Ray's "
            "workers and a saved model cannot import it from there. Put it in a file beside the notebook, as a cell "
            "that starts with `%%writefile my_parts.py` does, and name it as my_parts:CLASS."
        )
    refuse_edited(prepared.code)
    for stage in prepared.stages():
        if not stage.done:
            stage.check()
    return prepared


def _as_it_runs(row: Row, job: Job) -> Row:
    """A row that trains nothing has one seed, and takes the job's sweep only if that is over options of its own."""
    captioner = captioner_of(row.job)
    if captioner.part.trains:
        return row
    once = row.job.model_copy(update={"seeds": row.job.seeds[:1]})
    options = tuple(f"model.options.{name}" for name in keys_of(captioner.part.settings_class))
    if row.space and all(path.startswith(options) for path in row.space.parameters):
        return Row(row.name, once, row.space)
    own_settings = dotted.flatten(job.rows[row.name]) if row.name else {}
    if row.space and any(path.startswith("sweep.") for path in own_settings):
        raise UserError(f"The row {row.name} trains no model, so it can sweep only the `model.options` that it has.")
    return Row(row.name, once.model_copy(update={"sweep": None}), None)


def _with_judge_located(job: Job, cache: Cache, data_root: Path) -> Job:
    """The job with the folder or commit of the metric image_text's model, so that every worker scores with that one."""
    if "image_text" not in [*job.evaluate.metrics, *(job.select.metrics or [])]:
        return job
    source = source_of(cache, job.evaluate.image_text_model, data_root)
    return job.model_copy(update={"evaluate": job.evaluate.model_copy(update={"image_text_model": source})})
