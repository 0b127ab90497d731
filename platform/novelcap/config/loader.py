"""From a job file and overrides to validated settings for each table row."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from novelcap.config import dotted, shipped
from novelcap.config.schema import Job
from novelcap.config.schema.job import job_name_from
from novelcap.config.smoke import shrink
from novelcap.config.space import Space, load_space
from novelcap.config.validation import location_of, validate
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
    "data.benchmark",
    "data.benchmark_options",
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

    @property
    def partial(self) -> bool:
        """Whether some of the job's rows are left out, as by --row."""
        return len(self.rows) < len(self.job.rows)


def load_job(
    reference: str | Path | Mapping[str, Any],
    overrides: Sequence[str] | Mapping[str, Any] = (),
    *,
    smoke: bool = False,
    only_rows: Sequence[str] = (),
) -> JobFile:
    """Reads and checks a job.

    Args:
        reference: A file, a shipped job's name, or the settings themselves.
        overrides: Settings that replace the job's, as `key=value` or by dotted path.
        smoke: Whether to shrink it as `--smoke` does.
        only_rows: The rows to keep, or none for all.

    Example:
        >>> load_job("demo", ["train.epochs=2"]).rows
    """
    if isinstance(reference, Mapping):
        path = Path("job")  # its default name. What it extends or sweeps is looked for in the current folder.
        own = Document(deepcopy(dict(reference)), dict.fromkeys(reference, "job"))
    else:
        path = shipped.find(str(reference), "jobs")
        own = read_yaml(path)
    document = _with_parents(own, path, [])
    changes = dict(overrides) if isinstance(overrides, Mapping) else dict(map(_parse_override, overrides))
    for key, value in (changes | ({"smoke": True} if smoke else {})).items():
        _override(document, key, value)
    job = validate(Job, document.value, document.locations, str(path))
    for name in only_rows:
        if name not in job.rows:
            raise UserError(f"{path} has no row '{name}'. {nearest(name, job.rows)}")
    names: list[str | None] = [name for name in job.rows if not only_rows or name in only_rows]
    return JobFile(shrink(job), [_row(name, document, path) for name in names or [None]])


def with_settings(job: Job, changes: Mapping[str, Any], source: str = "a trial") -> Job:
    return shrink(validate(Job, dotted.apply(job.model_dump(), changes), {}, source))


def _row(name: str | None, document: Document, path: Path) -> Row:
    changes = dotted.flatten(document.value["rows"][name]) if name is not None else {}
    locations = document.locations | {
        key: location_of(f"rows.{name}.{key}", document.locations, str(path)) for key in changes
    }
    _refuse_job_wide(changes, locations, "a row")
    job = validate(Job, dotted.apply(document.value, changes | {"rows": {}}), locations, str(path))
    _check_combination(job, locations, str(path))
    if job.sweep is None:
        return Row(name, shrink(job), None)
    space = load_space(shipped.find(job.sweep.space, "search_spaces", path.parent), job)
    _refuse_job_wide(space.parameters, space.locations, "a sweep", ("seeds", "sweep", "resources", "predictions"))
    for key, values in space.extremes().items():
        for value in values:
            trial = validate(Job, dotted.apply(job.model_dump(), {key: value}), space.locations, str(space.path))
            _check_combination(trial, space.locations, str(space.path))
    return Row(name, shrink(job), space)


def _refuse_job_wide(
    changes: Mapping[str, Any], locations: Mapping[str, str], who: str, also: tuple[str, ...] = ()
) -> None:
    for key in changes:
        if any(key == fixed or key.startswith(fixed + ".") for fixed in JOB_WIDE + also):
            raise UserError(f"{locations[key]}: {who} cannot change {key}. Set it for the whole job.")


def _check_combination(job: Job, locations: Mapping[str, str], source: str) -> None:
    def refuse(key: str, problem: str) -> None:
        raise UserError(f"{location_of(key, locations, source)}: {problem}")

    known = ["captions", *job.data.corpora]
    for corpus in job.text.corpora:
        if corpus not in known:
            refuse(
                "text.corpora",
                f"text.corpora names '{corpus}', which data.corpora does not define. {nearest(corpus, known)}",
            )
    if len(set(job.seeds)) < len(job.seeds):
        refuse("seeds", "seeds holds a seed twice.")


def _with_parents(own: Document, path: Path, children: list[Path]) -> Document:
    if path.resolve() in children:
        raise UserError(f"{path} extends itself.")
    parent = own.value.pop("extends", None)
    version = own.value.get("format")
    if isinstance(version, int) and version > 1:
        raise UserError(f"{path} has format {version}, and this novelcap reads format 1. Upgrade novelcap.")
    base = Document({})
    if parent is not None:
        try:
            parent_path = shipped.find(str(parent), "jobs", path.parent)
        except UserError as error:
            raise UserError(f"{own.locations['extends']}: {error}") from None
        base = _with_parents(read_yaml(parent_path), parent_path, [*children, path.resolve()])
    # A name is not inherited, or a variant would write over its parent's report.
    value = dotted.apply(base.value | {"name": job_name(path), "description": ""}, own.value)
    return Document(value, base.locations | {"name": str(path)} | own.locations)


def job_name(path: Path) -> str:
    """The name of a job that gives none: `my pets.yaml` is my-pets."""
    return job_name_from(path.stem)


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key:
        raise UserError(f"The override '{text}' must look like key=value, such as model.lambda=0.3.")
    return key, parse_yaml(value, f"override {key}").value


def _override(document: Document, key: str, value: Any) -> None:
    document.locations[key] = "override"
    if not key.startswith("rows."):
        document.value = dotted.apply(document.value, {key: value})
        return
    rows = document.value.get("rows") or {}
    name = max((name for name in rows if key.startswith(f"rows.{name}.")), key=len, default=None)
    if name is None:
        raise UserError(f"The override {key} names no row. Write rows.ROW.SETTING=value. {nearest(key[5:], rows)}")
    rows[name] = dotted.flatten(rows[name]) | {key.removeprefix(f"rows.{name}."): value}
