"""From a job's `model` section to the settings that one model declares."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from novelcap.config.dotted import flatten
from novelcap.config.schema.model import Model, ModelSettings
from novelcap.config.validation import validate
from novelcap.errors import UserError, nearest
from novelcap.storage.digests import content_digest


class _DeclaredPart(Model):
    """A `model` section without the settings that a model has not declared, since its cache key does not hold them."""

    def __getattr__(self, name: str) -> Any:
        field = Model.model_fields.get(name)
        if field is None:
            return super().__getattr__(name)  # type: ignore[misc]
        key = field.alias or name
        raise UserError(
            f"The model reads model.{key} without declaring it, so a change of that setting would not train it again. "
            f'Add "{key}" to `uses` in the class that reads it.'
        )


def declared_part(model: type, section: Model) -> Model:
    """`section` as a captioner's or a language model's class gets it: reading an undeclared setting is an error.

    A captioner may also read what its language model declares, since its key holds that model's.
    """
    declared: set[str] = set()
    for reader in filter(None, [model, getattr(model, "language_model", None)]):
        keys = _declared_keys(reader)
        if keys is None:
            return section
        declared.update(keys)
    part = _DeclaredPart.model_construct(**vars(section))
    for name, field in Model.model_fields.items():
        if (field.alias or name) not in declared:
            del vars(part)[name]
    return part


def files_read_by(model: type, section: Model, memory: Path) -> dict[str, str]:
    """For a cache key: the digest of each option that names a file, or a Hugging Face model's folder."""
    options = flatten(settings_read_by(model, section).get("options", {}))
    paths = {name: _path_named_by(value) for name, value in options.items()}
    return {name: content_digest(path, deep=False, memory=memory) for name, path in paths.items() if path}


def _path_named_by(option: Any) -> Path | None:
    if isinstance(option, str) and option:
        with suppress(OSError, RuntimeError):  # a prompt may be too long for a path, or start with ~
            path = Path(option).expanduser()
            if path.is_file() or (path / "config.json").is_file():
                return path
    return None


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
    keys = _declared_keys(model)
    return {key: value for key, value in values.items() if keys is None or key in keys}


def _declared_keys(model: type) -> tuple[str, ...] | None:
    """None for a class that declares nothing, for which every setting counts."""
    uses = getattr(model, "uses", None)
    return None if uses is None else (*uses, *getattr(model, "always_applied", ()))


def _keys(declared: type[ModelSettings]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in declared.model_fields.items())


def _shared_keys(declared: type[ModelSettings]) -> tuple[str, ...]:
    """Those that it inherits from the classes that the job's `model` section is made of."""
    parts = [base for base in Model.__mro__ if issubclass(base, ModelSettings) and issubclass(declared, base)]
    return tuple(dict.fromkeys(key for part in parts for key in _keys(part)))


def _option_names(declared: type[ModelSettings]) -> tuple[str, ...]:
    return tuple(key for key in _keys(declared) if key not in _shared_keys(declared))
