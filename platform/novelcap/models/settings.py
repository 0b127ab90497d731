"""Which keys of a job's `model` section a captioner or a language model reads, by its `settings_class`.

A field that comes from one of novelcap's own subclasses of `ModelSettings` is set as `model.NAME`, and any other as
`model.options.NAME`. A class that declares nothing reads the whole section.
"""

from typing import Any

from novelcap.config.schema.base import Settings
from novelcap.config.schema.model import Model, ModelSettings
from novelcap.errors import UserError
from novelcap.registry import checked_options, is_built_in, keys_of


def declared_settings(reader: type) -> type[Settings]:
    """A language model may be any module, so it need not have the attribute."""
    return getattr(reader, "settings_class", Model)


def shared_keys(declared: type[Settings]) -> list[str]:
    """Those that are set as `model.NAME`."""
    shared = [base for base in declared.__mro__ if issubclass(base, ModelSettings) and is_built_in(base)]
    return [key for key in keys_of(declared) if any(key in keys_of(base) for base in shared)]


def option_names(declared: type[Settings]) -> list[str]:
    """Those that are set as `model.options.NAME`."""
    return [key for key in keys_of(declared) if key not in shared_keys(declared)]


def own_settings(reader: type, section: Model) -> Any:
    """An instance of the reader's `settings_class`. An unknown option, or a value that does not fit, is refused."""
    declared = declared_settings(reader)
    if declared is Model:
        return section
    shared = {key: value for key, value in section.model_dump().items() if key in shared_keys(declared)}
    # The rows of a table share `model.options`, and a model that takes none is not meant by them.
    if not option_names(declared):
        return declared.model_validate(shared)
    for key in shared:
        if key in section.options:
            raise UserError(f"model.options.{key} is not an option of {section.kind}. Set model.{key}.")
    return checked_options(section.kind, declared, shared | section.options, "model.options")


def settings_read_by(reader: type, section: Model, *, defaults: bool = True) -> dict[str, Any]:
    """The part of `section` that counts for a captioner's or a language model's class.

    With `defaults=False` it is what the model's cache key holds.
    """
    values = section.model_dump(exclude_defaults=not defaults)
    declared = declared_settings(reader)
    if declared is Model:
        return values
    keys = [*shared_keys(declared), *getattr(reader, "always_applied", ())]
    read = {key: value for key, value in values.items() if key in keys}
    own = own_settings(reader, section).model_dump(mode="json", exclude_defaults=not defaults)
    options = {name: value for name, value in own.items() if name in option_names(declared)}
    return read | {"options": options} if options else read
