"""Everything that is checked and planned before a job spends time."""

from dataclasses import dataclass
from pathlib import Path

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest
from novelcap.cache.stage import Stage, upstream
from novelcap.config.loader import JobFile
from novelcap.config.schema import Job
from novelcap.data.census import Census
from novelcap.driver.runs import Run, model_name
from novelcap.errors import examples
from novelcap.evaluation.text import java
from novelcap.stages.corpus import CorpusStage
from novelcap.stages.plan import Plan, Planner
from novelcap.sweeps.plan import Search


@dataclass(frozen=True)
class Prepared:
    file: JobFile
    planner: Planner
    census: Census
    fixed: list[Run]
    searches: list[Search]
    row_names: list[str]

    @property
    def job(self) -> Job:
        return self.file.job

    @property
    def plans(self) -> list[Plan]:
        return [run.plan for run in self.fixed] + [
            plan for search in self.searches for plans in search.probes for plan in plans
        ]

    def stages(self) -> list[Stage]:
        return upstream(plan.captions["val"] for plan in self.plans)

    @property
    def key(self) -> str:
        """The same for two runs of a job that compute the same models, however far each goes."""
        return digest(
            [self.job.name, self.row_names, [run.key for run in self.fixed], [each.key for each in self.searches]]
        )

    def samples(self) -> list[Path]:
        """A file of each input that workers read."""
        corpora = [stage.groups[0][0] for stage in self.stages() if isinstance(stage, CorpusStage)]
        return [path for files in self.planner.files for path in files.sample()] + corpora

    def notes(self) -> list[str]:
        notes = [f"not comparable with published results: {reason}." for reason in self.planner.dataset.departures]
        notes += self.planner.dataset.captioned.notes
        if not self.job.smoke and (names := self.census.lacking("val")):
            notes.append(f"no validation image has {examples(names, 8)}, so its validation F1 is always 0.")
        if not self.planner.dataset.classes and not java.available():
            notes.append(java.HOW_TO_GET)
        return notes


def prepare(file: JobFile, store: Cache, data_root: Path) -> Prepared:
    planner = Planner(file.job, store, data_root)
    census = Census.of(planner.dataset)
    if not file.job.smoke:
        census.refuse_unusable_objects()
    fixed, searches, names = [], [], []
    for row in file.rows:
        if row.space:
            searches.append(Search.of(row, planner))
            names.append(searches[-1].row)
        else:
            names.append(name := row.name or model_name(row.job))
            fixed += [Run(name, name, planner.plan(row.job, seed)) for seed in row.job.seeds]
    prepared = Prepared(file, planner, census, fixed, searches, names)
    for stage in prepared.stages():
        if not stage.done:
            stage.check()
    return prepared
