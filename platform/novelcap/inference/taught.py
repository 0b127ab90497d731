"""A captioner with taught words among those that it can copy. No weight is trained or changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from novelcap.config.schema import Constraints, Decode
from novelcap.data.english import FUNCTION_WORDS, looks_plural, with_article_for
from novelcap.data.inflection import regular_plural
from novelcap.data.tokens import as_text, as_token
from novelcap.data.vocabulary import SPECIAL, UNKNOWN, Vocabulary
from novelcap.decoding.decode import Caption, decode
from novelcap.inference.prototype import Prototype
from novelcap.models.contract import Captioner, Images, Setup, State
from novelcap.models.spelling import spelling_of

SEEN_FROM = 0.5
_UNSEEN_BELOW = 0.2
# A name rules out most words, and a search that favours long captions would fill them with function words.
_BY_NAME = {"consensus": False, "length_penalty": 0.6}
_UNLIKELY = -1e4  # a log-probability. It is finite, since the token may be the only way to finish some other name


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
        # (lessons, objects) the model's own objects that a name replaces. A catamaran's caption need not add "boat".
        self.replaced = self.model.replaces(list(old.vocabulary.objects.values()))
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
        shown = scores.argmax(1)
        best = torch.zeros_like(scores).scatter(1, shown[:, None], 1.0)
        images = images.with_objects(torch.cat([images.objects[:, self.kept], best], dim=1))
        others = detected.clamp(max=0.999).masked_fill(self.replaced[shown], 0)
        wanted = torch.cat([others * self.obeys_detector, best], dim=1)
        lessons, captions = [self.lessons[lesson] for lesson in shown.tolist()], {}
        for by_name, settings in ((False, self.decoding), (True, self.decoding.model_copy(update=_BY_NAME))):
            rows = [row for row, lesson in enumerate(lessons) if lesson.by_name == by_name]
            chosen, own_seeds = torch.tensor(rows, dtype=torch.long), seeds and [seeds[row] for row in rows]
            found = decode(self.model, images.select(chosen), settings, wanted[chosen], seeds=own_seeds)
            for row, caption in zip(rows, found, strict=True):
                words = with_article_for(as_token(lessons[row].word), caption.words)
                captions[row] = Caption(as_text(words), words, None)
        return [captions[row] for row in range(len(lessons))]


class _StandIn(Captioner):
    """For a model whose vocabulary cannot grow: in a taught word's place it sees and reads the first noun like it.

    A model with a tokenizer reads the word itself.
    """

    read_as: Tensor  # (vocabulary,)
    seen_as: Tensor  # (lessons, detected words), 1 at each lesson's stand-in

    def __init__(self, base: Captioner, setup: Setup, words: list[int], like: list[list[int]]) -> None:
        super().__init__(setup)
        self.base, stand_ins = base, torch.tensor([nouns[0] for nouns in like])
        self.register_buffer(
            "read_as", torch.arange(len(setup.vocabulary)).index_put((torch.tensor(words),), stand_ins)
        )
        self.register_buffer("seen_as", (stand_ins[:, None] == torch.tensor(setup.detected_words)).float())

    def spell(self, words: Sequence[str]) -> list[list[int]] | None:
        return self.base.spell(words)

    def start(self, images: Images) -> State:
        own, lessons = images.objects.split([self.seen_as.shape[1], len(self.seen_as)], dim=1)
        return self.base.start(images.with_objects(torch.maximum(own, lessons @ self.seen_as)))

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        if not spelling_of(self).by_word:
            return self.base.step(words, state)
        scores, state = self.base.step(self.read_as[words], state)
        return torch.nn.functional.pad(scores, (0, len(self.read_as) - scores.shape[1]), value=-torch.inf), state

    def reorder(self, state: State, index: Tensor) -> State:
        return self.base.reorder(state, index)


class _Replacing(Captioner):
    """Gives the taught word the probability of the nouns that it is like, or a robin would be "a bird with a robin".

    A name says less than photos do about what the model takes the object for. So a word that was taught by name also
    replaces every noun that the detector does not see, such as the dog that the model would make of a meerkat. Other
    words that it does not see are banned, or a holster would be "wearing" something.

    The probability moves between first tokens, each of which stands for the commonest word that it begins. Once the
    name has begun, its other tokens are certain.
    """

    names: Tensor  # (lessons, tokens + 1) each one's spelling, padded with -1
    like: Tensor  # (lessons, vocabulary), with the word itself
    like_plural: Tensor  # (lessons, vocabulary)
    by_name: Tensor  # (lessons,)
    detected: Tensor  # (detected words,) without the lessons
    content: Tensor  # (vocabulary,) without the novel words, which constrained search rules on
    nouns: Tensor  # (vocabulary,)
    plural: Tensor  # (vocabulary,)
    word_of: Tensor  # (tokens,) the word that a token stands for

    def __init__(self, copier: Captioner, words: list[int], lessons: Sequence[Lesson], detected: list[int]) -> None:
        super().__init__(copier.setup)
        self.copier, vocabulary = copier, copier.setup.vocabulary
        like = [[word, *vocabulary.encode(lesson.like)] for word, lesson in zip(words, lessons, strict=True)]
        like_plural = [vocabulary.encode(map(regular_plural, lesson.like)) for lesson in lessons]
        content = torch.tensor([word not in FUNCTION_WORDS and word not in SPECIAL for word in vocabulary.words])
        content[vocabulary.novel] = False
        spellings = spelling_of(copier).tokens
        # The vocabulary lists the commonest words first.
        word_of = {tokens[0]: word for word, tokens in reversed(list(enumerate(spellings))) if tokens}
        last_token = max(token for tokens in spellings for token in tokens)
        names = [torch.tensor([*spellings[word], -1]) for word in words]
        for name, value in {
            "names": torch.nn.utils.rnn.pad_sequence(names, batch_first=True, padding_value=-1),
            "like": _marked(like, vocabulary),
            "like_plural": _marked(like_plural, vocabulary) & content,
            "by_name": torch.tensor([lesson.by_name for lesson in lessons]),
            "detected": torch.tensor(detected),
            "content": content,
            "nouns": torch.tensor(vocabulary.nouns),
            "plural": torch.tensor([looks_plural(word) for word in vocabulary.words]),
            "word_of": torch.tensor([word_of.get(token, UNKNOWN) for token in range(last_token + 1)]),
        }.items():
            self.register_buffer(name, value)

    def spell(self, words: Sequence[str]) -> list[list[int]] | None:
        return self.copier.spell(words)

    def replaces(self, objects: list[list[int]]) -> Tensor:
        """(lessons, objects), from each object's forms."""
        forms = _marked(objects, self.setup.vocabulary).to(self.like.device)
        return (self.like[:, None] & forms).any(2) & self.by_name[:, None]

    def start(self, images: Images) -> State:
        """The lesson, the words that it rules out in each photo, and how many of the name's tokens were just said."""
        own, lessons = images.objects.split([len(self.detected), len(self.names)], dim=1)
        lesson = lessons.argmax(1)
        unseen = self.content.repeat(len(own), 1)
        unseen[:, self.detected] &= own < _UNSEEN_BELOW
        ruled_out = (unseen | self.like_plural[lesson]) & self.by_name[lesson, None]
        return lesson, ruled_out, torch.zeros_like(lesson), *self.copier.start(images)

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        (lesson, ruled_out, said), (scores, rest) = state[:3], self.copier.step(words, state[3:])
        like, first, scores = self.like[lesson], self.names[lesson, :1], scores[:, : len(self.word_of)]
        said = torch.where(words == self.names[lesson, said], said + 1, (words == first[:, 0]).long())
        given = (like | (ruled_out & self.nouns & ~self.plural))[:, self.word_of].scatter(1, first, True)
        taken = scores.masked_fill(~given, -torch.inf).logsumexp(1, keepdim=True)
        scores = scores.masked_fill((like | ruled_out)[:, self.word_of], _UNLIKELY).scatter(1, first, taken)
        following = self.names[lesson, said]
        within_name = ((said > 0) & (following >= 0)).nonzero()[:, 0]
        scores[within_name, following[within_name]] = 0
        return scores, (lesson, ruled_out, said, *rest)

    def reorder(self, state: State, index: Tensor) -> State:
        return *(part[index] for part in state[:3]), *self.copier.reorder(state[3:], index)


def _marked(rows: list[list[int]], vocabulary: Vocabulary) -> Tensor:
    """(rows, vocabulary), true at each row's words."""
    marks = torch.zeros(len(rows), len(vocabulary), dtype=torch.bool)
    for row, words in zip(marks, rows, strict=True):
        row[words] = True
    return marks


def _with_words(old: Vocabulary, names: list[str]) -> Vocabulary:
    words = list(dict.fromkeys([*old.words, *map(as_token, names)]))
    forms = {name: [words.index(as_token(name))] for name in names}
    arrays = {
        name: np.pad(array, [(0, len(words) - len(old))] + [(0, 0)] * (array.ndim - 1))
        for name, array in vars(old).items()
        if isinstance(array, np.ndarray)
    }
    return Vocabulary(words, old.objects | forms, old.mentions | forms, **arrays)
