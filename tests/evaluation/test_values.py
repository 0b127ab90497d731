"""What a notebook holds scores as the same captions in a file do."""

import numpy as np
import pandas as pd
import pyarrow
import pytest

import novelcap
from novelcap.api.values import plain
from novelcap.config import schema
from novelcap.config.loader import load_job
from novelcap.errors import UserError
from novelcap.evaluation.evaluator import Evaluator
from novelcap.evaluation.predictions import Predictions
from novelcap.stages.runner import Runner
from novelcap.stages.scores import ScoresStage
from novelcap.stages.supplied import FileCaptionsStage

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
REFERENCES = {7: ["a dog runs", "the dog plays"], 1: ["a cat sits", "one cat"], 0: ["a red bus", "a bus stops"]}
RESULTS = {7: "a dog plays", 1: "a cow sits", 0: "a bus"}
OTHERS = {7: "a dog runs", 1: "one cat sits", 0: "a car"}
RAMBLING = " It stands in the middle of the picture, and the light suggests an early morning in late spring." * 2


def records(captions):
    listed = {key: [texts] if isinstance(texts, str) else texts for key, texts in captions.items()}
    return [{"image_id": key, "caption": text} for key, texts in listed.items() for text in texts]


def frame(captions):
    return pd.DataFrame(records(captions))


FORMS = {
    "dictionary": dict,
    "NumPy keys and values": lambda captions: {np.int64(key): np.array(value) for key, value in captions.items()},
    "records": records,
    "pairs": lambda captions: [(record["image_id"], record["caption"]) for record in records(captions)],
    "shuffled frame": lambda captions: frame(captions).sample(frac=1, random_state=1).assign(at=pd.Timestamp(0)),
    "named index": lambda captions: frame(captions).set_index("image_id"),
    "unnamed index": lambda captions: frame(captions).set_index("image_id").rename_axis(None),
    "series with repeats": lambda captions: frame(captions).set_index("image_id").caption,
    "series of lists": pd.Series,
    "Arrow": lambda captions: pyarrow.Table.from_pylist(records(captions)),
}


@pytest.fixture
def expected(write_captions):
    return novelcap.score(write_captions("r.json", REFERENCES, {}), write_captions("c.json", RESULTS), ["dog"])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_scores_as_the_file_does(form, expected):
    assert novelcap.score(form(REFERENCES), form(RESULTS), np.array(["dog"])) == pytest.approx(expected)


@pytest.mark.parametrize("form", [dict, records, frame, FORMS["pairs"]])
def test_compare_tells_a_systems_seeds_from_its_records(form, expected):
    rows = novelcap.compare(REFERENCES, {"one": form(RESULTS), "two": [form(OTHERS), form(RESULTS)]}, ["dog"])["rows"]
    assert [(row["name"], len(row["files"])) for row in rows] == [("one", 1), ("two", 2)]
    assert rows[0]["metrics"] == pytest.approx(expected)
    unnamed = novelcap.compare(REFERENCES, [form(RESULTS), form(OTHERS)])["rows"]
    assert [row["name"] for row in unnamed] == ["system 1", "system 2"]


def test_a_missing_cell_is_an_empty_caption_and_not_the_word_nan():
    table = novelcap.score_images(REFERENCES, pd.Series(RESULTS | {1: np.nan}))
    assert (table.caption[1], table["empty"][1]) == ("", 100)


def test_a_metric_may_be_a_class_that_cannot_be_imported():
    class Dogs(novelcap.Metric):
        name = "dogs"

        def statistics(self, captions):
            return [caption.count("dog") for caption in captions]

    assert novelcap.score(REFERENCES, RESULTS, metrics=Dogs)["dogs"] == pytest.approx(1 / 3)
    assert novelcap.score_images(REFERENCES, RESULTS, metrics=["cider", Dogs]).dogs[7] == 1


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        (None, {}, "<results> is None. Give a file"),
        ({}, {}, "<results> holds no captions"),
        (list(RESULTS.values()), {}, "<results>"),
        ({(7, 0): "a dog"}, {}, "a key that is no image's id"),
        ({7: "a dog"}, {}, "<results> has no caption for 2 of the 3 images"),
        (RESULTS, {"metrics": [len]}, "is no metric"),
        (RESULTS, {"objects_in_images": {7: ["dog"]}}, "must be the path of a file"),
    ],
)
def test_bad_values_are_named(results, options, message):
    with pytest.raises(UserError, match=message):
        novelcap.score(REFERENCES, results, **options)


def test_a_jobs_dictionary_may_hold_classes_paths_and_tuples(tmp_path):
    given = {"extends": "demo", "seeds": (np.int64(3),), "data.glove": tmp_path, "evaluate.metrics": [novelcap.Metric]}
    job = load_job(plain(given | {"rows": {"only": {}}})).job
    assert (job.seeds, job.data.glove) == ([3], str(tmp_path))
    assert job.evaluate.metrics == ["novelcap.evaluation.metric:Metric"]


def test_paragraphs_get_the_reason_for_their_cider_and_may_be_cut(expected):
    paragraphs = {key: f"{caption.capitalize()}.{RAMBLING}" for key, caption in RESULTS.items()}
    with pytest.warns(UserWarning, match="average 39 words and the references 3.*about 0%.*--first-sentence"):
        assert novelcap.score(REFERENCES, paragraphs)["cider"] < 0.01
    for texts in (paragraphs, {key: text.lower() for key, text in paragraphs.items()}):
        assert novelcap.score(REFERENCES, texts, ["dog"], first_sentence=True) == pytest.approx(expected)
    whole = Predictions({"1": "Mr. Smith sees a U.S. Army truck 3.5 m long.", "2": ""})
    assert whole.first_sentences() is whole


def test_a_job_that_cuts_them_says_so_and_shows_what_it_scored(project, dataset, write):
    rows = dataset.evaluation_indices("val")
    paragraphs = {dataset.photos[row].id: f"Shape {row} is here.{RAMBLING}" for row in rows}
    captions = FileCaptionsStage(project.cache, dataset, "val", write("long.json", paragraphs))
    whole, cut = (
        ScoresStage(captions, Evaluator(dataset, settings, schema.Select(), project.data))
        for settings in (schema.Evaluate(resamples=100), schema.Evaluate(resamples=100, first_sentence=True))
    )
    Runner().ensure([whole, cut])
    assert "evaluate.first_sentence" in whole.metadata["warnings"][0] and not cut.metadata["warnings"]
    assert cut.metadata["metrics"]["length"] == 4
    assert all(text.endswith("here.") for text in cut.predictions().captions.values())
    assert "first sentence" in cut.departures()[-1]
