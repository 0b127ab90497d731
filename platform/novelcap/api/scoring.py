"""Scoring caption files from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path


def score(
    references: str | Path,
    results: str | Path,
    objects: str | Path | Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    *,
    subset: bool = False,
) -> dict[str, float | None]:
    """The metrics of a COCO-format results file, in percent. One that needs Java is None without it."""
    from novelcap.evaluation.score_files import score_files

    return score_files(
        Path(references), Path(results), str(objects) if isinstance(objects, Path) else objects, subset
    ).metrics
