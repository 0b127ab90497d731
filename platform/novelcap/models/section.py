"""A job's `model` section: the settings of all built-in captioners, of which each model is shown only its own."""

import ast
import inspect
import textwrap
from typing import Any

from novelcap.config.schema.model import Model
from novelcap.errors import UserError
from novelcap.models.registry import TRAINED_CAPTIONERS
from novelcap.models.settings import declared_settings, option_names, shared_keys
from novelcap.registry import is_built_in


def _built_in_settings() -> list[type]:
    declared = dict.fromkeys(captioner.settings_class for captioner in TRAINED_CAPTIONERS.built_in.values())
    return sorted(declared, key=lambda settings: -len(settings.__mro__))  # Python wants a subclass before its base


class ModelSection(Model, *_built_in_settings()):  # type: ignore[misc]
    """The captioner. Each kind reads only its own settings."""


class _ReadablePart(ModelSection):
    """A section without the settings that a model has not declared, since its cache key does not hold them."""

    def __getattr__(self, name: str) -> Any:
        if name in ModelSection.model_fields:
            raise _undeclared(name)
        return super().__getattr__(name)


def readable_part(reader: type, section: Model) -> Model:
    """`section` as a captioner's or a language model's class gets it: reading an undeclared setting is an error."""
    hidden = _hidden_from(reader)
    if not hidden:
        return section
    part: Model = _ReadablePart.model_construct(**vars(section))
    for name in hidden:
        del vars(part)[name]
    return part


def refuse_undeclared(captioner: type) -> None:
    """Finds the plainest such error, `setup.settings.NAME`, in a user's source, so that nothing is computed first."""
    hidden = _hidden_from(captioner)
    for base in captioner.__mro__:
        if issubclass(base, TRAINED_CAPTIONERS.base) and not is_built_in(base):
            for node in ast.walk(_source_of(base)):
                reads_section = isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("setup.settings")
                if reads_section and node.attr in hidden:  # type: ignore[attr-defined]
                    raise _undeclared(node.attr)  # type: ignore[attr-defined]


def _source_of(users_class: type) -> ast.AST:
    try:
        return ast.parse(textwrap.dedent(inspect.getsource(users_class)))
    except (OSError, TypeError, SyntaxError):  # it has no file, or holds a string that starts at the margin
        return ast.Pass()


def _hidden_from(reader: type) -> list[str]:
    """The fields that it may not read. A captioner may read its language model's, since its key holds that model's."""
    readable = set(getattr(reader, "always_applied", ()))
    language_model = getattr(reader, "language_model", None)
    for model in [reader, language_model] if language_model else [reader]:
        declared = declared_settings(model)
        if declared is Model:
            return []
        readable.update(shared_keys(declared))
        if option_names(declared):
            readable.add("options")
    return [name for name, field in ModelSection.model_fields.items() if (field.alias or name) not in readable]


def _undeclared(name: str) -> UserError:
    return UserError(
        f"The model reads model.{name.rstrip('_')} without declaring it, so a change of that setting would not train "
        "it again. Make what it needs a field of its `settings_class`, and read that from `self.settings`."
    )
