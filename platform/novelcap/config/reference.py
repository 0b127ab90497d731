"""Writes docs/settings.md from the descriptions in the schema. `make docs` runs it."""

import inspect
import json
import typing
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from novelcap.config.dotted import sections_of
from novelcap.config.schema import Job

_HEAD = """\
# Settings

Every setting of a [job](jobs.md). `make docs` writes this page from `platform/novelcap/config/schema/`.
"""


def settings_reference() -> str:
    return "\n".join([_HEAD, *_sections(Job, "", {})])


def _sections(model: type[BaseModel], path: str, shown: dict[type, str]) -> Iterator[str]:
    """The section's table, then those of its subsections. A kind of section that recurs is shown once."""
    shown[model] = path
    lines, below = [], list[str]()
    for name, field in model.model_fields.items():
        key = f"{path}.{field.alias or name}".removeprefix(".")
        meaning = " ".join((field.description or "").split())
        for suffix, kind in sections_of(field):
            if not (inspect.isclass(kind) and issubclass(kind, BaseModel)):
                continue
            if kind not in shown:
                below += _sections(kind, key + suffix, shown)
            meaning += f" See [`{shown[kind]}`](#{shown[kind].replace('.', '').replace('*', '')})."
        if typing.get_origin(field.annotation) is typing.Literal:
            choices = [f"`{each}`" for each in typing.get_args(field.annotation)]
            if not all(each in meaning for each in choices) and len(choices) > 1:
                meaning += f" One of {', '.join(choices)}."
        default = "required" if field.is_required() else _shown(field.get_default(call_default_factory=True))
        escaped = meaning.strip().replace("|", "\\|")
        lines.append(f"| `{field.alias or name}` | {default} | {escaped} |")
    title = f"## `{path}`" if path else "## Top level"
    yield "\n".join([title, "", "| setting | default | meaning |", "|---|---|---|", *lines, ""])
    yield from below


def _shown(default: Any) -> str:
    if isinstance(default, BaseModel):
        changed = default.model_dump(exclude_defaults=True)
        return _shown(changed) if changed else ""
    if default == "":
        return "empty"
    return "`" + json.dumps(default).replace('"', "") + "`"


if __name__ == "__main__":
    print(settings_reference(), end="")
