"""The cards and vocabularies of saved models. Their backbones, detectors and captioners have modules of their own."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from novelcap.data.tokens import as_text
from novelcap.storage.files import read_json


def upgrade_card(card: dict[str, Any], root: Path) -> dict[str, Any]:
    """A model.json whose parts are under `root`. None stands for what the first release did not record."""
    upgraded = {"selected_on": None, "random_backbone": None} | card
    if "held_out" not in card:
        upgraded["held_out"] = _forms_of_objects(root / card["vocabulary"] / "vocabulary.json")
    if "lessons" in card:
        upgraded["lessons"] = [{"by_name": False} | lesson for lesson in card["lessons"]]
    return upgraded


def _forms_of_objects(path: Path) -> dict[str, list[str]]:
    forms_by_object = {}
    with suppress(OSError, ValueError):  # the check of the model's files says what is wrong with this one
        vocabulary = read_json(path)
        for name, forms in vocabulary["objects"].items():
            forms_by_object[name] = [as_text([vocabulary["words"][word]]) for word in forms]
    return forms_by_object


def upgrade_vocabulary(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A vocabulary.safetensors. A model without `external_counts` was trained with all text counted alike."""
    return {"external_counts": np.zeros_like(arrays["text_counts"])} | arrays
