"""The decoders against exhaustive search over words, on a model that says them a token at a time."""

from itertools import pairwise, product
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from novelcap.config.schema import Decode
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import SPECIAL, Vocabulary
from novelcap.decoding.decode import decode
from novelcap.decoding.greedy import samples
from novelcap.decoding.rules import Rules
from novelcap.errors import UserError
from novelcap.models.contract import Captioner, Images
from novelcap.models.spelling import spelling_of

TOKENS = [" boat", "ing", " dug", "ong", "out", "<eos>", " hot", " dog", " cone", "?"]
SPELLINGS = {
    "<end>": "<eos>",
    "<start>": "<eos>",
    "<unknown>": "?",
    "boat": " boat",
    "boating": " boat|ing",
    "dugong": " dug|ong",
    "dugout": " dug|out",
    "hot": " hot",
    "dog": " dog",
    "hot_dog": " hot| dog",
}
OBJECTS, IMAGES, LENGTH, EOS = ["boat", "dugong", "hot_dog"], 8, 3, TOKENS.index("<eos>")


class Spelt(Captioner):
    """The next token depends on the image and the last two tokens."""

    def __init__(self, spellings=SPELLINGS, objects=OBJECTS):
        words, self.spellings = list(spellings), spellings
        forms = {name: [words.index(name)] for name in objects}
        vocabulary = Vocabulary(words, forms, forms, *[np.full(len(words), 100)] * 6)
        super().__init__(SimpleNamespace(vocabulary=vocabulary, feature_width=1, settings=None))
        self.table = (2 * torch.randn(IMAGES, *[len(TOKENS)] * 3)).log_softmax(-1)

    def spell(self, words):
        return [[TOKENS.index(token) for token in self.spellings[word].split("|") if token] for word in words]

    def start(self, images):
        return images.features[:, 0].long(), torch.full((len(images.features),), EOS)

    def step(self, words, state):
        return self.table[state[0], state[1], words], (state[0], words)

    def total(self, image, caption):
        tokens = [
            EOS,
            EOS,
            *(token for word in self.spell(caption) for token in word),
            *[EOS] * (len(caption) < LENGTH),
        ]
        return self.table[image].numpy()[tokens[:-2], tokens[1:-1], tokens[2:]].sum()


BATCH = Images(torch.arange(IMAGES, dtype=torch.float)[:, None], torch.zeros(IMAGES, 0))


def allowed_captions(settings, required=(), forbidden=()):
    for size in range(1, LENGTH + 1):
        for caption in product(list(SPELLINGS)[len(SPECIAL) :], repeat=size):
            pairs = list(pairwise(caption))
            if not (
                ("hot", "dog") in pairs  # that is the name
                or (settings.ban_previous and any(first == second for first, second in pairs))
                or (settings.name_once and max(map(caption.count, OBJECTS)) > 1)
                or (settings.ban_repeats and len(set(pairs)) < len(pairs))
                or not set(required) <= set(caption)
                or set(forbidden) & set(caption)
            ):
                yield list(caption)


def exhaustive(model, image, settings, *constraints):
    def score(caption):
        return model.total(image, caption) / min(len(caption) + 1, LENGTH) ** settings.length_penalty

    return max(allowed_captions(settings, *constraints), key=score)


def decoded(model, settings, detected=None):
    return [caption.words for caption in decode(model, BATCH, settings, detected)]


RULES = [
    {},
    {"name_once": True, "length_penalty": 2.0},
    {"ban_previous": False, "ban_repeats": 2, "length_penalty": 3.0},
]


@pytest.mark.parametrize("rules", RULES)
def test_a_wide_beam_is_exhaustive(rules):
    model, settings = Spelt(), Decode(method="beam", beam_size=400, max_words=LENGTH, **rules)
    assert decoded(model, settings) == [exhaustive(model, image, settings) for image in range(IMAGES)]


@pytest.mark.parametrize("rules", RULES)
def test_a_wide_constrained_beam_is_exhaustive(rules):
    constraints = {"threshold": 0.5, "max_objects": 3, "forbid_below": 0.1}
    settings = Decode(method="constrained", beam_size=400, max_words=LENGTH, constraints=constraints, **rules)
    model, detected = Spelt(), list(product([0.0, 0.9], repeat=3))
    expected = []
    for image, scores in enumerate(detected):
        shown = [name for name, score in zip(OBJECTS, scores, strict=True) if score]
        expected.append(exhaustive(model, image, settings, shown, set(OBJECTS) - set(shown)))
    assert decoded(model, settings, torch.tensor(detected)) == expected


def test_a_beam_of_one_finishes_a_name_whose_last_token_is_unlikely():
    model = Spelt()
    model.table[..., TOKENS.index("ong")] = -30
    settings = Decode(method="constrained", beam_size=1, max_words=LENGTH)
    assert all("dugong" in words for words in decoded(model, settings, torch.tensor([[0, 0.9, 0]] * IMAGES)))


def test_samples_are_all_of_the_allowed_captions_and_no_others():
    """So a ban on "boat" leaves "boating" alone, and one on "hot dog" leaves "hot" and "dog"."""
    model, settings = Spelt(), Decode(method="sample", samples=20_000, temperature=100, max_words=LENGTH)
    rules, forbidden = Rules(settings, model, "cpu"), torch.tensor([[True, False, True, False]])
    drawn, totals = samples(model, BATCH.select(slice(1)), rules, [0], forbidden)
    captions = [[list(SPELLINGS)[word] for word in words] for words in rules.tree.words(drawn[0])]
    assert set(map(tuple, captions)) == set(map(tuple, allowed_captions(settings, (), ["boat", "hot_dog"])))
    assert totals[0, :50].tolist() == pytest.approx([model.total(0, caption) for caption in captions[:50]], abs=1e-4)


def test_greedy_search_goes_past_a_word_to_a_longer_one():
    model = Spelt()
    model.table[:] = -9
    for before, after in pairwise(map(TOKENS.index, ["<eos>", " boat", "ing", "<eos>"])):
        model.table[:, :, before, after] = 0
    assert decoded(model, Decode()) == [["boating"]] * IMAGES


def test_the_first_words_of_a_long_name_can_be_said_alone():
    spellings = {word: tokens for word, tokens in SPELLINGS.items() if word != "hot_dog"}
    model = Spelt(spellings | {"hot_dog_cone": " hot| dog| cone"}, ["hot_dog_cone"])
    model.table[:] = -9
    for before, after in pairwise(map(TOKENS.index, ["<eos>", " hot", " dog", "<eos>"])):
        model.table[:, :, before, after] = 0
    settings = Decode(method="constrained", consensus=True, constraints={"forbid_below": 0.1})
    assert decoded(model, settings, torch.zeros(IMAGES, 1)) == [["hot", "dog"]] * IMAGES


def test_training_text_is_spelt_as_the_search_spells_it():
    model, captions = Spelt(), [["hot_dog", "boating"], ["dog"]]
    sentences = Sentences.of(map(model.setup.vocabulary.encode, captions), LENGTH)
    text = spelling_of(model).text(*sentences.padded(np.arange(2)), torch.device("cpu"))
    totals = torch.zeros(2).index_add(0, text.owners, model.log_likelihoods(BATCH.select(slice(2)), text))
    assert totals.tolist() == pytest.approx([model.total(image, caption) for image, caption in enumerate(captions)])


def test_a_word_that_cannot_be_spelt_is_never_said_and_such_an_object_is_refused():
    settings = Decode(method="sample", samples=1, temperature=100)
    assert not any("dog" in words for words in decoded(Spelt(SPELLINGS | {"dog": ""}), settings))
    with pytest.raises(UserError, match="cannot spell dugong"):
        decoded(Spelt(SPELLINGS | {"dugong": ""}), settings)
