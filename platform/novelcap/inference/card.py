"""model.json, which lists a saved model's parts by their folders."""

import re
from pathlib import Path
from typing import Any

from novelcap.errors import UserError
from novelcap.storage.files import read_versioned

FORMAT = 1
CARD = "model.json"


def parts_of(card: dict[str, Any]) -> list[str]:
    parts = [card["backbone"], card["vocabulary"], card["captioner"], *card["detectors"], *card["constrainers"]]
    parts += [lesson["part"] for lesson in card.get("lessons", [])]
    if odd := [part for part in parts if not re.fullmatch(r"\w+/\w+", part)]:
        raise UserError(f"The model {card['name']} lists {odd[0]!r}, which is not a folder of its own.")
    return list(dict.fromkeys(parts))


def read_card(path: Path, root: Path) -> dict[str, Any]:
    card = read_versioned(path, FORMAT)
    for part in parts_of(card):
        if not any((root / part).glob("*.safetensors")):
            raise UserError(
                f"The model {card['name']} lacks its part {part} in {root}. If the cache was pruned, run its job again."
            )
    return card
