import json
import pickle
from dataclasses import replace

import pytest
from pycocoevalcap.cider.cider import Cider as StockCider
from pycocotools.coco import COCO

import novelcap
from novelcap.config import schema
from novelcap.data.objects import NovelObject
from novelcap.data.tokens import Tokenizer
from novelcap.errors import UserError
from novelcap.evaluation.evaluator import Evaluator
from novelcap.evaluation.predictions import Predictions
from novelcap.stages.runner import Runner
from novelcap.stages.scores import ScoresStage
from novelcap.stages.supplied import FileCaptionsStage, HumanCaptionsStage


@pytest.fixture
def evaluator_of(dataset, project):
    def make(select=None, data=dataset, **settings):
        return Evaluator(data, schema.Evaluate(resamples=100, **settings), schema.Select(metrics=select), project.data)

    return make


def shifted(dataset, split="val"):
    """For each image, a reference of the one before it."""
    return {dataset.photos[row].id: dataset.photos[row - 1].captions[0] for row in dataset.evaluation_indices(split)}


def test_the_default_selection_is_f1_and_cider_on_the_training_words(evaluator_of, dataset):
    evaluator, rows, captions = evaluator_of(), dataset.evaluation_indices("val"), list(shifted(dataset).values())
    words = [[" ".join(Tokenizer()(text)) for text in dataset.photos[row].captions] for row in rows]
    own = {at: [" ".join(Tokenizer()(text))] for at, text in enumerate(captions)}
    epoch = evaluator.epoch_scorer(rows)(captions)
    assert epoch.keys() == {"f1_average", "cider", "selection"}
    assert epoch["cider"] == pytest.approx(100 * StockCider().compute_score(dict(enumerate(words)), own)[0])
    assert epoch["selection"] == epoch["f1_average"] + epoch["cider"]
    assert evaluator_of(data=replace(dataset, objects=())).selection == ["cider"]


def test_a_metric_where_lower_is_better_is_subtracted(evaluator_of, dataset):
    evaluator, rows = evaluator_of(["bleu4", "repeated_phrases"]), dataset.evaluation_indices("val")
    epoch = evaluator.epoch_scorer(rows)(["a red star a red star"] * len(rows))
    assert epoch["selection"] == epoch["bleu4"] - 100
    assert [evaluator.sign(name) for name in evaluator.objectives(["val/empty", "f1/star", "selection"])] == [-1, 1, 1]


@pytest.mark.parametrize(
    ("select", "objective", "message"),
    [
        (["accuracy"], "cider", "accuracy needs images that each have a class"),
        (["bleu"], "cider", "select.metrics: this job has no metric 'bleu'. Did you mean 'bleu"),
        (None, "test/cider", "always a validation metric"),
        (None, "chair_s", "Add chair to evaluate.metrics"),
        (None, "f1/stra", "Did you mean 'f1/star'"),
    ],
)
def test_what_cannot_select_is_refused(evaluator_of, select, objective, message):
    with pytest.raises(UserError, match=message):
        evaluator_of(select).objectives([objective])


def test_the_keys_hold_the_truth_and_only_what_matters(evaluator_of, dataset, project):
    for number, photo in enumerate(dataset.photos):
        photo.fields = {"half": "ab"[number % 2]}
    captions, plain = HumanCaptionsStage(project.cache, dataset, "val"), evaluator_of()
    forms = (NovelObject.of("star", ["circle"]), dataset.objects[1])
    reported, other_truth = evaluator_of(subsets=["half"]), evaluator_of(data=replace(dataset, objects=forms))
    assert len({ScoresStage(captions, each).key for each in (plain, evaluator_of(), reported, other_truth)}) == 3
    assert plain.selection_key == reported.selection_key != other_truth.selection_key
    assert evaluator_of(["a/cider"], subsets=["half"]).selection_key["benchmark"] != plain.selection_key["benchmark"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_files_row_scores_as_the_file_does_against_the_written_references(evaluator_of, dataset, project, write):
    evaluator = evaluator_of()
    references = write("references.json", evaluator.benchmark("val").as_coco())
    results = write("results.json", Predictions(shifted(dataset)).records())
    stage = ScoresStage(FileCaptionsStage(project.cache, dataset, "val", results), evaluator)
    Runner().ensure([pickle.loads(pickle.dumps(stage))])
    assert stage.metadata["metrics"] == pytest.approx(novelcap.score(references, results, ["star", "ring"]))
    assert stage.resampled().keys() == stage.metadata["intervals"].keys() == stage.metadata["metrics"].keys()
    assert len(COCO(references).loadRes(str(results)).getImgIds()) == len(stage.captions.rows)

    write("results.json", [record | {"caption": ""} for record in json.loads(results.read_text())])
    edited = ScoresStage(FileCaptionsStage(project.cache, dataset, "val", results), evaluator)
    Runner().ensure([edited])
    assert "captions are empty" in edited.metadata["warnings"][0]
    with pytest.raises(UserError, match="the test split"):
        FileCaptionsStage(project.cache, dataset, "test", results)


def test_the_human_row_skips_an_image_with_one_reference(evaluator_of, dataset, project):
    del dataset.photos[dataset.evaluation_indices("val")[0]].captions[1:]
    stage = ScoresStage(HumanCaptionsStage(project.cache, dataset, "val"), evaluator_of())
    Runner().ensure([stage])
    assert stage.departures()[-1] == "1 val images with a single reference were skipped"
    assert 0 < stage.metadata["metrics"]["bleu4"] < 100


def test_a_split_with_hidden_references_gets_the_metrics_that_need_none(evaluator_of, dataset):
    captions = shifted(dataset, "test")
    for row in dataset.evaluation_indices("test"):
        dataset.photos[row].captions = []
    scores = evaluator_of().score("test", Predictions(captions, "trained"))
    assert list(scores.metrics) == ["repeated_phrases", "empty", "length", "vocabulary_size"]
    assert not HumanCaptionsStage.possible(dataset, "test")
