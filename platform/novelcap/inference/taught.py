"""A captioner with taught words among those that it can copy. No weight is trained or changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from novelcap.config.schema import Constraints, Decode
from novelcap.data.english import looks_plural, with_article_for
from novelcap.data.tokens import as_text, as_token
from novelcap.data.vocabulary import Vocabulary
from novelcap.decoding.decode import Caption, decode
from novelcap.inference.prototype import Prototype
from novelcap.models.contract import Captioner, Images, Setup, State

SEEN_FROM = 0.5
_UNSEEN_BELOW = 0.6


@dataclass(frozen=True)
class Lesson:
    word: str
    like: list[str]  # the known nouns whose mean vector and place the word takes
    prototype: Prototype
    by_name: bool = False


class Taught:
    """Captions the photos that show a taught object."""

    def __init__(self, base: Captioner, lessons: Sequence[Lesson], decoding: Decode) -> None:
        self.lessons, old = lessons, base.setup
        vocabulary = _with_words(old.vocabulary, [lesson.word for lesson in lessons])
        words = [vocabulary.index[as_token(lesson.word)] for lesson in lessons]
        like = [vocabulary.encode(lesson.like) for lesson in lessons]
        # A word that the model's own detector has gets its score from the lesson instead.
        self.kept = [column for column, word in enumerate(old.detected_words) if word not in words]
        detected = [old.detected_words[column] for column in self.kept]
        model = base.with_words(replace(old, vocabulary=vocabulary, detected_words=detected + words), words, like)
        if model is None:
            self.kept, detected = list(range(len(old.detected_words))), old.detected_words
            model = _StandIn(base, replace(old, vocabulary=vocabulary), words, like)
        self.model = _Replacing(model, words, lessons, detected).to(base.standardize.mean.device)
        # Copying alone names the word too seldom, so the search is made to.
        rules = decoding.constraints if decoding.method == "constrained" else Constraints()
        self.obeys_detector = decoding.method == "constrained"
        self.decoding = decoding.model_copy(update={"method": "constrained", "name_once": True, "constraints": rules})

    def scores(self, images: Images) -> Tensor:
        """(batch, lessons)."""
        return torch.stack([lesson.prototype(images.features) for lesson in self.lessons], dim=1)

    def captions(self, images: Images, detected: Tensor, seeds: Sequence[int] | None) -> list[Caption]:
        """For images that show a taught object. `detected` (batch, objects) is for the model's own novel objects."""
        scores = self.scores(images)
        best = torch.zeros_like(scores).scatter(1, scores.argmax(1, keepdim=True), 1.0)
        images = images.with_objects(torch.cat([images.objects[:, self.kept], best], dim=1))
        wanted = torch.cat([detected.clamp(max=0.999) * self.obeys_detector, best], dim=1)
        captions = decode(self.model, images, self.decoding, wanted, seeds=seeds)
        taught = [as_token(self.lessons[lesson].word) for lesson in scores.argmax(1).tolist()]
        mended = [with_article_for(word, caption.words) for word, caption in zip(taught, captions, strict=True)]
        return [Caption(as_text(words), words, None) for words in mended]


class _StandIn(Captioner):
    """For a model whose vocabulary cannot grow: in a taught word's place it sees and reads the first noun like it."""

    read_as: Tensor  # (vocabulary,)
    seen_as: Tensor  # (lessons, detected words), 1 at each lesson's stand-in

    def __init__(self, base: Captioner, setup: Setup, words: list[int], like: list[list[int]]) -> None:
        super().__init__(setup)
        self.base, stand_ins = base, torch.tensor([nouns[0] for nouns in like])
        self.register_buffer(
            "read_as", torch.arange(len(setup.vocabulary)).index_put((torch.tensor(words),), stand_ins)
        )
        self.register_buffer("seen_as", (stand_ins[:, None] == torch.tensor(setup.detected_words)).float())

    def start(self, images: Images) -> State:
        own, lessons = images.objects.split([self.seen_as.shape[1], len(self.seen_as)], dim=1)
        return self.base.start(images.with_objects(torch.maximum(own, lessons @ self.seen_as)))

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        scores, state = self.base.step(self.read_as[words], state)
        return torch.nn.functional.pad(scores, (0, len(self.read_as) - scores.shape[1]), value=-torch.inf), state

    def reorder(self, state: State, index: Tensor) -> State:
        return self.base.reorder(state, index)


class _Replacing(Captioner):
    """Gives the taught word the probability of the nouns that it is like, or a robin would be "a bird with a robin".

    A name says less than photos do about what the model takes the object for. So a word that was taught by name also
    replaces every noun that the detector does not see, such as the dog that the model would make of a meerkat.
    """

    words: Tensor  # (lessons,)
    like: Tensor  # (lessons, vocabulary), with the word itself
    by_name: Tensor  # (lessons,)
    detected: Tensor  # (detected words,) without the lessons
    nouns: Tensor  # (vocabulary,)
    plural: Tensor  # (vocabulary,)

    def __init__(self, copier: Captioner, words: list[int], lessons: Sequence[Lesson], detected: list[int]) -> None:
        super().__init__(copier.setup)
        self.copier, vocabulary = copier, copier.setup.vocabulary
        like = torch.zeros(len(words), len(vocabulary), dtype=torch.bool)
        for row, word, lesson in zip(like, words, lessons, strict=True):
            row[[word, *vocabulary.encode(lesson.like)]] = True
        for name, value in {
            "words": torch.tensor(words),
            "like": like,
            "by_name": torch.tensor([lesson.by_name for lesson in lessons]),
            "detected": torch.tensor(detected),
            "nouns": torch.tensor(vocabulary.nouns),
            "plural": torch.tensor([looks_plural(word) for word in vocabulary.words]),
        }.items():
            self.register_buffer(name, value)

    def start(self, images: Images) -> State:
        own, lessons = images.objects.split([len(self.detected), len(self.words)], dim=1)
        lesson = lessons.argmax(1)
        unseen = self.nouns.repeat(len(own), 1)
        unseen[:, self.detected] &= own < _UNSEEN_BELOW
        return lesson, unseen & self.by_name[lesson, None], *self.copier.start(images)

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        (lesson, unseen), (scores, rest) = state[:2], self.copier.step(words, state[2:])
        like = self.like[lesson]
        taken = scores.masked_fill(~(like | (unseen & ~self.plural)), -torch.inf).logsumexp(1, keepdim=True)
        scores = scores.masked_fill(like | unseen, -torch.inf).scatter(1, self.words[lesson, None], taken)
        return scores, (lesson, unseen, *rest)

    def reorder(self, state: State, index: Tensor) -> State:
        return state[0][index], state[1][index], *self.copier.reorder(state[2:], index)


def _with_words(old: Vocabulary, names: list[str]) -> Vocabulary:
    words = list(dict.fromkeys([*old.words, *map(as_token, names)]))
    forms = {name: [words.index(as_token(name))] for name in names}
    arrays = {
        name: np.pad(array, [(0, len(words) - len(old))] + [(0, 0)] * (array.ndim - 1))
        for name, array in vars(old).items()
        if isinstance(array, np.ndarray)
    }
    return Vocabulary(words, old.objects | forms, old.mentions | forms, **arrays)
