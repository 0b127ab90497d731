"""`novelcap teach`: a new model folder that holds an old model and one more lesson."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor

from novelcap.cache.keys import digest
from novelcap.data.tokens import as_token
from novelcap.errors import UserError, nearest
from novelcap.inference.export import copy_parts, write_card
from novelcap.inference.model import SavedModel
from novelcap.inference.prototype import Prototype
from novelcap.models.lstm_c import LstmC
from novelcap.storage.files import replacing_folder
from novelcap.vision.saved_detector import BACKGROUND

MIN_PHOTOS = 5
_LIKE = 3


@dataclass(frozen=True)
class Outcome:
    photos: int
    skipped: list[str]
    like: list[str]
    found: float  # the share of the examples that are recognised when each is left out


def teach(
    card: dict[str, Any],
    root: Path,
    word: str,
    photos: Sequence[Path],
    out: Path,
    like: Sequence[str] = (),
    trust_code: bool = False,
) -> Outcome:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists. `teach` writes a new model: choose another --out.")
    model, word = SavedModel(card, root, trust_code=trust_code), " ".join(word.lower().split())
    _refuse_unteachable(model, word, like)
    if not all((root / part / BACKGROUND).exists() for part in card["detectors"]):
        raise UserError(f"{model.name} lacks the {BACKGROUND} of its detector. Run its job again.")
    images, _, bad = model.see(photos)
    usable = [index for index in range(len(photos)) if index not in bad]
    if len(usable) < MIN_PHOTOS:
        raise UserError(f"Only {len(usable)} photos could be read. Teaching needs {MIN_PHOTOS}, and does well with 20.")
    ordinary = [load_file(root / part / BACKGROUND) for part in card["detectors"]]
    features, usual = ordinary[0]["features"], np.concatenate([each["shares"] for each in ordinary])
    prototype, found = Prototype.fit(images.features[usable].cpu(), torch.from_numpy(features).float())
    if found < 0.25:
        raise UserError(
            f"The photos of '{word}' are no more like each other than like ordinary photos, so it could not be "
            "recognised. Use photos in which it is the main subject."
        )
    nouns = [as_token(each) for each in like] or _nouns_seen(model, images.objects[usable].cpu(), usual)
    lesson = {"word": word, "like": nouns, "part": f"lesson/{digest([word, prototype.direction.numpy()])}"}
    with replacing_folder(out.absolute()) as draft:
        copy_parts(card, root, draft)
        prototype.save(draft / str(lesson["part"]))
        write_card(card | {"name": f"{card['name']} + {word}", "lessons": [*card.get("lessons", []), lesson]}, draft)
    return Outcome(len(usable), [f"{photos[index]} ({cause})" for index, cause in sorted(bad.items())], nouns, found)


def _refuse_unteachable(model: SavedModel, word: str, like: Sequence[str]) -> None:
    vocabulary = model.vocabulary
    if not isinstance(model.captioner, LstmC):
        raise UserError(f"A taught word is copied into the caption, and {model.name} does not copy. Use an LSTM-C.")
    if not as_token(word):
        raise UserError("--word must hold a letter or a digit.")
    known = [vocabulary.words[each] for each in vocabulary.novel]
    if as_token(word) in known + [as_token(lesson["word"]) for lesson in model.card.get("lessons", [])]:
        raise UserError(f"{model.name} already has '{word}' as a novel object.")
    for each in like:
        if as_token(each) not in vocabulary.index:
            raise UserError(f"--like: {model.name} has no word '{each}'. {nearest(each, vocabulary.words)}")


def _nouns_seen(model: SavedModel, scores: Tensor, usual: np.ndarray) -> list[str]:
    """The nouns that the model's detector sees in the examples more than elsewhere. They need no word vectors."""
    vocabulary, words = model.vocabulary, model.captioner.setup.detected_words
    is_noun = vocabulary.nouns[words] | np.isin(words, vocabulary.novel)
    # Divided so that a rare noun, such as boat, beats its common setting, such as water.
    excess = np.where(is_noun, (scores.mean(0).numpy() - usual) / np.sqrt(usual + 0.02), -np.inf)
    first, *others = np.argsort(-excess, kind="stable")[:_LIKE]
    close = [column for column in others if excess[column] >= 0.6 * abs(excess[first])]
    return [vocabulary.words[words[column]] for column in (first, *close)]
