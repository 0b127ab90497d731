"""Scores for each image: as a mapping, as a frame and as a file."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from novelcap.errors import UserError
from novelcap.evaluation.predictions import coco_id
from novelcap.evaluation.run_result import ImageScores
from novelcap.storage.places import atomic

if TYPE_CHECKING:
    import pandas as pd

_SUFFIXES = (".csv", ".json", ".jsonl", ".parquet")


def image_scores(ids: Sequence[str], columns: Mapping[str, np.ndarray]) -> ImageScores:
    """From each metric's values in the order of `ids`. Those that are not finite are left out."""
    scores: ImageScores = {key: {} for key in ids}
    for name, values in columns.items():
        if np.shape(values) != (len(ids),):
            raise UserError(f"The metric {name}'s per_image must give one number for each of the {len(ids):,} images.")
        for key, value in zip(ids, values.tolist(), strict=True):
            if math.isfinite(value):
                scores[key][name] = value
    return scores


def image_table(captions: Mapping[str, str], scores: ImageScores) -> "pd.DataFrame":
    """A row for each scored image under its `image_id`, with its `caption` and a column for each metric."""
    import pandas as pd

    numbers = [coco_id(key) for key in scores]
    ids = numbers if all(isinstance(number, int) for number in numbers) else list(scores)
    table = pd.DataFrame(list(scores.values()), index=pd.Index(ids, name="image_id"))
    table.insert(0, "caption", [captions[key] for key in scores], allow_duplicates=True)
    return table


def check_table_path(path: Path, inputs: Sequence[Path]) -> None:
    """Refuses a file that `write_image_table` could not write, or that would replace one of the `inputs`."""
    if path.suffix.lower() not in _SUFFIXES or path.is_dir():
        raise UserError(f"--per-image {path} must be a file whose name ends in one of {', '.join(_SUFFIXES)}.")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise UserError(f"--per-image {path} would replace a file that is being scored. Name another.")


def write_image_table(table: "pd.DataFrame", path: Path) -> None:
    """In the format that the file's name ends in."""
    table, suffix = table.reset_index(), path.suffix.lower()
    with atomic(path) as scratch:
        if suffix == ".csv":
            table.map(_as_text).to_csv(scratch, index=False)
        elif suffix == ".parquet":
            table.to_parquet(scratch, index=False)
        else:
            table.to_json(scratch, orient="records", lines=suffix == ".jsonl")


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run these as formulas."""
    return "'" + cell if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
