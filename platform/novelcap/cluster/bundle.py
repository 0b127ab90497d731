"""What a submitted job takes along: novelcap's code, the job with its spaces, and the user's own models."""

import importlib.util
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from novelcap.config import dotted, shipped
from novelcap.config.loader import JobFile
from novelcap.errors import UserError
from novelcap.package import PACKAGE_FOLDER
from novelcap.storage.files import write_json, write_text

FORMAT = 1
REQUEST, JOB = "request.json", "job.yaml"
_SKIPPED = shutil.ignore_patterns("__pycache__", ".*")


def write_bundle(folder: Path, file: JobFile, arguments: Sequence[str], variables: Mapping[str, str]) -> dict[str, Any]:
    """Returns Ray's runtime environment. Settings travel in files, as a command line would show their passwords."""
    package = shutil.copytree(PACKAGE_FOLDER, folder / "code" / "novelcap", ignore=_SKIPPED)
    shutil.copytree(shipped.folder("dashboards"), package / "shipped" / "dashboards", dirs_exist_ok=True)
    (work := folder / "job").mkdir()
    write_text(work / JOB, yaml.safe_dump(_standalone(file, work), sort_keys=False, allow_unicode=True))
    write_json(work / REQUEST, {"format": FORMAT, "arguments": list(arguments), "variables": dict(variables)})
    own = [_own_code(name, folder / "code") for name in sorted(_own_packages(file))]
    return {"working_dir": str(work), "py_modules": [str(package), *map(str, own)]}


def _standalone(file: JobFile, folder: Path) -> dict[str, Any]:
    """The settings with nothing left to inherit, and with each search space copied beside them."""
    names: dict[Path, str] = {}
    settings, rows = file.job.model_dump(), {}
    for row in file.rows:
        changes = dotted.flatten(settings["rows"][row.name]) if row.name else {}
        if row.space:
            path = row.space.path.resolve()
            name = names.setdefault(path, f"spaces/{len(names)}/{path.name}")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
            changes["sweep.space"] = name
        if row.name:
            rows[row.name] = changes
        else:
            settings = dotted.apply(settings, changes)
    return settings | {"rows": rows}


def _own_packages(file: JobFile) -> set[str]:
    kinds = [row.job.model.kind for row in file.rows]
    kinds += [kind for row in file.rows if row.space for kind in row.space.extremes().get("model.kind", [])]
    return {kind.partition(":")[0].partition(".")[0] for kind in kinds if ":" in kind} - {"novelcap"}


def _own_code(name: str, folder: Path) -> Path:
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    if spec is None:
        raise UserError(f"model.kind: cannot find {name} to send along. Install it, or add its folder to PYTHONPATH.")
    if spec.submodule_search_locations:
        return Path(shutil.copytree(next(iter(spec.submodule_search_locations)), folder / name, ignore=_SKIPPED))
    return Path(shutil.copy(str(spec.origin), folder))
