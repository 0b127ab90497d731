"""The source of a user's captioner, detector or backbone, stored beside its weights so that it loads anywhere."""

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
from novelcap.inference.card import detectors_of, parts_of
from novelcap.models.saved_captioner import kind_of
from novelcap.registry import SOURCE
from novelcap.vision import saved_backbone, saved_detector

_SWAPPING_MODULES = threading.RLock()


def plugin_modules(card: dict[str, Any], root: Path) -> set[str]:
    """The modules of those of a model's parts that are a user's."""
    names = [kind_of(root / card["captioner"]), saved_backbone.read_description(root / card["backbone"])["family"]]
    names += [saved_detector.read_description(root / part)["kind"] for part in detectors_of(card)]
    return {name.partition(":")[0] for name in names if ":" in name}


def carried_modules(card: dict[str, Any], root: Path) -> dict[str, Path]:
    """The stored files, by module name. There are none if all of the model's parts are built in."""
    modules = {}
    for part in parts_of(card):
        folder = root / part / SOURCE
        for path in sorted(folder.rglob("*.py")):
            name = ".".join(path.relative_to(folder).with_suffix("").parts)
            modules[name.removesuffix(".__init__")] = path
    return modules


def plugin_imports(card: dict[str, Any], root: Path, trust_code: bool) -> Callable[[], AbstractContextManager[None]]:
    """The context in which to load and run a model's parts.

    With trust, their imports find the source that they carry. Without, they find only what the user has installed.
    """
    carried = carried_modules(card, root)
    if not carried:
        return nullcontext
    if trust_code:
        return _Importer(carried).active
    for module in sorted(plugin_modules(card, root)):
        if not _installed_file(module):
            raise UserError(
                f"The model has a plug-in, whose module {module} cannot be imported here. It carries its source, in "
                f"{SOURCE}/ of that part's folder. Running that is running its author's program: if you trust it, "
                "pass --trust-code (trust_code=True in Python or in MLflow's model_config)."
            )
    changed = [name for name, stored in carried.items() if _differs_from_installed(name, stored)]
    if changed:
        logging.getLogger(__name__).warning(
            f"warning: {examples(changed)} has changed since the model was trained, and the changed code is used. "
            "Pass --trust-code (trust_code=True in Python) to run the source that the model carries."
        )
    return nullcontext


def _differs_from_installed(name: str, stored: Path) -> bool:
    installed = _installed_file(name)
    return installed is not None and installed.read_bytes() != stored.read_bytes()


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
            if self in sys.meta_path:  # entered already
                yield
                return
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
