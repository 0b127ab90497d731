"""`novelcap teach`: a new model folder that holds an old model and one more lesson."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor

from novelcap.cache.keys import digest
from novelcap.data.tokens import as_token
from novelcap.data.vocabulary import Vocabulary
from novelcap.errors import UserError, examples, nearest
from novelcap.inference.card import CARD, read_card
from novelcap.inference.carried_source import plugin_imports
from novelcap.inference.export import copy_parts, refuse_existing, write_card
from novelcap.inference.model import SavedModel
from novelcap.inference.prototype import Prototype
from novelcap.inference.taught import Lesson
from novelcap.models.contract import Captioner
from novelcap.models.registry import captioner_class
from novelcap.models.saved_captioner import kind_of
from novelcap.storage.files import replacing_folder
from novelcap.vision.saved_detector import BACKGROUND, load_detector

MIN_PHOTOS = 5
_LIKE = 3


@dataclass(frozen=True)
class Outcome:
    photos: int
    skipped: list[str]
    like: list[str]
    found: float | None  # the share of the examples that are recognised when each is left out


def teach(
    card: dict[str, Any],
    root: Path,
    word: str,
    photos: Sequence[Path],
    out: Path,
    like: Sequence[str] = (),
    trust_code: bool = False,
) -> Outcome:
    """Without `photos`, the object is found by its name."""
    refuse_existing(out)
    word, vocabulary = _tidy(word), _teachable(card, root, trust_code)
    if not as_token(word):
        raise UserError("--word must hold a letter or a digit.")
    if as_token(word) in _novel_words(card, vocabulary):
        raise UserError(f"{card['name']} already has '{word}' as a novel object.")
    for noun in like:
        if as_token(noun) not in vocabulary.index:
            raise UserError(f"--like: {card['name']} has no word '{noun}'. {nearest(noun, vocabulary.words)}")
    if photos:
        lesson, outcome = _from_photos(SavedModel(card, root, trust_code=trust_code), word, photos, root)
    else:
        (lesson,) = _from_names(card, root, [word], trust_code)
        outcome = Outcome(0, [], lesson.like, None)
    nouns = [as_token(noun) for noun in like] or lesson.like
    _write(card, root, [replace(lesson, like=nouns)], out)
    return replace(outcome, like=nouns)


@contextmanager
def with_objects(
    card: dict[str, Any], root: Path, names: Sequence[str], trust_code: bool = False
) -> Iterator[tuple[dict[str, Any], Path]]:
    """A passing copy of the model that is also taught these names. Those that it has already are left as they are."""
    words = {as_token(name): _tidy(name) for name in names if name.strip()}
    if "" in words:
        raise UserError(f"The object '{words['']}' must hold a letter or a digit.")
    known = _novel_words(card, _teachable(card, root, trust_code)) if words else set()
    new = [word for token, word in words.items() if token not in known]
    if not new:
        yield card, root
        return
    with TemporaryDirectory() as folder:
        out = Path(folder) / "model"
        _write(card, root, _from_names(card, root, new, trust_code), out)
        yield read_card(out / CARD), out


def _tidy(word: str) -> str:
    return " ".join(word.lower().split())


def _teachable(card: dict[str, Any], root: Path, trust_code: bool) -> Vocabulary:
    """The vocabulary of a model that can be taught."""
    with plugin_imports(card, root, trust_code)():
        kind = captioner_class(kind_of(root / card["captioner"]))
    says_new_words = kind.copy_shares is not Captioner.copy_shares or kind.spell is not Captioner.spell
    if not says_new_words or not card["detectors"]:
        raise UserError(
            f"A taught word is copied from the detector's words, and {card['name']} does not copy. "
            "Use an LSTM-C, a transformer or a prompted language model."
        )
    if not all((root / part / BACKGROUND).exists() for part in card["detectors"]):
        raise UserError(f"{card['name']} lacks the {BACKGROUND} of its detector. Run its job again.")
    return Vocabulary.load(root / card["vocabulary"])


def _novel_words(card: dict[str, Any], vocabulary: Vocabulary) -> set[str]:
    taught = {as_token(lesson["word"]) for lesson in card.get("lessons", [])}
    return taught | {vocabulary.words[word] for word in vocabulary.novel}


def _from_names(card: dict[str, Any], root: Path, words: Sequence[str], trust_code: bool) -> list[Lesson]:
    folder = root / card["detectors"][0]
    with plugin_imports(card, root, trust_code)():
        directions = load_detector(folder, torch.device("cpu")).head.look_for(words)
    if directions is None:
        raise UserError(
            f"{card['name']} cannot find an object by its name: that takes a model trained with detector.names, "
            "such as flickr8k-open's. Give `novelcap teach` a folder of photos instead."
        )
    background = torch.from_numpy(load_file(folder / BACKGROUND)["features"]).float()
    return [
        Lesson(word, nouns, Prototype.of_name(vector, background), by_name=True)
        for word, (vector, nouns) in zip(words, directions, strict=True)
    ]


def _from_photos(model: SavedModel, word: str, photos: Sequence[Path], root: Path) -> tuple[Lesson, Outcome]:
    images, _, bad = model.see(photos)
    usable = [index for index in range(len(photos)) if index not in bad]
    if len(usable) < MIN_PHOTOS:
        raise UserError(f"Only {len(usable)} photos could be read. Teaching needs {MIN_PHOTOS}, and does well with 20.")
    ordinary = [load_file(root / part / BACKGROUND) for part in model.card["detectors"]]
    features, usual = ordinary[0]["features"], np.concatenate([background["shares"] for background in ordinary])
    prototype, found = Prototype.fit(images.features[usable].cpu(), torch.from_numpy(features).float())
    if found < 0.25:
        raise UserError(
            f"The photos of '{word}' are no more like each other than like ordinary photos, so it could not be "
            "recognised. Use photos in which it is the main subject."
        )
    nouns = _nouns_seen(model, images.objects[usable].cpu(), usual)
    skipped = [f"{photos[index]} ({cause})" for index, cause in sorted(bad.items())]
    return Lesson(word, nouns, prototype), Outcome(len(usable), skipped, nouns, found)


def _write(card: dict[str, Any], root: Path, lessons: Sequence[Lesson], out: Path) -> None:
    listed = list(card.get("lessons", []))
    with replacing_folder(out.absolute()) as draft:
        copy_parts(card, root, draft)
        for lesson in lessons:
            part = f"lesson/{digest([lesson.word, lesson.prototype.direction.numpy()])}"
            lesson.prototype.save(draft / part)
            listed.append({"word": lesson.word, "like": lesson.like, "part": part, "by_name": lesson.by_name})
        name = f"{card['name']} + {examples([lesson.word for lesson in lessons])}"
        write_card(card | {"name": name, "lessons": listed}, draft)


def _nouns_seen(model: SavedModel, scores: Tensor, usual: np.ndarray) -> list[str]:
    """The nouns that the model's detector sees in the examples more than elsewhere. They need no word vectors."""
    vocabulary, words = model.vocabulary, model.captioner.setup.detected_words
    is_noun = vocabulary.nouns[words] | np.isin(words, vocabulary.novel)
    # Divided so that a rare noun, such as boat, beats its common setting, such as water.
    excess = np.where(is_noun, (scores.mean(0).numpy() - usual) / np.sqrt(usual + 0.02), -np.inf)
    first, *others = np.argsort(-excess, kind="stable")[:_LIKE]
    close = [column for column in others if excess[column] >= 0.6 * abs(excess[first])]
    return [vocabulary.words[words[column]] for column in (first, *close)]
