import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider as StockCider
from pycocoevalcap.rouge.rouge import Rouge as StockRouge

from novelcap.data.objects import PROTOCOLS, Matcher, NovelObject, mention_matcher
from novelcap.evaluation.detection import average_precision, best_threshold
from novelcap.evaluation.intervals import interval, paired_test, resample
from novelcap.evaluation.mentions import Mentions
from novelcap.evaluation.names import metric_names
from novelcap.evaluation.text.cider import Cider
from novelcap.evaluation.text.rouge import rouge_l

COCO = PROTOCOLS["heldout-coco"]
sentence = st.lists(st.sampled_from("abcde"), min_size=1, max_size=9).map(" ".join)
corpus = st.lists(st.tuples(sentence | st.just(""), st.lists(sentence, min_size=1, max_size=4)), min_size=1, max_size=6)


@given(corpus)
def test_cider_and_rouge_equal_pycocoevalcap(images):
    captions, references = zip(*images, strict=True)
    stock = dict(enumerate(references)), {at: [caption] for at, caption in enumerate(captions)}
    np.testing.assert_allclose(
        Cider(references).per_image(captions), 100 * StockCider().compute_score(*stock)[1], atol=1e-9
    )
    np.testing.assert_allclose([rouge_l(*image) for image in images], StockRouge().compute_score(*stock)[1])


@pytest.mark.parametrize(
    ("text", "removes", "positive", "mention"),
    [
        ("Two buses.", True, True, False),
        ("two busses", True, True, True),
        ("a racquet", True, False, True),
        ("a rackett", True, True, False),
        ("a raquet", False, True, False),
        ("a Zebra-striped SOFA", True, True, True),
        ("a pizza-box", True, True, False),
        ("a zebra's tail", True, True, True),
        ("a bottleneck in business", False, False, False),
    ],
)
def test_cocos_three_word_lists(text, removes, positive, mention):
    matchers = (
        Matcher([each.removal for each in COCO]),
        Matcher([each.positive for each in COCO]),
        mention_matcher(COCO),
    )
    assert [bool(matcher(text)) for matcher in matchers] == [removes, positive, mention]


def test_f1_counts_all_images_by_their_references():
    objects = [NovelObject.of("zebra", []), NovelObject.of("bus", [])]
    captions = ["a zebra", "a horse", "a zebra and a bus", "a dog"]
    mentions = Mentions(objects, [{0}, {0}, {1}, set()], captions, np.array([5.0, 3, 2, 5]))
    zebra = 100 * 2 * 5 / (2 * 5 + 2 + 3)
    assert mentions.metrics(False) == pytest.approx({"f1/zebra": zebra, "f1/bus": 100, "f1_average": (zebra + 100) / 2})


def test_imagenet_metrics():
    objects = [NovelObject.of("king crab", ["king crabs"]), NovelObject.of("wok", [])]
    captions = ["a king crab on a king crab", "a king with a crab", "a pan", "two king crabs"]
    metrics = Mentions(objects, [{0}, {0}, {1}, {1}], captions, np.ones(4)).metrics(True)
    assert metrics == {"f1_average": 25, "f1/king crab": 50, "f1/wok": 0, "novel": 50, "accuracy": 25, "repeats": 25}


def test_names_in_other_scripts_can_be_mentioned():
    assert mention_matcher([NovelObject.of("кот", []), NovelObject.of("café", [])])("Кот in a CAFÉ.") == {0, 1}


def test_names_that_mlflow_would_refuse():
    assert metric_names([NovelObject.of(name, []) for name in ("a<b", "a>b", "café 1/2")]) == [
        "a_b",
        "a_b_",
        "café 1_2",
    ]


def test_the_bootstrap_matches_the_normal_interval_and_pairing_sharpens_it():
    first = np.random.default_rng(1).normal(50, 20, 400)
    second = first - np.random.default_rng(2).normal(1, 1, 400)
    means = [resample({"mean": lambda draws, x=x: draws @ x / 400}, 400, 2000)["mean"] for x in (first, second)]
    assert interval(means[0]) == pytest.approx(first.mean() + np.array([-1.96, 1.96]) * first.std() / 20, abs=0.2)
    (low, high), p = paired_test(*means)
    assert 0.8 < low < high < 1.2
    assert p < 0.01
    assert paired_test(means[0], means[0]) == ([0, 0], 1)


def test_a_detectors_own_figures():
    scores, truth = np.array([[0.9], [0.6], [0.6], [0.32], [0.1]]), np.array([[1], [0], [1], [1], [0]], dtype=bool)
    assert average_precision(scores, truth) == pytest.approx([100 * (1 + 2 / 3 + 3 / 4) / 3])
    assert 0.1 < best_threshold(scores, truth, np.ones(5)) <= 0.32
