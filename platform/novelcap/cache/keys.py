"""Digests of the settings and data that a stage's key is made from."""

import hashlib
import json
from typing import Any

import numpy as np
from pydantic import BaseModel


def digest(value: Any) -> str:
    """Of JSON values, arrays, sets, settings and dataclasses, nested in any way."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_as_json).encode()).hexdigest()[:20]


def non_defaults(settings: BaseModel, **selection: Any) -> dict[str, Any]:
    """Settings as a key holds them. Defaults are left out, so that adding a setting changes no key."""
    return settings.model_dump(exclude_defaults=True, **selection)


def without(value: Any, names: set[str]) -> Any:
    """`value` without the settings of these names, at any depth."""
    if isinstance(value, BaseModel):
        value = non_defaults(value)
    if not isinstance(value, dict):
        return value
    kept = {name: without(inner, names) for name, inner in value.items() if name not in names}
    return {name: inner for name, inner in kept.items() if not (isinstance(inner, dict) and not inner)}


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, BaseModel):
        return non_defaults(value)
    return vars(value)
