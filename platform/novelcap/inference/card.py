"""model.json, a saved model's card. It names the model's parts by their folders, and says how it was trained.

The folders are STAGE/KEY, the same in the cache as in an exported model, so one card serves for both.
docs/saved-models.md describes each field.
"""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from novelcap.config.schema import Decode
from novelcap.earlier.models import upgrade_card
from novelcap.errors import UserError
from novelcap.storage.files import read_versioned

FORMAT = 1
CARD = "model.json"

_Part = Annotated[str, Field(pattern=r"^(backbone|vocabulary|captioner|detector|frozen|lesson)/\w+$")]


class _Lesson(BaseModel):
    word: str
    like: list[str]
    part: _Part
    by_name: bool = False


class _Frozen(BaseModel):
    source: str
    identity: str
    part: _Part
    included: bool


class _Fields(BaseModel):
    """What a card must hold. The fields with a default are absent from some cards."""

    name: str
    trained_on: str
    held_out: dict[str, list[str]] = {}
    seed: int
    fit: str
    grid: int
    decode: Decode
    backbone: _Part
    vocabulary: _Part
    captioner: _Part
    detectors: list[_Part]
    constrainers: list[_Part]
    lessons: list[_Lesson] = []
    frozen: _Frozen | None = None
    builds: dict[str, str] = {}
    sha256: dict[str, str] = {}


def read_card(path: Path, root: Path | None = None) -> dict[str, Any]:
    """`root` is the folder that holds the card's parts, if they are not beside it."""
    card = read_versioned(path, FORMAT)
    try:
        _Fields(**card)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"]
        if first["type"] == "string_pattern_mismatch":
            problem = f"{first['input']!r} is not a folder of its own"
        raise UserError(f"{path} is damaged at {'.'.join(map(str, first['loc']))}: {problem}.") from None
    return upgrade_card(card, root or path.parent)


def detectors_of(card: dict[str, Any]) -> list[str]:
    """The folders of those that the captioner reads and of those that constrained search obeys, each once."""
    return list(dict.fromkeys([*card["detectors"], *card["constrainers"]]))


def parts_of(card: dict[str, Any]) -> list[str]:
    parts = [card["backbone"], card["vocabulary"], card["captioner"], *detectors_of(card)]
    parts += [lesson["part"] for lesson in card.get("lessons", [])]
    if card.get("frozen") and card["frozen"]["included"]:
        parts.append(card["frozen"]["part"])
    return list(dict.fromkeys(parts))
