"""How a detector or a family of backbones gets its settings from a section of the job."""

from collections.abc import Mapping
from typing import Any

from novelcap.config.schema import Settings
from novelcap.errors import UserError
from novelcap.registry import Choice, Part, PartType, Registry


def inherited_keys(part: type[Part], section: Settings) -> set[str]:
    """The section's keys that the part's settings class has from the classes that the section is made of."""
    shared_bases = [
        base for base in type(section).__mro__ if issubclass(base, Settings) and issubclass(part.settings_class, base)
    ]
    return {key for base in shared_bases for key in base.model_fields}


def choose_from(
    section: Settings, registry: Registry[PartType], name: str, options: Mapping[str, Any], where: str
) -> Choice[PartType]:
    """The named part. Its inherited settings come from `section`, and its own from `options`, the job's key `where`."""
    inherited = section.model_dump(include=inherited_keys(registry.find(name), section))
    misplaced = inherited.keys() & options.keys()
    if misplaced:
        key = min(misplaced)
        raise UserError(f"{where}.{key} is not an option of {name}. Set {where.removesuffix('options')}{key}.")
    return registry.choose(name, inherited | dict(options), where)
