import numpy as np
import pytest

from novelcap.data.objects import Matcher, NovelObject
from novelcap.evaluation import headings
from novelcap.evaluation.benchmark import Benchmark, safe_names
from novelcap.evaluation.detection import average_precision, best_threshold
from novelcap.protocols.heldout_coco import HeldOutCoco

COCO = HeldOutCoco.objects
ANIMALS = (NovelObject.of("zebra", []), NovelObject.of("bus", []))
REFERENCES = [
    ["a zebra eats grass", "a striped zebra in a field", "an animal in a field"],
    ["a red bus on a street", "a bus on the road", "a bus at a stop"],
    ["a man on a sofa", "a man sits down", "a person on a couch"],
    ["a zebra by a tree", "a horse by a tree", "a tall tree"],
]
CAPTIONS = ["a zebra in a field", "a bus on a road", "a man on a bus", "a tree"]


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
        Benchmark("coco", [], COCO, rules=HeldOutCoco()).mention_matcher,
    )
    assert [bool(matcher(text)) for matcher in matchers] == [removes, positive, mention]


def test_f1_counts_all_images_by_their_references(measure):
    references = [["a zebra"] * 5, ["a zebra"] * 3, ["a bus"] * 2, ["a dog"] * 5]
    scores = measure(["f1"], ["a zebra", "a horse", "a zebra and a bus", "a dog"], references, objects=ANIMALS)
    zebra = 100 * 2 * 5 / (2 * 5 + 2 + 3)
    assert scores.metrics == pytest.approx({"f1/zebra": zebra, "f1/bus": 100, "f1_average": (zebra + 100) / 2})
    assert [(line["positives"], line["hits"], line["false_alarms"]) for line in scores.objects] == [
        (2, 1, 1),
        (1, 1, 0),
    ]


def test_an_object_that_a_resample_loses_keeps_its_f1(measure):
    scores = measure(["f1"], ["a bus", "a dog", "a dog"], [["a bus"], ["a dog"], ["a dog"]], 100, objects=ANIMALS[1:])
    assert scores.intervals == {"f1_average": [100, 100], "f1/bus": [100, 100]}


def test_imagenet_metrics(measure):
    objects = (NovelObject.of("king crab", ["king crabs"]), NovelObject.of("wok", []))
    captions = ["a king crab on a king crab", "a king with a crab", "a pan", "two king crabs"]
    scores = measure(["f1", "novel", "accuracy", "repeats", "cider"], captions, objects=objects, classes=[0, 0, 1, 1])
    expected = {"f1_average": 25, "f1/king crab": 50, "f1/wok": 0, "novel": 50, "accuracy": 25, "repeats": 25}
    assert scores.metrics == expected


def test_the_quality_of_the_text(measure):
    captions = ["A dog on a bed on a bed.", "a dog and a dog", "...", "two Dogs"]
    scores = measure(["repeated_phrases", "empty", "length", "vocabulary_size"], captions)
    assert scores.metrics == {"repeated_phrases": 25, "empty": 25, "length": 15 / 4, "vocabulary_size": 7}
    assert scores.warnings == ["1 of the 4 captions are empty or hold no word (2)."]


def test_the_interval_of_a_count_of_distinct_words_holds_the_count(measure):
    low, high = measure(["vocabulary_size"], [f"word{n}" for n in range(200)], resamples=100).intervals[
        "vocabulary_size"
    ]
    assert low < 200 < high


@pytest.mark.parametrize(("origin", "warned"), [("file", True), ("pretrained", True), ("trained", False)])
def test_captions_that_are_the_references_get_a_warning(measure, origin, warned):
    copies = [each[1].capitalize() + "." for each in REFERENCES]
    warnings = measure(["length"], copies, REFERENCES, origin=origin).warnings
    assert any("4 of the 4 captions equal one of their image's references" in each for each in warnings) == warned
    assert not measure(["length"], CAPTIONS, REFERENCES, origin=origin).warnings


def test_a_subset_scores_as_a_corpus_of_its_own(measure):
    names, fields = ["cider", "bleu", "vocabulary_size"], [{"where": each} for each in ("out", "in", "in", "out")]
    whole = measure([*names, "f1"], CAPTIONS, REFERENCES, 100, fields=fields, subset_fields=("where",), objects=ANIMALS)
    alone = measure(names, CAPTIONS[1:3], REFERENCES[1:3]).metrics
    assert {name: whole.metrics[f"in/{name}"] for name in alone} == pytest.approx(alone)
    assert whole.metrics["in/f1_average"] == pytest.approx(whole.metrics["f1/bus"])
    assert whole.intervals.keys() == whole.metrics.keys()
    by_object = [
        measure(["cider"], [CAPTIONS[at] for at in images], [REFERENCES[at] for at in images]).metrics["cider"]
        for images in ([0, 3], [1])
    ]
    assert whole.metrics["cider_novel"] == pytest.approx(np.mean(by_object))


def test_the_human_row_scores_each_reference_against_the_others(measure):
    names = ["f1", "cider", "length"]
    turns = [
        measure(
            names,
            [each[at] for each in REFERENCES],
            [each[:at] + each[at + 1 :] for each in REFERENCES],
            objects=ANIMALS,
        )
        for at in range(3)
    ]
    human = measure(names, [each[0] for each in REFERENCES], REFERENCES, 100, "references", objects=ANIMALS)
    assert human.metrics == pytest.approx({name: np.mean([t.metrics[name] for t in turns]) for name in human.metrics})
    assert 0 < human.metrics["f1/zebra"] < 100
    assert not human.warnings


def test_names_in_other_scripts_can_be_mentioned():
    objects = (NovelObject.of("кот", []), NovelObject.of("café", []))
    assert Benchmark("test", [], objects).mention_matcher("Кот in a CAFÉ.") == {0, 1}


def test_names_that_mlflow_would_refuse():
    assert safe_names(["a<b", "a>b", "café 1/2", "..", "."]) == ["a_b", "a_b_", "café 1_2", "__", "_"]


def test_a_detectors_own_figures():
    scores, truth = np.array([[0.9], [0.6], [0.6], [0.32], [0.1]]), np.array([[1], [0], [1], [1], [0]], dtype=bool)
    assert average_precision(scores, truth) == pytest.approx([100 * (1 + 2 / 3 + 3 / 4) / 3])
    assert 0.1 < best_threshold(scores, truth, np.ones(5)) <= 0.32


@pytest.mark.parametrize(
    ("name", "title", "direction"),
    [
        ("meteor_novel", "METEOR novel", 1),
        ("f1/empty", "empty", 1),
        ("in-domain/chair_s", "in-domain CHAIRs", -1),
        ("length", "Length", 0),
        ("night/typos", "night Typos", -1),
    ],
)
def test_titles_and_directions(name, title, direction):
    custom = {"typos": {"title": "Typos", "higher_is_better": False}}
    assert (headings.title(name, custom), headings.direction(name, custom)) == (title, direction)


@pytest.mark.parametrize(
    ("present", "headline"),
    [
        ("f1_average f1/bus meteor meteor_novel cider cider_novel bleu4 empty", "f1_average meteor cider"),
        ("f1_average f1/wok novel accuracy repeats", "novel f1_average accuracy"),
        ("meteor a/meteor cider a/cider bleu1 chair_s a/chair_s length", "meteor cider a/cider chair_s"),
    ],
)
def test_the_headline_follows_from_the_metrics(present, headline):
    assert headings.headline_metrics(present.split(), [], brief=True) == headline.split()
