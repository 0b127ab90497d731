"""A plug-in's Python source, stored beside its weights so that the model loads where the plug-in is not installed."""

import importlib.abc
import importlib.util
import logging
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from novelcap.errors import UserError, examples
from novelcap.models import saved_captioner
from novelcap.registry import SOURCE

_SWAPPING_MODULES = threading.RLock()


def carried_modules(folder: Path) -> dict[str, Path]:
    """The stored files, by module name. There are none for a built-in model."""
    return {
        ".".join(path.relative_to(folder / SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in sorted((folder / SOURCE).rglob("*.py"))
    }


def kind_of(folder: Path) -> str:
    return saved_captioner.kind_of(folder)


def plugin_imports(folder: Path, trust_code: bool) -> Callable[[], AbstractContextManager[None]]:
    """The context in which to load and run the captioner in `folder`.

    With trust, its imports find the source that it carries. Without, they find only what the user has installed.
    """
    carried = carried_modules(folder)
    if not carried:
        return nullcontext
    if trust_code:
        return _Importer(carried).active
    if not _installed_file(module := kind_of(folder).partition(":")[0]):
        raise UserError(
            f"The model is a plug-in, and its module {module} cannot be imported here. It carries its source, in "
            f"{SOURCE}/ of its captioner's folder. Running that is running its author's program: if you trust it, "
            "pass --trust-code (trust_code=True in Python or in MLflow's model_config)."
        )
    changed = [
        name
        for name, stored in carried.items()
        if (installed := _installed_file(name)) and installed.read_bytes() != stored.read_bytes()
    ]
    if changed:
        logging.getLogger(__name__).warning(
            f"warning: {examples(changed)} has changed since the model was trained, and the changed code is used. "
            "Pass --trust-code (trust_code=True in Python) to run the source that the model carries."
        )
    return nullcontext


def _installed_file(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except ImportError:
        return None
    return Path(spec.origin) if spec and spec.origin and Path(spec.origin).is_file() else None


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports one model's modules, apart from any others of the same names.

    It holds the source in memory, since a model from MLflow lies in a folder that is gone after loading.
    """

    def __init__(self, carried: Mapping[str, Path]) -> None:
        self._files = {name: (path, path.read_bytes()) for name, path in carried.items()}
        self._top_names = {name.partition(".")[0] for name in carried}
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        with _SWAPPING_MODULES:
            others = self._take_modules()
            sys.modules.update(self._modules)
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self._modules = self._take_modules()
                sys.modules.update(others)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        has_children = any(other.startswith(f"{name}.") for other in self._files)
        if name not in self._files and not has_children:
            return None
        return ModuleSpec(name, self, is_package=has_children or self._files[name][0].name == "__init__.py")

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self._files:  # else it is a package without __init__.py
            path, source = self._files[module.__name__]
            module.__file__ = str(path)
            exec(compile(source, path, "exec"), vars(module))

    def _take_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in self._top_names}
