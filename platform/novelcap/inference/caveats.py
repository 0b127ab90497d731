"""A saved model's caveats, from the training record in its card."""

from pathlib import Path
from typing import Any

from novelcap.data.dataset import Dataset
from novelcap.data.tokens import as_text
from novelcap.data.vocabulary import Vocabulary
from novelcap.errors import examples
from novelcap.stages.training_record import TrainingRecord


def caveats_of(card: dict[str, Any], root: Path, dataset: Dataset) -> list[str]:
    """Why the model's scores on `dataset` are not comparable with published ones."""
    held_out = card.get("held_out")
    if held_out is None:
        # An early card does not list them, but the vocabulary has every form of every novel object.
        vocabulary = Vocabulary.load(root / card["vocabulary"])
        held_out = {
            name: [as_text([vocabulary.words[word]]) for word in forms] for name, forms in vocabulary.objects.items()
        }
    record = TrainingRecord(card["trained_on"], held_out, card.get("selected_on"), card.get("random_backbone"))
    found = record.caveats(dataset)
    if taught := [lesson["word"] for lesson in card.get("lessons", [])]:
        found.append(f"the model was taught {examples(taught, 8)} from example photos")
    return found
