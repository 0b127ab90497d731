"""A saved model's caveats, from the training record in its card."""

from typing import Any

from novelcap.data.dataset import Dataset
from novelcap.errors import examples
from novelcap.stages.training_record import TrainingRecord


def caveats_of(card: dict[str, Any], dataset: Dataset) -> list[str]:
    """Why the model's scores on `dataset` are not comparable with published ones."""
    record = TrainingRecord(card["trained_on"], card["held_out"], card["selected_on"], card["random_backbone"])
    caveats = record.caveats(dataset)
    taught = [lesson["word"] for lesson in card.get("lessons", [])]
    if taught:
        caveats.append(f"the model was taught {examples(taught, 8)} from example photos")
    return caveats
