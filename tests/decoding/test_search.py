"""The decoders against exhaustive search, on a model whose probabilities are a table."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from novelcap.config.schema import Decode
from novelcap.data.vocabulary import END, SPECIAL, START, Vocabulary
from novelcap.decoding.consensus import Consensus
from novelcap.decoding.decode import decode
from novelcap.decoding.rules import Rules
from novelcap.models.contract import Captioner, Images

WORDS = [*SPECIAL, "a", "zebra", "zebras", "king_crab"]
OBJECTS = {"zebra": [4, 5], "king crab": [6]}
IMAGES, LENGTH = 12, 4


class Scripted(Captioner):
    """The next word depends on the image and the last two words."""

    def __init__(self, zebras=100):
        counts = np.array([zebras if word == "zebras" else 100 for word in WORDS])
        super().__init__(
            SimpleNamespace(
                vocabulary=Vocabulary(WORDS, OBJECTS, OBJECTS, *[counts] * 6), feature_width=1, settings=None
            )
        )
        self.table = (2 * torch.randn(IMAGES, len(WORDS), len(WORDS), len(WORDS))).log_softmax(-1)

    def start(self, images):
        return images.features[:, 0].long(), torch.full((len(images.features),), START)

    def step(self, words, state):
        return self.table[state[0], state[1], words], (state[0], words)

    def total(self, image, caption):
        words = [START, START, *caption, *[END] * (len(caption) < LENGTH)]
        return sum(self.table[image, *words[at : at + 3]].item() for at in range(len(words) - 2))


def repeats(words, size):
    phrases = [tuple(words[at : at + size]) for at in range(len(words) - size + 1)]
    return len(set(phrases)) < len(phrases)


def exhaustive(model, image, settings, required=(), forbidden=()):
    def allowed(caption):
        named = {name: sum(word in forms for word in caption) for name, forms in OBJECTS.items()}
        return not (
            (settings.ban_previous and any(caption[at] == caption[at + 1] for at in range(len(caption) - 1)))
            or (settings.name_once and max(named.values()) > 1)
            or (settings.ban_repeats and repeats(caption, settings.ban_repeats))
            or any(not named[name] for name in required)
            or any(named[name] for name in forbidden)
        )

    captions = [
        each for size in range(1, LENGTH + 1) for each in product(range(3, len(WORDS)), repeat=size) if allowed(each)
    ]
    best = max(
        captions, key=lambda each: model.total(image, each) / min(len(each) + 1, LENGTH) ** settings.length_penalty
    )
    return [WORDS[word] for word in best]


def decoded(model, settings, detected=None, images=range(IMAGES)):
    batch = Images(torch.tensor(list(images), dtype=torch.float)[:, None], torch.zeros(len(images), 0))
    return [caption.words for caption in decode(model, batch, settings, detected)]


RULES = [{}, {"ban_previous": False}, {"name_once": True}, {"length_penalty": 1.0}]
RULES.append({"ban_repeats": 2, "ban_previous": False, "length_penalty": 2.0})


@pytest.mark.parametrize("rules", RULES)
def test_a_wide_beam_is_exhaustive(rules):
    model, settings = Scripted(), Decode(method="beam", beam_size=256, max_words=LENGTH, **rules)
    assert decoded(model, settings) == [exhaustive(model, image, settings) for image in range(IMAGES)]


@pytest.mark.parametrize("max_objects", [1, 2])
@pytest.mark.parametrize("rules", RULES)
def test_a_wide_constrained_beam_is_exhaustive(rules, max_objects):
    constraints = {"threshold": 0.5, "max_objects": max_objects, "forbid_below": 0.1}
    settings = Decode(method="constrained", beam_size=256, max_words=LENGTH, constraints=constraints, **rules)
    model = Scripted()
    detected = torch.tensor([[0.9, 0.7], [0.6, 0.8], [0.9, 0.3], [0.0, 0.6], [0.3, 0.3], [0.0, 0.0]] * 2)
    expected = []
    for image, scores in enumerate(detected.tolist()):
        ranked = sorted(zip(scores, OBJECTS, strict=True), reverse=True)
        required = [name for score, name in ranked[:max_objects] if score >= 0.5]
        expected.append(exhaustive(model, image, settings, required, [name for score, name in ranked if score < 0.1]))
    assert decoded(model, settings, detected) == expected


def test_greedy_takes_the_likeliest_allowed_word():
    model, expected = Scripted(), []
    for image in range(IMAGES):
        words = [START, START]
        while len(words) < LENGTH + 2 and words[-1] != END:
            options = [word for word in (END, 3, 4, 5, 6) if word != words[-1] and (word, words[-1]) != (END, START)]
            words.append(max(options, key=lambda word: model.table[image, words[-2], words[-1], word]))
        expected.append([WORDS[word] for word in words[2:] if word != END])
    assert decoded(model, Decode(max_words=LENGTH)) == expected


def test_a_narrow_beam_treats_each_image_as_if_alone():
    model, settings = Scripted(), Decode(method="beam", beam_size=2, max_words=LENGTH)
    assert decoded(model, settings) == [decoded(model, settings, images=[image])[0] for image in range(IMAGES)]


def test_many_samples_find_the_likeliest_caption():
    model, settings = Scripted(), Decode(method="sample", samples=400, temperature=1.5, max_words=LENGTH)
    assert decoded(model, settings) == [exhaustive(model, image, settings) for image in range(IMAGES)]


@pytest.mark.parametrize("method", ["greedy", "sample", "beam", "constrained"])
def test_no_method_returns_an_empty_caption_or_a_banned_repeat(method):
    model, detected = Scripted(), torch.full((IMAGES, 2), 0.3)
    model.table[..., END] = 0
    assert all(len(words) == 1 for words in decoded(model, Decode(method=method, temperature=0.01), detected))
    model.table[..., END] = -1000
    free, banned = (Decode(method=method, max_words=9, temperature=0.01, ban_repeats=size) for size in (None, 3))
    assert any(repeats(words, 3) for words in decoded(model, free, detected))
    assert not any(repeats(words, 3) for words in decoded(model, banned, detected))


@pytest.mark.parametrize(("count", "used"), [(0, False), (1, False), (20, True)])
def test_constrained_search_uses_only_forms_that_the_text_has(count, used):
    model = Scripted(zebras=count)
    captions = decoded(model, Decode(method="constrained", max_words=LENGTH), torch.tensor([[0.9, 0.0]] * IMAGES))
    assert all({"zebra", "zebras"} & set(words) for words in captions)
    assert any("zebras" in words for words in captions) == used


@pytest.mark.parametrize(
    ("so_far", "banned"), [("a dog and", "dog"), ("dog and a", "dog"), ("dog and the", None), ("dog a", None)]
)
def test_an_echo_is_the_same_word_on_both_sides_of_and(so_far, banned):
    words = [*SPECIAL, "a", "the", "and", "dog"]
    vocabulary = Vocabulary(words, {}, {}, *[np.ones(len(words))] * 6)
    model = Captioner(SimpleNamespace(vocabulary=vocabulary, feature_width=1, settings=None))
    rules = Rules(Decode(ban_echo=True, ban_previous=False), model, "cpu")
    prefix = torch.tensor([vocabulary.encode(so_far.split())])
    found = rules.banned_after(prefix, torch.zeros(1, 1, dtype=torch.bool))[0]
    assert [word for word in words[len(SPECIAL) :] if found[words.index(word)]] == [banned] * bool(banned)


@pytest.mark.parametrize("method", ["beam", "constrained"])
def test_consensus_takes_what_many_likely_captions_share_over_the_likeliest(method):
    model, a, zebra, zebras, crab = Scripted(), 3, 4, 5, 6
    chances = torch.full(model.table.shape, 1e-9)
    chances[..., END] = 1
    chances[:, START, START, [END, crab, a]] = torch.tensor([0, 0.3, 0.7])
    chances[:, START, a, [END, zebra]] = torch.tensor([0, 1.0])
    chances[:, a, zebra, [END, a, zebras]] = torch.tensor([0.34, 0.33, 0.33])
    model.table = chances.log()
    settings, detected = (
        {"method": method, "max_words": LENGTH, "temperature": 1, "samples": 60},
        torch.zeros(IMAGES, 2),
    )
    assert decoded(model, Decode(**settings), detected) == [["king_crab"]] * IMAGES
    assert all(words[:2] == ["a", "zebra"] for words in decoded(model, Decode(**settings, consensus=True), detected))


def test_consensus_still_meets_the_constraints():
    settings = Decode(method="constrained", consensus=True, max_words=LENGTH, constraints={"forbid_below": 0.1})
    captions = decoded(Scripted(), settings, torch.tensor([[0.0, 0.9]] * IMAGES))
    assert all("king_crab" in words and not {"zebra", "zebras"} & set(words) for words in captions)


def test_consensus_never_takes_a_caption_that_the_model_would_not_end():
    model, settings = Scripted(), Decode(method="beam", consensus=True, max_words=LENGTH)
    judge = Consensus(model, Images(torch.zeros(1, 1), torch.zeros(1, 0)), Rules(settings, model, "cpu"), [0], None)
    judged = judge(
        torch.tensor([0]), torch.tensor([[[3, END]] * 2]), torch.full((1, 2), -2.0), torch.tensor([[-3.0, -1.0]])
    )
    assert judged[0, 0] == -2 and judged[0, 1] >= 0
