"""Which field of a record names the image, and which hold its captions."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import jmespath

from novelcap.data.readers.common import some_names
from novelcap.errors import UserError

# Each list is in order of preference.
FILES = """
    file_name image image_name image_path image_file image_filename img img_name img_path file file_path path photo
    picture image.path image_url
""".split()  # noqa: SIM905
IDS = ["cocoid", "image_id", "img_id", "image_key", "photo_id", "custom_id"]
# These may number the rows rather than the images.
WEAK_IDS = ["key", "id", "question_id", "name"]
SPLITS = ["subset", "set", "partition", "phase"]
# These may hold a subject, and a train is one.
WEAK_SPLITS = ["dataset", "fold", "type"]

# Within a group no name is likelier than another, so a file that has two is asked which it means.
_CAPTIONS = ["caption", "captions", "caption_str", "text", "sentence", "sentences", "description", "descriptions"]
_REFERENCE_GROUPS = [
    _CAPTIONS,
    ["reference", "references", "refs", "reference_strs", "raw", "sentences_raw", "texts", "ground_truth", "gt", "gts"],
    ["annotations_captions", "target", "answer", "answers"],
    ["comment", "comments"],
    ["conversations", "messages", "annotations"],
]
_PREDICTIONS = """
    prediction predictions pred preds predict predicted predicted_caption pred_caption generated generated_caption
    generated_text generation hypothesis hyp candidate filtered_resps
""".split()  # noqa: SIM905
_RESULT_GROUPS = [
    ["caption", *_PREDICTIONS],
    ["output", "response", "result", "completion"],
    _CAPTIONS,
    ["answer"],
    ["outputs", "choices", "conversations", "messages"],
]
# `caption` and `text` do not say whose words they hold. Beside a field that does, they may be a prompt or the truth.
_SAYS_PREDICTED = re.compile(r"^(?!gt|ref|true|ground).+caption$|pred|generat|output|response|answer|completion|reply")
_SAYS_TRUE = re.compile(r"^(ref|gt|groundtruth|target|answer|output|response)")

_OPTIONS = {
    "job": ("data.paired.image_column", "data.paired.caption_column"),
    "references": ("--reference-id-field", "--reference-caption-field"),
    "results": ("--id-field", "--caption-field"),
}


def plain(name: str) -> str:
    """One spelling for `Image Name`, `image_name` and `imageName`."""
    return re.sub(r"[\s_-]+", "", name.lower())


def _unnumbered(name: str) -> str:
    """`caption` for `Caption 2` and `caption_b`."""
    return re.sub(r"[.#]?\d+$", "", plain(re.sub(r"[ _][a-eA-E]$", "", name)))


def present(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """Those of `names` that are wanted, best first."""
    return [name for usual in wanted for name in names if plain(name) == plain(usual)]


def _is_index(step: str) -> bool:
    return step.removeprefix("-").isdecimal()


@cache
def _compiled(path: str) -> Any:
    """A JMESPath expression, which `choices.0.text` and JSONPath's leading `$.` are made into."""
    path = path.removeprefix("$.")
    if "[" not in path:
        steps = path.split(".")
        if any(map(_is_index, steps)):
            path = "@" + "".join(f"[{step}]" if _is_index(step) else f".{json.dumps(step)}" for step in steps)
        else:  # through every item of any list on the way
            path = "[@]" + "".join(f"[].{json.dumps(step)}" for step in steps)
    return jmespath.compile(path)


@dataclass(frozen=True)
class Fields:
    """What a file is read for, and the fields that the user named, if any."""

    purpose: Literal["job", "references", "results"]
    image: str | None = None
    caption: str | None = None

    @property
    def image_option(self) -> str:
        return _OPTIONS[self.purpose][0]

    @property
    def caption_option(self) -> str:
        return _OPTIONS[self.purpose][1]

    def follow_paths(self, record: dict[str, Any]) -> dict[str, Any]:
        """What the user's paths, such as `choices[0].text`, lead to in a record. Each is under its path as a name."""
        reached = {}
        for path in (self.image, self.caption):
            if not path or not re.search(r"[.\[]", path) or present([path], list(record)):
                continue
            try:
                value = _compiled(path).search(record)
            except jmespath.exceptions.JMESPathError as error:
                raise UserError(f"{path} is no field's name, and no valid JMESPath such as choices[0].text.") from error
            if value not in (None, []):
                reached[path] = value[0] if isinstance(value, list) and len(value) == 1 else value
        return reached

    def image_fields(self, names: Sequence[str]) -> list[str]:
        if self.image:
            return present([self.image], names)
        wanted = FILES + IDS + WEAK_IDS
        # An evaluation harness keeps the image's id inside one of its own objects.
        nested = [name for usual in wanted for name in names if plain(name).endswith("." + plain(usual))]
        return present(wanted, names) + nested

    def caption_fields(self, names: Sequence[str]) -> list[list[str]]:
        """The likeliest fields, each with its numbered fellows, as in `caption, caption2, caption3`."""
        if self.caption and present([self.caption], names):
            return [present([self.caption], names)]
        groups = _RESULT_GROUPS if self.purpose == "results" else _REFERENCE_GROUPS
        for group in [[self.caption]] if self.caption else groups:
            families = [[name for name in names if _unnumbered(name) == plain(usual)] for usual in group]
            if any(families):
                return list(filter(None, families))
        return []

    def choose(self, names: Sequence[str], source: str, is_table: bool) -> tuple[list[str], list[str]]:
        """The fields that may name the image, and the fields of its captions."""
        images, captions = self.image_fields(names), self.caption_fields(names)
        if not images or not captions:
            raise self.lacking("caption" if images else "image", names, source)
        # JSON records are written by programs, for which `caption` is COCO's own field.
        is_coco_record = not is_table and captions[0] == ["caption"] and self.purpose != "results"
        if len(captions) > 1 and not is_coco_record:
            raise self.ambiguous([family[0] for family in captions], source, is_table)
        return images, captions[0]

    def outranks(self, name: str, chosen: str) -> bool:
        """Whether a field's name says more plainly than the chosen one's that it holds what the file is read for."""
        telling = _SAYS_PREDICTED if self.purpose == "results" else _SAYS_TRUE
        return bool(present(_CAPTIONS, [chosen]) and telling.search(plain(name)))

    def resembles_captions(self, name: str) -> bool:
        if self.purpose == "results":
            return bool(_SAYS_PREDICTED.search(plain(name)))
        return "caption" in plain(name) or plain(name) in ("text", "description")

    def ambiguous(self, rivals: Sequence[str], source: str, is_table: bool) -> UserError:
        kind = "columns" if is_table else "fields"
        names = " and ".join(rivals)
        return UserError(f"{source} has the {kind} {names}. Name the one with the captions in {self.caption_option}.")

    def lacking(self, what: Literal["image", "caption"], names: Sequence[str], source: str) -> UserError:
        given, option = (self.image, self.image_option) if what == "image" else (self.caption, self.caption_option)
        usual = "caption" if what == "caption" else "image" if self.purpose == "job" else "image_id"
        return UserError(
            f"{source} has no '{given or usual}'. It has: {some_names(names)}. Name the {what}'s field in {option}."
        )
