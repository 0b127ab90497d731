"""YAML as people write it, with the line of every key kept for error messages."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from novelcap.errors import UserError
from novelcap.storage.text_files import read_text

MAX_DEPTH = 50
MAX_VALUES = 200_000

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]*)")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


@dataclass
class Document:
    value: Any = None
    places: dict[str, str] = field(default_factory=dict)  # dotted path to "file, line n"


def read_yaml(path: Path) -> Document:
    document = parse_yaml(read_text(path), str(path))
    if not isinstance(document.value, dict):
        raise UserError(f"{path} must hold `key: value` lines.")
    return document


def parse_yaml(text: str, source: str) -> Document:
    try:
        depth = 0
        # Events come without recursion, so they can measure a file that would overflow the composer.
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise UserError(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels.")
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}: not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{source}: not valid YAML: {str(error).splitlines()[0]}.") from error
    reader = _Reader(source)
    return Document(reader.value(root, "", 0) if root else None, reader.places)


class _Reader:
    def __init__(self, source: str) -> None:
        self.source, self.count = source, 0
        self.places: dict[str, str] = {}

    def value(self, node: yaml.Node, path: str, depth: int) -> Any:
        self.count += 1
        if self.count > MAX_VALUES or depth > MAX_DEPTH:
            raise UserError(
                f"{self.source}: its aliases expand past the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels."
            )
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, path, depth + 1) for item in node.value]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            place = f"{self.source}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise UserError(f"{place}: a key must be plain text.")
            if key.value == "<<":
                for part in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    if not isinstance(part, yaml.MappingNode):
                        raise UserError(f"{place}: `<<` takes a mapping.")
                    merged = self.value(part, path, depth + 1) | merged
                continue
            if key.value in own:
                raise UserError(f"{place}: the key '{key.value}' is repeated. Keep one of the two.")
            inner = f"{path}.{key.value}" if path else key.value
            self.places[inner] = place
            own[key.value] = self.value(item, inner, depth + 1)
        return merged | own


def _scalar(text: str) -> Any:
    """YAML 1.2's rules: 1e-3 is a number, and `no` and `on` are words."""
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    if _FLOAT.fullmatch(text):
        return float(text)
    return _WORDS.get(text.lower(), text)
