"""Which code and data a result came from."""

import platform
import subprocess
from functools import cache
from importlib.metadata import version
from typing import Any

from novelcap.data.dataset import Dataset
from novelcap.errors import redact
from novelcap.package import PACKAGE_FOLDER, __version__

_LIBRARIES = ("torch", "torchvision", "timm", "numpy", "pillow", "ray", "optuna", "mlflow", "pycocoevalcap")


def provenance(dataset: Dataset) -> dict[str, str]:
    return code_versions() | {f"data.{split}": dataset.digest(split) for split in ("train", "val", "test")}


@cache
def code_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in _LIBRARIES}
    return {"novelcap": __version__, "python": platform.python_version()} | _commit() | libraries


def without_passwords(settings: Any) -> Any:
    if isinstance(settings, dict):
        return {key: without_passwords(each) for key, each in settings.items()}
    return redact(settings) if isinstance(settings, str) else settings


def _commit() -> dict[str, str]:
    checkout = PACKAGE_FOLDER.parents[1]
    if PACKAGE_FOLDER.parent.name != "platform" or not (checkout / ".git").exists():
        return {}
    try:
        done = subprocess.run(
            ["git", "describe", "--always", "--dirty", "--abbrev=12"], cwd=checkout, capture_output=True, text=True
        )
    except OSError:
        return {}
    return {"commit": done.stdout.strip()} if done.stdout.strip() else {}
