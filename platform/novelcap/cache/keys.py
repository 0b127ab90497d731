"""What a stage's key is made from: settings, files and code."""

import ast
import hashlib
import importlib.util
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

# Plumbing, and modules whose effect reaches a key by value: the settings, and the data set's content.
_NOT_HASHED = (
    "config",
    "errors",
    "files",
    "sending",
    "storage",
    "data.dataset",
    "pipeline.keys",
    "pipeline.stage",
    "pipeline.store",
)


def digest(value: Any) -> str:
    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return hashlib.sha256(item.tobytes()).hexdigest()
        return (
            sorted(item) if isinstance(item, set) else item.model_dump() if hasattr(item, "model_dump") else vars(item)
        )

    return hashlib.sha256(json.dumps(value, sort_keys=True, default=plain).encode()).hexdigest()[:20]


def code_digest(modules: Iterable[str]) -> str:
    """Covers the modules and all that they import from their own package or novelcap. Comments do not count."""
    found: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name], imported = _read_module(name)
            waiting += imported
    return digest(found)


@cache
def _read_module(name: str) -> tuple[str, list[str]]:
    path = _source_of(name)
    if path is None:
        return "", []
    tree = ast.parse(path.read_bytes())
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            imported += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    wanted = [each for each in imported if _is_hashed(each, name.partition(".")[0]) and _source_of(each)]
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), wanted


def _is_hashed(name: str, own_package: str) -> bool:
    top, _, rest = name.partition(".")
    if top == "novelcap":
        return bool(rest) and not any(f"{rest}.".startswith(f"{skipped}.") for skipped in _NOT_HASHED)
    return top == own_package


@cache
def _source_of(name: str) -> Path | None:
    """Found without importing it, since some modules take seconds to import."""
    top, *rest = name.split(".")
    spec = importlib.util.find_spec(top) if top != "__main__" else None
    if spec is None:
        return None
    candidates = [Path(spec.origin)] if spec.origin and not rest else []
    for folder in spec.submodule_search_locations or []:
        candidates += [Path(folder, *rest, "__init__.py"), *([Path(folder, *rest).with_suffix(".py")] if rest else [])]
    return next((path for path in candidates if path.suffix == ".py" and path.is_file()), None)


def non_defaults(settings: BaseModel, **selection: Any) -> dict[str, Any]:
    """Settings as a key holds them. Defaults are left out, so that adding a setting changes no key."""
    return settings.model_dump(exclude_defaults=True, **selection)
