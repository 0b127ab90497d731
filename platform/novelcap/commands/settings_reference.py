"""Writes docs/settings.md from the descriptions in the schema and in the built-in parts. `make docs` runs it."""

import inspect
import json
import typing
from collections import defaultdict

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from novelcap.config.dotted import sections_of
from novelcap.config.schema import Job, Model
from novelcap.models.settings import option_names
from novelcap.planning.captioners import CAPTIONERS

_HEAD = """\
# Settings

Every setting of a [job](jobs.md), with its default in brackets. `make docs` writes this page from the source.
"""


def settings_reference() -> str:
    page = _Page()
    page.add_section("", "", Job)
    return "\n".join([_HEAD, *page.blocks])


class _Page:
    """A heading and a list for each section. A setting that several sections inherit is described under the first."""

    def __init__(self) -> None:
        self.blocks: list[str] = []
        self._described_in: dict[tuple[type, str], str] = {}  # by the class that declares a field, and its name

    def add_section(self, path: str, about: str, settings: type[BaseModel], title: str = "") -> None:
        title = title or path
        lines, repeated, subsections = [], defaultdict(list), []
        for name, field in settings.model_fields.items():
            key = field.alias or name
            first_title = self._described_in.setdefault((_declaring_class(settings, name), name), title)
            below = _subsections(f"{path}.{key}".removeprefix("."), field)
            if below and first_title == title:
                subsections += [(subpath, _meaning(field), section) for subpath, section in below]
            elif first_title == title:
                lines.append(f"- `{key}` ({_default(field)}): {_meaning(field)}")
            else:
                repeated[first_title].append(f"`{key}`")
        lines += [f"- As in `{other}`: {', '.join(keys)}." for other, keys in repeated.items()]
        heading = f"## `{title}`" if title else "## Top level"
        self.blocks += [f"{text}\n" for text in (heading, about, "\n".join(lines)) if text]
        for subsection in subsections:
            self.add_section(*subsection)
        if settings is Model:
            self._add_captioners()

    def _add_captioners(self) -> None:
        """Those that train come first."""
        for name, part in sorted(CAPTIONERS.built_in.items(), key=lambda item: not item[1].trains):
            path = "model.options" if option_names(part.settings_class) else "model"
            about = inspect.getdoc(part) or ""
            if path == "model.options":
                about += " These go under `model.options`."
            self.add_section(path, about, part.settings_class, f"model.kind: {name}")


def _declaring_class(settings: type[BaseModel], name: str) -> type:
    return next(base for base in settings.__mro__ if name in inspect.get_annotations(base))


def _subsections(path: str, field: FieldInfo) -> list[tuple[str, type[BaseModel]]]:
    if field.annotation is Model:  # without the captioners' settings, which each get a heading
        return [(path, Model)]
    kinds = sections_of(field)
    return [(path + suffix, kind) for suffix, kind in kinds if inspect.isclass(kind) and issubclass(kind, BaseModel)]


def _meaning(field: FieldInfo) -> str:
    meaning = " ".join((field.description or "").split())
    if typing.get_origin(field.annotation) is typing.Literal:
        choices = [f"`{choice}`" for choice in typing.get_args(field.annotation)]
        if len(choices) > 1 and not all(choice in meaning for choice in choices):
            meaning += f" One of {', '.join(choices)}."
    return meaning


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "empty" if default == "" else "`" + json.dumps(default).replace('"', "") + "`"


if __name__ == "__main__":
    print(settings_reference(), end="")
