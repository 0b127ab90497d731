"""A plug-in's Python source, stored beside its weights so that the model loads where the plug-in is not installed."""

import shutil
from collections.abc import Mapping
from pathlib import Path

SOURCE = "source"


def save_source(modules: Mapping[str, Path], folder: Path) -> None:
    """Copies the modules' files into `folder`/source, laid out as on the import path."""
    for name, path in modules.items():
        stem = folder.joinpath(SOURCE, *name.split("."))
        target = stem / path.name if path.name == "__init__.py" else stem.with_suffix(".py")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
