"""YAML 1.2 within limits on its size, with the line of every key kept for error messages."""

import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.constructor import DuplicateKeyError, RoundTripConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.scalarbool import ScalarBoolean

from novelcap.errors import UserError
from novelcap.storage.text_files import read_text

MAX_DEPTH = 50
MAX_VALUES = 200_000
_TAG = "tag:yaml.org,2002:"


@dataclass
class Document:
    value: Any = None
    locations: dict[str, str] = field(default_factory=dict)  # from a dotted path to "file, line n"


def read_yaml(path: Path) -> Document:
    document = parse_yaml(read_text(path), str(path))
    if not isinstance(document.value, dict):
        raise UserError(f"{path} must hold `key: value` lines.")
    return document


def parse_yaml(text: str, source: str) -> Document:
    try:
        yaml = YAML()
        root = yaml.compose(text)
        if root is None:
            return Document()
        survey = _Survey(source)
        survey.visit(root, "", 0)
        return Document(_plain(RoundTripConstructor(loader=yaml).construct_document(root)), survey.locations)
    except RecursionError:
        raise UserError(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels.") from None
    except DuplicateKeyError as error:
        key = re.search(r'duplicate (?:merge )?key "(.*?)"', str(error.problem))
        raise UserError(
            f"{source}, line {error.problem_mark.line + 1}: the key '{key[1] if key else '<<'}' is repeated. "
            "Keep one of the two."
        ) from error
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}: not valid YAML: {error.problem}.") from error
    except (YAMLError, ValueError) as error:
        raise UserError(f"{source}: not valid YAML: {str(error).splitlines()[0]}.") from error


def as_yaml(value: Any) -> str:
    """Text that `parse_yaml` reads back as `value`."""
    text = io.StringIO()
    YAML().dump(value, text)
    return text.getvalue()


class _Survey:
    """Walks the nodes before any value is built: it notes the keys' lines, and counts what the aliases expand to."""

    def __init__(self, source: str) -> None:
        self.source, self.count = source, 0
        self.locations: dict[str, str] = {}

    def visit(self, node: Node, path: str, depth: int) -> None:
        self.count += 1
        if self.count > MAX_VALUES or depth > MAX_DEPTH:
            raise UserError(
                f"{self.source}: its nesting or aliases expand past the limit of "
                f"{MAX_VALUES:,} values or {MAX_DEPTH} levels."
            )
        if isinstance(node, SequenceNode):
            for item in node.value:
                self.visit(item, path, depth + 1)
        elif isinstance(node, MappingNode):
            for key, item in node.value:
                self.visit(item, self._note(key, path), depth + 1)
        elif node.tag in (f"{_TAG}timestamp", f"{_TAG}value") or re.fullmatch(r"0[\dxob]\w*", node.value):
            node.tag = f"{_TAG}str"  # no setting is a date, and a folder named 007 is not the number 7

    def _note(self, key: Node, path: str) -> str:
        """Returns the dotted path of the key's value."""
        location = f"{self.source}, line {key.start_mark.line + 1}"
        if not isinstance(key, ScalarNode):
            raise UserError(f"{location}: a key must be plain text.")
        if key.tag == f"{_TAG}merge":
            return path
        key.tag = f"{_TAG}str"
        inner = f"{path}.{key.value}" if path else str(key.value)
        self.locations[inner] = location
        return inner


def _plain(value: Any) -> Any:
    """Without the subclasses in which ruamel keeps comments and formatting."""
    if isinstance(value, CommentedMap):
        # Merged keys first, since `model.words` must come after a merged `model` to override it.
        own = dict(value.non_merged_items())
        return {str(key): _plain(value[key]) for key in sorted(value, key=own.__contains__)}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, bool | ScalarBoolean):
        return bool(value)
    for kind in (int, float, str):
        if isinstance(value, kind):
            return kind(value)
    return getattr(value, "value", value)  # a scalar with a tag of its own
