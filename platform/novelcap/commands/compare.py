"""`novelcap compare`: results files in one table, with paired tests and the report. It needs no job and no Ray."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from novelcap.cache.keys import digest
from novelcap.data.readers.any_file import CaptionSource
from novelcap.errors import UserError, nearest
from novelcap.evaluation.from_files import CaptionFiles, Options
from novelcap.evaluation.headings import describe_custom
from novelcap.evaluation.job_results import JobResults
from novelcap.evaluation.predictions import Predictions
from novelcap.evaluation.run_result import RunResult
from novelcap.evaluation.scoring import Scorer
from novelcap.evaluation.significance import Difference
from novelcap.package import __version__
from novelcap.registry import TRACKS
from novelcap.reports import notes
from novelcap.reports.columns import columns
from novelcap.reports.folder import PAGE, RESULTS, replacing_report, stored_results, write_results
from novelcap.reports.results_file import FORMAT, records, with_caption_files
from novelcap.reports.tables import difference_texts, main_tables
from novelcap.reports.terminal import results_text
from novelcap.storage.text_files import is_system_file
from novelcap.storage.workspace import Workspace

_HUMAN = "Human"
_JOB = "compare"


@dataclass(frozen=True)
class System:
    """One results file. Those with the same name are the seeds of one row."""

    name: str
    path: CaptionSource
    track: str


def name_systems(
    paths: Sequence[CaptionSource], names: Sequence[str], tracks: Sequence[str] | Mapping[str, str]
) -> list[System]:
    """Without `names`, each file is named by as much of its path as tells it from the others."""
    names = names or _shortest_names([Path(str(path)) for path in paths])
    if isinstance(tracks, Mapping):
        for name in tracks:
            if name not in names:
                raise UserError(f"tracks: there is no system '{name}'. {nearest(name, names)}")
        tracks = [tracks.get(name, "open") for name in names]
    tracks = tracks or ["open"] * len(paths)
    for flag, values in (("--name", names), ("--track", tracks)):
        if len(values) != len(paths):
            raise UserError(f"Give {flag} once for each of the {len(paths)} --results, in their order, or not at all.")
    systems = list(map(System, names, paths, tracks))
    for system in systems:
        if system.track not in TRACKS:
            raise UserError(f"There is no track '{system.track}'. {nearest(system.track, TRACKS)}")
        if any(other.name == system.name and other.track != system.track for other in systems):
            raise UserError(f"The files named '{system.name}' are seeds of one system, so give them one track.")
    return systems


def _shortest_names(paths: Sequence[Path]) -> list[str]:
    whole = [path.absolute() for path in paths]
    for parts in ([path.with_suffix("").parts for path in whole], [path.parts for path in whole]):
        for depth in range(1, max(map(len, parts), default=0) + 1):
            names = ["/".join(of_path[-depth:]) for of_path in parts]
            if len(set(names)) == len(names):
                return names
    return [f"{path.stem} ({number})" for number, path in enumerate(paths, 1)]


class Comparison:
    """Scores the systems, and holds the outcome as a job's results."""

    def __init__(
        self, references: CaptionSource, systems: Sequence[System], options: Options, human: bool = False
    ) -> None:
        if len(systems) + human < 2:
            raise UserError("`compare` needs two --results, or one and --human. For one file, use `novelcap score`.")
        if human and any(system.name == _HUMAN for system in systems):
            raise UserError(f"The references' row is named '{_HUMAN}'. Give your file another --name.")
        self.files = CaptionFiles(references, [system.path for system in systems], options)
        scorer, runs = self.files.scorer, list[RunResult]()
        for system, predictions in zip(systems, self.files.predictions, strict=True):
            seed = sum(run.row == system.name for run in runs)
            runs.append(self._scored(system, seed, scorer, predictions))
        if human:
            runs.append(self._scored(System(_HUMAN, references, "human"), 0, *self._leave_one_out(references)))
        captions = [scores.predictions() for run in runs for scores in run.splits.values()]
        self.results = JobResults(
            job=_JOB,
            protocol=scorer.benchmark.name,
            runs=with_caption_files(runs),
            description=f"Results files scored against {references.name}, on {len(scorer.benchmark):,} images",
            custom_metrics=describe_custom(map(type, scorer.metrics)),
            identity=digest([records(runs), captions]),
            versions={"novelcap": __version__},
        )
        (self.table,) = main_tables(self.results)

    def summary(self, page: Path | None) -> dict[str, Any]:
        """What `compare --json` prints."""
        rows = [
            {
                "name": row.name,
                "track": row.track,
                "files": [run.params["file"] for run in row.runs],
                "metrics": row.values,
                "intervals": {metric: row.intervals.get(metric) for metric in row.values},
            }
            for row in self.table.ours
        ]
        tests = [
            {"first": first, "second": second, "metric": metric} | asdict(test)
            for first, second, metric, test in self._tests(self.table.metrics)
        ]
        return {
            "format": FORMAT,
            "images": len(self.files.scorer.benchmark),
            "rows": rows,
            "tests": tests,
            "notes": self.files.notes,
            "warnings": [*self.files.warnings, *notes.warnings(self.results)],
            "report": str(page) if page else None,
        }

    def text(self) -> str:
        """The table, then the paired tests of its main metrics."""
        p_heading = "p, corrected" if len(self.table.ours) > 2 else "p"
        lines = [[f"paired test over {self.table.uncertainty}", "metric", "difference", "95% interval", p_heading]]
        for first, second, metric, test in self._tests(self.table.headline(brief=False) or self.table.quality):
            lines.append([f"{first} - {second}", self.results.title(metric), *difference_texts(test)])
        return f"{results_text(self.results)}\n\n{columns(lines, left=2)}"

    def write_report(self, folder: Path) -> Path:
        """Returns the page. An earlier comparison in the folder is kept beneath it."""
        from novelcap.reports.gallery import build_gallery
        from novelcap.reports.render import render

        earlier = stored_results(folder) if folder.is_dir() else None
        taken = folder.is_file() or any(not is_system_file(path.name) for path in folder.glob("*"))
        if taken and not (earlier and earlier.job == _JOB):
            raise UserError(f"{folder} holds other files, which a report could overwrite. Name a new folder.")
        with replacing_report(folder, self.results.identity) as draft:
            write_results(draft, self.results, build_gallery(self.table, self.files.scorer.benchmark))
            render(draft)
        return folder / PAGE

    def keep_report(self, workspace: Workspace) -> Path:
        """Writes the report into the workspace, and returns its page."""
        folder = workspace.create().local / "comparisons" / self.results.identity[:8]
        page = self.write_report(folder)
        workspace.keep(folder, last=RESULTS)
        return workspace.stored(page)

    def _scored(self, system: System, seed: int, scorer: Scorer, predictions: Predictions) -> RunResult:
        scores = replace(
            scorer(predictions, self.files.settings.resamples),
            predictions=lambda: predictions,
            images=scorer.benchmark.digest[:10],
            departures=[*self.files.departures, *predictions.caveats],
        )
        return RunResult(
            row=system.name,
            name=system.name,
            model="human" if predictions.origin == "references" else "predictions",
            track=system.track,
            params={"file": str(system.path)},
            seed=seed,
            in_table=True,
            splits={self.files.options.split or "results": scores},
        )

    def _tests(self, metrics: Sequence[str]) -> list[tuple[str, str, str, Difference]]:
        return [
            (first.name, second.name, metric, self.table.tests(metric)[first, second])
            for first, second in combinations(self.table.ours, 2)
            for metric in metrics
            if (first, second) in self.table.tests(metric)
        ]

    def _leave_one_out(self, references: CaptionSource) -> tuple[Scorer, Predictions]:
        photos = [photo for photo in self.files.scorer.benchmark.photos if len(photo.captions) > 1]
        if not photos:
            raise UserError(f"--human scores each reference against the others, and no image in {references} has two.")
        skipped = len(self.files.scorer.benchmark) - len(photos)
        caveats = [f"{skipped:,} images with a single reference were skipped"] if skipped else []
        captions = {photo.id: photo.captions[0] for photo in photos}
        return self.files.scorer_of(photos), Predictions(captions, "references", caveats)
