"""What a submitted job takes along: novelcap's code, the job with its spaces, and the user's own code."""

import importlib.util
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from novelcap.cache.source import user_modules
from novelcap.config import shipped
from novelcap.config.loader import JobFile, Row
from novelcap.config.standalone import standalone_job
from novelcap.config.yaml_reader import as_yaml
from novelcap.errors import UserError
from novelcap.package import PACKAGE_FOLDER
from novelcap.storage.files import write_json, write_text

FORMAT = 1
REQUEST, JOB = "request.json", "job.yaml"
_SKIPPED = shutil.ignore_patterns("__pycache__", ".*")


def write_bundle(
    folder: Path, file: JobFile, arguments: Sequence[str], variables: Mapping[str, str], only_rows: Sequence[str] = ()
) -> dict[str, Any]:
    """Returns Ray's runtime environment. Settings travel in files, as a command line would show their passwords.

    Every row goes along, so that the driver can tell a run of `only_rows` from a run of the whole job.
    """
    package = shutil.copytree(PACKAGE_FOLDER, folder / "code" / "novelcap", ignore=_SKIPPED)
    shutil.copytree(shipped.folder("dashboards"), package / "shipped" / "dashboards", dirs_exist_ok=True)
    work = folder / "job"
    work.mkdir()
    write_text(work / JOB, as_yaml(standalone_job(file, work)))
    arguments = [*arguments, *(f"--row={name}" for name in only_rows)]
    write_json(work / REQUEST, {"format": FORMAT, "arguments": arguments, "variables": dict(variables)})
    rows = [row for row in file.rows if not only_rows or row.name in only_rows]
    own = [_copy_package(name, folder / "code") for name in sorted(_own_packages(rows))]
    return {"working_dir": str(work), "py_modules": [str(package), *map(str, own)]}


def _own_packages(rows: Sequence[Row]) -> set[str]:
    """The top-level packages of the user's parts, and of the user's modules that those import."""
    references = []
    for row in rows:
        job = row.job
        references += [job.model.kind, job.detector.kind, job.backbone.name, job.data.benchmark, *job.evaluate.metrics]
        if row.space:
            for setting in ("model.kind", "detector.kind", "backbone.name"):
                references += row.space.extremes().get(setting, [])
    modules = {name.partition(":")[0] for name in references if name and ":" in name}
    packages = {name.partition(".")[0] for name in modules}
    for name in packages:
        if not name.isidentifier() or importlib.util.find_spec(name) is None:
            raise UserError(f"Cannot find {name} to send along. Install it, or add its folder to PYTHONPATH.")
    return (packages | {name.partition(".")[0] for name in user_modules(modules)}) - {"novelcap"}


def _copy_package(name: str, folder: Path) -> Path:
    spec = importlib.util.find_spec(name)
    assert spec
    if spec.submodule_search_locations:
        return Path(shutil.copytree(next(iter(spec.submodule_search_locations)), folder / name, ignore=_SKIPPED))
    return Path(shutil.copy(str(spec.origin), folder))
