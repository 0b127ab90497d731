"""The source code that counts in a key: a model's own, and every module of the user's that a plug-in imports.

The rest of novelcap counts through the version number that each stage declares, and installed libraries do not count.
Source is compared as syntax trees, so comments, layout, docstrings and the wording of errors make no difference.
"""

import ast
import copy
import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path

from novelcap.errors import UserError

_MODELS = "novelcap.models."
# Every captioner imports these, and the stages' versions answer for them.
_AROUND_MODELS = {"contract", "registry", "saved_captioner", "settings", "spelling", "text_batch"}


@dataclass(frozen=True)
class _Module:
    name: str
    path: Path
    source: bytes

    @property
    def built_in(self) -> bool:
        return self.name.partition(".")[0] == "novelcap"


# Python runs a module as it was when imported, whatever has happened to its file since.
_as_imported: dict[str, tuple[ModuleSpec | None, _Module]] = {}


def source_digest(names: Iterable[str]) -> str:
    """Of the named modules and those that they import, as this process runs them."""
    return _digest(tuple(_reachable(names)))


def user_modules(names: Iterable[str]) -> dict[str, Path]:
    """The files of the named modules and of the user's modules that they import, by module name."""
    return {module.name: module.path for module in _reachable(names) if not module.built_in}


def write_user_modules(names: Iterable[str], folder: Path) -> None:
    """Writes those modules, as this process runs them, so that they can be imported from `folder`."""
    for module in _reachable(names):
        if not module.built_in:
            stem = folder.joinpath(*module.name.split("."))
            target = stem / "__init__.py" if module.path.name == "__init__.py" else stem.with_suffix(".py")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(module.source)


def refuse_edited(names: Iterable[str]) -> None:
    """In a notebook, an edited file would otherwise be answered with the results of the module that is in memory."""
    for module in _reachable(names):
        on_disk = _Module(module.name, module.path, module.path.read_bytes())
        if on_disk != module and _digest((on_disk,)) != _digest((module,)):
            raise UserError(f"{module.path} has changed since Python imported it. Reload it, or restart Python.")


def _reachable(names: Iterable[str]) -> list[_Module]:
    waiting = list(names)
    plugin_packages = {name.partition(".")[0] for name in waiting}
    modules: dict[str, _Module | None] = {}
    while waiting:
        name = waiting.pop()
        if name not in modules:
            modules[name] = module = _read(name) if _counts(name, plugin_packages) else None
            if module:
                waiting += _imports(module)
    return [module for _, module in sorted(modules.items()) if module]


def _counts(name: str, plugin_packages: set[str]) -> bool:
    package = name.partition(".")[0]
    if package == "novelcap":
        return name.startswith(_MODELS) and name.removeprefix(_MODELS) not in _AROUND_MODELS
    is_foreign = package in ("", "__main__") or package in sys.stdlib_module_names
    path = None if is_foreign else _file_of(name)
    if not path:
        return False
    return package in plugin_packages or {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _read(name: str) -> _Module | None:
    # Reloading a module gives it a new spec.
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or name not in _as_imported or _as_imported[name][0] is not spec:
        path = _file_of(name)
        if not path:
            return None
        _as_imported[name] = spec, _Module(name, path, path.read_bytes())
    return _as_imported[name][1]


def _file_of(name: str) -> Path | None:
    """Found without importing the module, since some take seconds to import."""
    package, *rest = name.split(".")
    spec = (
        getattr(sys.modules[package], "__spec__", None) if package in sys.modules else importlib.util.find_spec(package)
    )
    if spec is None:
        return None
    candidates = [Path(spec.origin)] if spec.origin and not rest else []
    if rest:
        for folder in spec.submodule_search_locations or []:
            candidates += [Path(folder, *rest, "__init__.py"), Path(folder, *rest).with_suffix(".py")]
    return next((path for path in candidates if path.suffix == ".py" and path.is_file()), None)


@lru_cache(maxsize=1024)
def _parse(module: _Module) -> ast.Module:
    try:
        return ast.parse(module.source, module.path)
    except SyntaxError as error:
        raise UserError(f"{module.path}, line {error.lineno}: {error.msg}.") from None


@lru_cache(maxsize=1024)
def _imports(module: _Module) -> list[str]:
    """Every name that may be a module which this one loads, its own package included."""
    parent = module.name.rpartition(".")[0]
    package = module.name if module.path.name == "__init__.py" else parent
    names = [parent]
    for node in ast.walk(_parse(module)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names


@lru_cache(maxsize=256)
def _digest(modules: tuple[_Module, ...]) -> str:
    # Numbered across all modules, so that a plug-in which overrides one still shows that it does.
    private = dict.fromkeys(name for module in modules if module.built_in for name in _private_functions(module))
    numbered = {name: f"_{number}" for number, name in enumerate(private)}
    content = hashlib.sha256()
    for module in modules:
        tree = _Essentials(numbered, module.built_in).generic_visit(copy.deepcopy(_parse(module)))
        content.update(f"{'' if module.built_in else module.name}\n{ast.unparse(tree)}\n".encode())
    return content.hexdigest()[:20]


def _private_functions(module: _Module) -> Iterator[str]:
    for node in ast.walk(_parse(module)):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("_") and not node.name.startswith("__"):
            yield node.name


class _Essentials(ast.NodeTransformer):
    """Takes out of a module what cannot change its results."""

    def __init__(self, new_names: dict[str, str], built_in: bool) -> None:
        self.new_names, self.built_in = new_names, built_in

    def visit(self, node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            return None  # a docstring
        if self.built_in and isinstance(node, ast.Import | ast.ImportFrom):
            return None  # so that moving a file changes no key
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            node.exc.args = [argument for argument in node.exc.args if not _is_text(argument)]
        for field in ("name", "id", "attr"):
            name = getattr(node, field, "")
            if name in self.new_names:
                setattr(node, field, self.new_names[name])
        return self.generic_visit(node)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
