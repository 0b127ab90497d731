"""`novelcap compare`: results files in one table, with paired tests and the report. It needs no job and no Ray."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from novelcap.cache.keys import digest
from novelcap.errors import UserError, nearest
from novelcap.evaluation.from_files import CaptionFiles, Options
from novelcap.evaluation.headings import describe_custom
from novelcap.evaluation.predictions import Predictions
from novelcap.evaluation.scoring import Scorer
from novelcap.evaluation.significance import Difference, p_text
from novelcap.package import __version__
from novelcap.reports import tables
from novelcap.reports.columns import columns
from novelcap.reports.folder import DETAILS, FORMAT, PAGE, RESULTS, caption_files, read_if_whole, replacing_report
from novelcap.reports.terminal import results_text
from novelcap.storage.files import write_json
from novelcap.storage.text_files import is_system_file
from novelcap.storage.workspace import Workspace

_TRACKS = ("paper", "closed", "open")
_HUMAN = "Human"
_JOB = "compare"


@dataclass(frozen=True)
class System:
    """One results file. Those with the same name are the seeds of one row."""

    name: str
    path: Path
    track: str


def name_systems(
    paths: Sequence[Path], names: Sequence[str], tracks: Sequence[str] | Mapping[str, str]
) -> list[System]:
    """Without `names`, each file is named by as much of its path as tells it from the others."""
    names = names or _shortest_names(paths)
    if isinstance(tracks, Mapping):
        for name in tracks:
            if name not in names:
                raise UserError(f"tracks: there is no system '{name}'. {nearest(name, names)}")
        tracks = [tracks.get(name, "open") for name in names]
    tracks = tracks or ["open"] * len(paths)
    for flag, values in (("--name", names), ("--track", tracks)):
        if len(values) != len(paths):
            raise UserError(f"Give {flag} once for each of the {len(paths)} --results, in their order, or not at all.")
    systems = [System(*each) for each in zip(names, paths, tracks, strict=True)]
    for system in systems:
        if system.track not in _TRACKS:
            raise UserError(f"There is no track '{system.track}'. {nearest(system.track, _TRACKS)}")
        if any(other.name == system.name and other.track != system.track for other in systems):
            raise UserError(f"The files named '{system.name}' are seeds of one system, so give them one track.")
    return systems


def _shortest_names(paths: Sequence[Path]) -> list[str]:
    whole = [path.absolute() for path in paths]
    for parts in ([path.with_suffix("").parts for path in whole], [path.parts for path in whole]):
        for depth in range(1, max(map(len, parts), default=0) + 1):
            if len(set(names := ["/".join(each[-depth:]) for each in parts])) == len(names):
                return names
    return [f"{path.stem} ({number})" for number, path in enumerate(paths, 1)]


class Comparison:
    """Scores the systems, and holds the outcome as a job's results.json would."""

    def __init__(self, references: Path, systems: Sequence[System], options: Options, human: bool = False) -> None:
        if len(systems) + human < 2:
            raise UserError("`compare` needs two --results, or one and --human. For one file, use `novelcap score`.")
        if human and any(system.name == _HUMAN for system in systems):
            raise UserError(f"The references' row is named '{_HUMAN}'. Give your file another --name.")
        self.files = CaptionFiles(references, [system.path for system in systems], options)
        scorer = self.files.scorer
        entries = [(system, scorer, each) for system, each in zip(systems, self.files.predictions, strict=True)]
        if human:
            entries.append((System(_HUMAN, references, "human"), *self._references_row(references)))
        self._predictions = [predictions for _, _, predictions in entries]

        rows: list[dict[str, Any]] = []
        resampled = []
        for system, own_scorer, predictions in entries:
            scores = own_scorer(predictions, self.files.settings.resamples)
            seed = sum(row["row"] == system.name for row in rows)
            measured = {key: getattr(scores, key) for key in ("metrics", "intervals", "objects", "warnings")}
            rows.append(self._row(system, seed, predictions, own_scorer) | measured)
            resampled.append(scores.resampled)
        for row, path in zip(rows, caption_files(rows), strict=True):
            row["captions"] = path
        self.resampled = {row["captions"]: values for row, values in zip(rows, resampled, strict=True)}
        self.results: dict[str, Any] = {
            "format": FORMAT,
            "job": _JOB,
            "protocol": scorer.benchmark.name,
            "description": f"Results files scored against {references.name}, on {len(scorer.benchmark):,} images",
            "selection": [],
            "run_id": None,
            "identity": digest([rows, self._predictions]),
            "counts": None,
            "versions": {"novelcap": __version__},
            "custom_metrics": describe_custom(map(type, scorer.metrics)),
            "sweeps": [],
            "rows": rows,
        }
        (self.table,) = tables.main_tables(self.results, self.resampled)

    def summary(self, page: Path | None) -> dict[str, Any]:
        """What `compare --json` prints."""
        rows = [
            {
                "name": line.name,
                "track": line.track,
                "files": [run["params"]["file"] for run in line.runs],
                "metrics": line.values,
                "intervals": {metric: line.interval(metric) for metric in line.values},
            }
            for line in self.table.ours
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
            "warnings": [*self.files.warnings, *tables.warnings(self.results)],
            "report": str(page) if page else None,
        }

    def text(self) -> str:
        """The table, then the paired tests of its main metrics."""
        several = len(self.table.ours) > 2
        heading = [f"paired test over {self.table.uncertainty()}", "metric", "difference", "95% interval"]
        lines = [[*heading, "p, corrected" if several else "p"]]
        for first, second, metric, test in self._tests(self.table.headline(brief=False) or self.table.quality):
            difference, low, high = (format(value, "+z.1f") for value in (test.difference, *test.interval))
            numbers = [difference, f"[{low}, {high}]"]
            lines.append(
                [f"{first} - {second}", self.table.title(metric), *numbers, p_text(test.p_corrected, test.floor)]
            )
        return f"{results_text(self.results, self.resampled)}\n\n{columns(lines, left=2)}"

    def write_report(self, folder: Path) -> Path:
        """Returns the page. An earlier comparison in the folder is kept beneath it."""
        from novelcap.reports.render import render

        earlier = read_if_whole(folder / RESULTS) if folder.is_dir() else None
        taken = folder.is_file() or any(not is_system_file(path.name) for path in folder.glob("*"))
        if taken and (earlier or {}).get("job") != _JOB:
            raise UserError(f"{folder} holds other files, which a report could overwrite. Name a new folder.")
        with replacing_report(folder, self.results["identity"]) as draft:
            for row, predictions in zip(self.results["rows"], self._predictions, strict=True):
                write_json(draft / row["captions"], predictions.records())
            write_json(draft / DETAILS, {"format": FORMAT, "resampled": self.resampled, "gallery": self._gallery()})
            write_json(draft / RESULTS, self.results, indent=1)
            render(draft)
        return folder / PAGE

    def keep_report(self, workspace: Workspace) -> Path:
        """Writes the report into the workspace, and returns its page."""
        folder = workspace.create().local / "comparisons" / self.results["identity"][:8]
        page = self.write_report(folder)
        workspace.keep(folder, last=RESULTS)
        return workspace.stored(page)

    def _gallery(self) -> dict[str, Any]:
        """The first system's hits, misses and false alarms choose the photos. A row shows its first seed."""
        from novelcap.reports.gallery import choose_photos, object_outcomes, shown_caption, thumbnail

        shown: dict[str, Mapping[str, str]] = {}
        for row, predictions in zip(self.results["rows"], self._predictions, strict=True):
            shown.setdefault(row["row"], predictions.captions)
        whole = self.files.scorer.benchmark
        benchmark = whole.take([at for at, key in enumerate(whole.ids) if all(key in each for each in shown.values())])
        captions = [[each[key] for key in benchmark.ids] for each in shown.values()]
        outcomes = [object_outcomes(benchmark, each) for each in captions]
        photos = [
            {
                "id": benchmark.ids[at],
                "image": thumbnail(benchmark.images[at]) if "images" in benchmark.offers else None,
                "references": benchmark.references[at],
                "detected": [],
                "captions": [
                    shown_caption({"caption": texts[at]}, found[at])
                    for texts, found in zip(captions, outcomes, strict=True)
                ],
            }
            for at in choose_photos(benchmark, outcomes[0])
        ]
        objects = [each.name for each in benchmark.objects]
        return {"split": self.table.split, "models": list(shown), "best": 0, "objects": objects, "photos": photos}

    def _tests(self, metrics: Sequence[str]) -> list[tuple[str, str, str, Difference]]:
        return [
            (first.name, second.name, metric, test)
            for first, second in combinations(self.table.ours, 2)
            for metric in metrics
            if (test := self.table.tests(metric).get((first, second)))
        ]

    def _references_row(self, references: Path) -> tuple[Scorer, Predictions]:
        photos = [photo for photo in self.files.scorer.benchmark.photos if len(photo.captions) > 1]
        if not photos:
            raise UserError(f"--human scores each reference against the others, and no image in {references} has two.")
        caveats = []
        if skipped := len(self.files.scorer.benchmark) - len(photos):
            caveats.append(f"{skipped:,} images with a single reference were skipped")
        captions = {photo.id: photo.captions[0] for photo in photos}
        return self.files.scorer_of(photos), Predictions(captions, "references", caveats)

    def _row(self, system: System, seed: int, predictions: Predictions, scorer: Scorer) -> dict[str, Any]:
        """A row of results.json, but for its scores."""
        departures = [*self.files.departures, *predictions.caveats]
        return {
            "name": system.name,
            "row": system.name,
            "model": "human" if predictions.origin == "references" else "predictions",
            "track": system.track,
            "params": {"file": str(system.path)},
            "seed": seed,
            "split": self.files.options.split or "results",
            "status": "finished",
            "in_table": True,
            "selected": False,
            "best": False,
            "comparable": not departures,
            "departures": departures,
            "images": scorer.benchmark.digest[:10],
        } | dict.fromkeys(("run_id", "trial", "selection", "epoch", "error"))
