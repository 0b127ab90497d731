"""Scoring caption files from Python. Each option is named as its flag is, with underscores."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novelcap.evaluation.from_files import CaptionFiles, Objects, Options
from novelcap.evaluation.image_table import image_table

if TYPE_CHECKING:
    import pandas as pd


def score(
    references: str | Path, results: str | Path, objects: Objects | None = None, *, subset: bool = False, **options: Any
) -> dict[str, float]:
    """The metrics of a results file, as `novelcap score --json` gives them."""
    files = CaptionFiles(Path(references), [Path(results)], Options(objects=objects, subset=subset, **options))
    scores = files.scorer(files.predictions[0])
    _warn([*files.notes, *files.warnings, *scores.warnings])
    return scores.metrics


def score_images(
    references: str | Path, results: str | Path, objects: Objects | None = None, **options: Any
) -> "pd.DataFrame":
    files = CaptionFiles(Path(references), [Path(results)], Options(objects=objects, **options))
    scores = files.scorer(files.predictions[0])
    _warn([*files.notes, *files.warnings, *scores.warnings])
    return image_table(files.predictions[0].captions, scores.per_image())


def compare(
    references: str | Path,
    results: Sequence[str | Path] | Mapping[str, str | Path | Sequence[str | Path]],
    objects: Objects | None = None,
    *,
    human: bool = False,
    tracks: Mapping[str, str] | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Several systems' scores and paired tests, as `novelcap compare --json` gives them.

    `results` are files, or a mapping from each system's name to its file or to its seeds' files. `tracks` maps names to
    tracks. The report is written only if `out` names a folder for it.
    """
    from novelcap.commands.compare import Comparison, name_systems

    if isinstance(results, Mapping):
        named = [(name, Path(file)) for name, files in results.items() for file in _listed(files)]
        paths, names = [path for _, path in named], [name for name, _ in named]
    else:
        paths, names = [Path(file) for file in _listed(results)], []
    systems = name_systems(paths, names, tracks or {})
    comparison = Comparison(Path(references), systems, Options(objects=objects, **options), human)
    summary = comparison.summary(comparison.write_report(Path(out)) if out else None)
    _warn([*summary["notes"], *summary["warnings"]])
    return summary


def _listed(files: str | Path | Sequence[str | Path]) -> Sequence[str | Path]:
    return [files] if isinstance(files, str | Path) else files


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
