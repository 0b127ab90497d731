"""From a job file and overrides to validated settings for each table row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from novelcap.config import dotted, shipped
from novelcap.config.schema import Job
from novelcap.config.smoke import shrink
from novelcap.config.space import Space, load_space
from novelcap.config.validation import place_of, validate
from novelcap.config.yaml_reader import Document, parse_yaml, read_yaml
from novelcap.errors import UserError, nearest

# Rows of one table are scored on the same images, in one way, into one report.
JOB_WIDE = (
    "format",
    "name",
    "description",
    "rows",
    "smoke",
    "select",
    "evaluate",
    "data.held_out",
    "data.paired",
    "data.classes",
)


@dataclass(frozen=True)
class Row:
    """One line of a table: a fixed model, or the winner of a sweep over `space`."""

    name: str | None
    job: Job
    space: Space | None


@dataclass(frozen=True)
class JobFile:
    job: Job
    rows: list[Row]


def load_job(
    reference: str | Path,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    *,
    smoke: bool = False,
    only_rows: Sequence[str] = (),
) -> JobFile:
    path = shipped.find(str(reference), "jobs")
    document = _read_with_parents(path, [])
    changes = dict(overrides) if isinstance(overrides, Mapping) else dict(map(_parse_override, overrides))
    for key, value in (changes | ({"smoke": True} if smoke else {})).items():
        _override(document, key, value)
    job = validate(Job, document.value, document.places, str(path))
    for name in only_rows:
        if name not in job.rows:
            raise UserError(f"{path} has no row '{name}'. {nearest(name, job.rows)}")
    names: list[str | None] = [name for name in job.rows if not only_rows or name in only_rows]
    return JobFile(shrink(job), [_row(name, document, path) for name in names or [None]])


def with_settings(job: Job, changes: Mapping[str, Any], source: str = "a trial") -> Job:
    return shrink(validate(Job, dotted.apply(job.model_dump(), changes), {}, source))


def _row(name: str | None, document: Document, path: Path) -> Row:
    changes = dotted.flatten(document.value["rows"][name]) if name is not None else {}
    places = document.places | {key: place_of(f"rows.{name}.{key}", document.places, str(path)) for key in changes}
    _refuse_job_wide(changes, places, "a row")
    job = validate(Job, dotted.apply(document.value, changes | {"rows": {}}), places, str(path))
    _check_combination(job, places, str(path))
    if job.sweep is None:
        return Row(name, shrink(job), None)
    space = load_space(shipped.find(job.sweep.space, "search_spaces", path.parent), job)
    _refuse_job_wide(space.parameters, space.places, "a sweep", ("seeds", "sweep", "resources"))
    for key, values in space.extremes().items():
        for value in values:
            trial = validate(Job, dotted.apply(job.model_dump(), {key: value}), space.places, str(space.path))
            _check_combination(trial, space.places, str(space.path))
    return Row(name, shrink(job), space)


def _refuse_job_wide(
    changes: Mapping[str, Any], places: Mapping[str, str], who: str, also: tuple[str, ...] = ()
) -> None:
    for key in changes:
        if any(key == fixed or key.startswith(fixed + ".") for fixed in JOB_WIDE + also):
            raise UserError(f"{places[key]}: {who} cannot change {key}. Set it for the whole job.")


def _check_combination(job: Job, places: Mapping[str, str], source: str) -> None:
    def refuse(key: str, problem: str) -> None:
        raise UserError(f"{place_of(key, places, source)}: {problem}")

    known = ["captions", *job.data.corpora]
    for corpus in job.text.corpora:
        if corpus not in known:
            refuse(
                "text.corpora",
                f"text.corpora names '{corpus}', which data.corpora does not define. {nearest(corpus, known)}",
            )
    if len(set(job.seeds)) < len(job.seeds):
        refuse("seeds", "seeds holds a seed twice.")
    offered = {"f1_average", "accuracy", "novel"} if job.data.classes else {"f1_average", "cider"}
    if wrong := set(job.selection) - offered:
        refuse("select.metrics", f"this protocol has no {min(wrong)}. Choose among {', '.join(sorted(offered))}.")


def _read_with_parents(path: Path, children: list[Path]) -> Document:
    if path.resolve() in children:
        raise UserError(f"{path} extends itself.")
    own = read_yaml(path)
    parent = own.value.pop("extends", None)
    if isinstance(version := own.value.get("format"), int) and version > 1:
        raise UserError(f"{path} has format {version}, and this novelcap reads format 1. Upgrade novelcap.")
    base = Document({})
    if parent is not None:
        try:
            parent_path = shipped.find(str(parent), "jobs", path.parent)
        except UserError as error:
            raise UserError(f"{own.places['extends']}: {error}") from None
        base = _read_with_parents(parent_path, [*children, path.resolve()])
    # A name is not inherited, or a variant would write over its parent's report.
    value = dotted.apply(base.value | {"name": path.stem, "description": ""}, own.value)
    return Document(value, base.places | own.places)


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key:
        raise UserError(f"The override '{text}' must look like key=value, such as model.lambda=0.3.")
    return key, parse_yaml(value, f"override {key}").value


def _override(document: Document, key: str, value: Any) -> None:
    document.places[key] = "override"
    if not key.startswith("rows."):
        document.value = dotted.apply(document.value, {key: value})
        return
    rows = document.value.get("rows") or {}
    name = max((name for name in rows if key.startswith(f"rows.{name}.")), key=len, default=None)
    if name is None:
        raise UserError(f"The override {key} names no row. Write rows.ROW.SETTING=value. {nearest(key[5:], rows)}")
    rows[name] = dotted.flatten(rows[name]) | {key.removeprefix(f"rows.{name}."): value}
