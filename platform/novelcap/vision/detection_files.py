"""Reads someone else's detections: for each image, its labels and their scores. Boxes are not needed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from novelcap.data.readers import tables
from novelcap.data.readers.common import image_id, some_names
from novelcap.data.readers.fields import FILES, IDS, Fields, present
from novelcap.data.readers.records import Record
from novelcap.errors import UserError, cause_of
from novelcap.storage.places import is_remote, place
from novelcap.storage.text_files import parse_json_or_lines, read_text

# Each list is in order of preference, so a label's name comes before its number.
_IMAGE = [*FILES, *IDS, "id"]
_LABEL = """
    label_name class_name category_name name label labels class classes category word object
    category_id class_id label_id objects_id prediction_string
""".split()  # noqa: SIM905
_SCORE = ["score", "scores", "confidence", "conf", "probability", "prob", "objects_conf"]
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_WANTED = "Each detection needs an image, a label and a score, as in `image_id,label,score`."


Scores = dict[str, dict[str, float]]  # by image and label, the best of its boxes


class _Columns(Fields):
    """Has the readers of tables look for a label where they would look for a caption."""

    def image_fields(self, names: Sequence[str]) -> list[str]:
        return present(_IMAGE, names)

    def caption_fields(self, names: Sequence[str]) -> list[list[str]]:
        return [[name] for name in present(_LABEL, names)]


def read_detections(path: Path) -> tuple[Scores, list[Any]]:
    """From COCO's results, a table, or a folder with an .npz for each image. Also the file's `categories`, if any."""
    file_names: dict[str, str] = {}
    categories: list[Any] = []
    records: Iterable[Record]
    if path.is_dir():
        records = _from_arrays(path)
    elif path.suffix.lower() == ".parquet":
        records = _numbered(tables.parquet_rows(path), f"{path}, row")
    elif path.suffix.lower() in _WORKBOOKS:
        records, _ = tables.workbook_records(path, _Columns("results"))
    else:
        text = read_text(path)
        if text.lstrip()[:1] in ("[", "{", ""):
            items, file_names, categories = _json_parts(parse_json_or_lines(text, path), path)
            records = _numbered(items, f"{path}, record")
        else:
            _columns_of(re.split(r"""["' ]*[,\t;|]["' ]*""", _first_line(text)), str(path))
            records = tables.text_records(text, path, _Columns("results"))
    # An image that is listed and has no detection was looked at all the same.
    scores: Scores = {name: {} for name in file_names.values()}
    columns: dict[tuple[str, ...], tuple[str, str, str | None]] = {}
    for where, values in records:
        names = tuple(values)
        if names not in columns:
            columns[names] = _columns_of(names, where)
        image_column, label_column, score_column = columns[names]
        image = image_id(values[image_column], where)
        best = scores.setdefault(file_names.get(image, image), {})
        for label, score in _pairs(values[label_column], values[score_column] if score_column else None, where):
            best[label] = max(score, best.get(label, 0.0))
    if not any(scores.values()):
        raise UserError(f"{path} holds no detections. {_WANTED}")
    return scores, categories


def label_id(value: Any) -> str:
    """One spelling for 24, "24" and 24.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(value).strip())


def _first_line(text: str) -> str:
    lines = (line.strip(" \"'\r") for line in text[:10_000].splitlines())
    return next((line for line in lines if line and not line.startswith("#")), "")


def _numbered(items: list[Any], prefix: str) -> Iterator[Record]:
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise UserError(f"{prefix} {number} is {item!r:.40}. {_WANTED}")
        yield Record(f"{prefix} {number}", item)


def _json_parts(content: Any, path: Path) -> tuple[list[Any], dict[str, str], list[Any]]:
    """The records, each image's file name by its id, and the categories. Only COCO's whole layout has the last two."""
    if not isinstance(content, dict) or "annotations" not in content:
        return content if isinstance(content, list) else [content], {}, []
    parts = [content.get(name, []) for name in ("annotations", "images", "categories")]
    if not all(isinstance(part, list) for part in parts):
        raise UserError(f"{path}: `annotations`, `images` and `categories` must be lists, as in COCO's files.")
    annotations, images, categories = parts
    file_names = {}
    for where, image in _numbered(images, f"{path}, image"):
        number = image_id(image.get("id"), where)
        file_names[number] = str(image.get("file_name") or number)
    return annotations, file_names, categories


def _from_arrays(folder: Path) -> Iterator[Record]:
    """As bottom-up attention's extractors write them, beside each image's features."""
    if is_remote(folder):
        raise UserError(f"A folder in detector.scores must be on this machine, and {folder} is not.")
    for name in sorted(place(folder).stamps()):
        if not name.endswith(".npz"):
            continue
        try:
            with np.load(folder / name) as archive:
                wanted = present([*_LABEL, *_SCORE], list(archive))
                values = {key: archive[key].ravel().tolist() if key in wanted else None for key in archive}
        except (OSError, ValueError, EOFError, BadZipFile) as error:
            raise UserError(f"Cannot read the detections in {folder / name}: {cause_of(error)}") from error
        yield Record(str(folder / name), values | {"file_name": name.removesuffix(".npz")})


def _columns_of(names: Sequence[str], where: str) -> tuple[str, str, str | None]:
    """The fields of the image, the label and the score. Open Images' PredictionString holds its own scores."""
    images, labels, scores = present(_IMAGE, names), present(_LABEL, names), present(_SCORE, names)
    is_packed = bool(present(["prediction_string"], labels[:1]))
    for what, has_it in (("image", images), ("label", labels), ("score", scores or is_packed)):
        if not has_it:
            raise UserError(f"{where} has no {what}. It has: {some_names(names)}. {_WANTED}")
    return images[0], labels[0], None if is_packed else scores[0]


def _pairs(labels: Any, scores: Any, where: str) -> Iterator[tuple[str, float]]:
    """A record's labels and scores: one of each, a list of each, or a PredictionString."""
    if scores is None and isinstance(labels, str):
        parts = labels.split()
        if len(parts) % 6:
            raise UserError(f"{where}: {labels!r:.40} has no score. {_WANTED}")
        labels, scores = parts[::6], parts[1::6]
    elif not isinstance(labels, list):
        labels, scores = [labels], [scores]
    if not isinstance(scores, list) or len(scores) != len(labels):
        raise UserError(f"{where}: give one score for each of its {len(labels)} labels.")
    for label, score in zip(labels, scores, strict=True):
        if label not in (None, ""):
            yield label_id(label), _probability(score, where)
        elif score not in (None, ""):
            raise UserError(f"{where} has a score and no label. {_WANTED}")


def _probability(score: Any, where: str) -> float:
    try:
        if 0 <= float(score) <= 1:
            return float(score)
    except (TypeError, ValueError):
        pass
    raise UserError(f"{where}: the score {score!r:.40} is no probability. Give a number from 0 to 1.")
