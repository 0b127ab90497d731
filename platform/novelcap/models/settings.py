"""From a job's `model` section to the settings that one model declares."""

from typing import Any

from novelcap.config.schema.model import Model, ModelSettings
from novelcap.config.validation import validate
from novelcap.errors import UserError, nearest


def job_keys(declared: type[ModelSettings]) -> tuple[str, ...]:
    """The keys of the `model` section that fill the class."""
    if _option_names(declared):
        return *_shared_keys(declared), "options"
    return _shared_keys(declared)


def read_settings(declared: type[ModelSettings], section: Model) -> ModelSettings:
    """Refuses an option that the class lacks or whose value does not fit."""
    shared = {key: value for key, value in section.model_dump().items() if key in _shared_keys(declared)}
    # The rows of a table share `model.options`, and a model that takes none is not meant by them.
    if not (names := _option_names(declared)):
        return declared.model_validate(shared)

    def unknown(name: str) -> str:
        return f"{section.kind} has no option '{name}'. {nearest(name, names)}"

    if misplaced := sorted(shared.keys() & section.options.keys()):
        raise UserError(f"model.options.{misplaced[0]} is not an option of {section.kind}. Set model.{misplaced[0]}.")
    return validate(declared, shared | section.options, {}, "model.options", unknown)


def settings_read_by(model: type, section: Model, *, defaults: bool = True) -> dict[str, Any]:
    """The part of `section` that counts for a captioner's or a language model's class.

    With `defaults=False` it is what the model's cache key holds.
    """
    values = section.model_dump(exclude_defaults=not defaults)
    declared = getattr(model, "settings_class", None)
    if declared and (names := _option_names(declared)):
        options = read_settings(declared, section).model_dump(mode="json", exclude_defaults=not defaults)
        values["options"] = {name: value for name, value in options.items() if name in names}
        if not values["options"]:
            del values["options"]
    if (uses := getattr(model, "uses", None)) is None:
        return values
    counted = (*uses, *getattr(model, "always_applied", ()))
    return {key: value for key, value in values.items() if key in counted}


def _keys(declared: type[ModelSettings]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in declared.model_fields.items())


def _shared_keys(declared: type[ModelSettings]) -> tuple[str, ...]:
    """Those that it inherits from the classes that the job's `model` section is made of."""
    parts = [base for base in Model.__mro__ if issubclass(base, ModelSettings) and issubclass(declared, base)]
    return tuple(dict.fromkeys(key for part in parts for key in _keys(part)))


def _option_names(declared: type[ModelSettings]) -> tuple[str, ...]:
    return tuple(key for key in _keys(declared) if key not in _shared_keys(declared))
