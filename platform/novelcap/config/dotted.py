"""Dotted paths: the one way to name a setting in a file, an override, a space and MLflow."""

import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from novelcap.config.schema import Job, Model
from novelcap.config.schema.job import model_section
from novelcap.errors import nearest

# Their keys are the user's own words, which may hold dots; and a new value replaces the old one whole.
WHOLE = ("data.held_out", "rows")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        path = prefix + key
        if isinstance(value, dict) and value and path not in WHOLE:
            flat.update(flatten(value, path + "."))
        else:
            flat[path] = value
    return flat


def apply(tree: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `tree` with `changes`, nested or dotted, merged in."""
    merged = dict(tree)
    for path, value in flatten(changes).items():
        *parents, leaf = path.split(".")
        node = merged
        for parent in parents:
            node[parent] = dict(node[parent]) if isinstance(node.get(parent), dict) else {}
            node = node[parent]
        if value != {} or path in WHOLE or not isinstance(node.get(leaf), dict):
            node[leaf] = value
    return merged


def setting_names(model: type[BaseModel] = Job, prefix: str = "") -> list[str]:
    """Every dotted path of a job, with * where the user chooses the name."""
    names = []
    for name, field in model.model_fields.items():
        path = prefix + (field.alias or name)
        names.append(path)
        for suffix, kind in sections_of(field):
            if suffix:
                names.append(path + suffix)
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                names += setting_names(kind, f"{path}{suffix}.")
    return names


def sections_of(field: FieldInfo) -> Iterator[tuple[str, Any]]:
    """The types that a field can hold, each with `.*` if it stands under a name that the user chooses."""
    if field.annotation is Model:
        yield "", model_section()
        return
    union = typing.get_origin(field.annotation) in (typing.Union, types.UnionType)
    for kind in typing.get_args(field.annotation) if union else [field.annotation]:
        yield (".*", typing.get_args(kind)[1]) if typing.get_origin(kind) is dict else ("", kind)


def unknown_setting(path: str) -> str:
    # The same last word in another section is the likeliest slip, as `lambda` for `model.lambda`.
    names = setting_names()
    same_leaf = [name for name in names if name.endswith("." + path.rsplit(".", 1)[-1])]
    hint = nearest(path, same_leaf) if same_leaf else ""
    return f"there is no setting '{path}'. {hint or nearest(path, names)}"


def setting_text(path: str, value: Any) -> str:
    """A setting in a run's name, such as `λ=0.2`."""
    if isinstance(value, list):
        value = "+".join(map(str, value))
    elif isinstance(value, float):
        value = f"{value:.3g}"
    return f"{'λ' if path == 'model.lambda' else path}={value}"
