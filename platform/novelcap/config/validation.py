"""Turns pydantic's findings into one message with the file, the line and the mend."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from novelcap.config.dotted import unknown_setting
from novelcap.errors import UserError

_MAX_PROBLEMS, _MAX_LINE = 5, 600
M = TypeVar("M", bound=BaseModel)


def validate(
    model: type[M],
    tree: Any,
    locations: Mapping[str, str],
    source: str,
    unknown: Callable[[str], str] = unknown_setting,
) -> M:
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        lines: dict[str, str] = {}
        for problem in error.errors():
            path = _path(tree, problem["loc"], problem["type"] == "missing")
            if problem["type"] == "extra_forbidden":
                text = unknown(_first_leaf(path, problem["input"]))
            elif problem["type"] == "missing":
                text = f"{path} is required."
            elif problem["type"] == "value_error":
                text = f"{path or 'the file'}: {problem['msg'].removeprefix('Value error, ')}."
            elif problem["type"] == "model_type":
                text = f"{path} is {problem['input']!r:.60}, but it is a section that holds `key: value` settings."
            else:
                text = f"{path} is {problem['input']!r:.60}, but {problem['msg'].replace('Input', 'it', 1)}."
            lines.setdefault(path, f"{location_of(path, locations, source)}: {text}")
        shown = [line[:_MAX_LINE] for line in lines.values()][:_MAX_PROBLEMS]
        if len(lines) > len(shown):
            shown.append(f"{len(lines) - len(shown):,} more problems follow.")
        raise UserError("\n".join(shown)) from None


def location_of(path: str, locations: Mapping[str, str], source: str) -> str:
    """Where `path`, something under it, or else its nearest section was written."""
    while path:
        if locations.get(path):
            return locations[path]
        for key, location in locations.items():
            if key.startswith(path + "."):
                return location
        path = path.rpartition(".")[0]
    return source


def _path(tree: Any, location: tuple[int | str, ...], missing: bool) -> str:
    """The part of `location` that the user wrote, without list indexes and pydantic's names for union members."""
    parts = []
    for part in location:
        if not isinstance(tree, dict) or (part not in tree and not missing):
            break
        parts.append(str(part))
        tree = tree.get(part)
    return ".".join(parts)


def _first_leaf(path: str, value: Any) -> str:
    while isinstance(value, dict) and value:
        key, value = next(iter(value.items()))
        path += f".{key}"
    return path
