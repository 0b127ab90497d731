"""Scores for each image."""

import json
import statistics

import numpy as np
import pandas as pd
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from typer.testing import CliRunner

import novelcap
from novelcap.cli.main import app
from novelcap.config import schema
from novelcap.data.objects import NovelObject
from novelcap.evaluation.evaluator import Evaluator
from novelcap.stages.runner import Runner
from novelcap.stages.scores import ScoresStage
from novelcap.stages.supplied import HumanCaptionsStage

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
REFERENCES = {
    1: ["a zebra eats grass in a field", "a striped animal in a field"],
    2: ["a red bus on a street", "a bus on the road", "a bus at a stop"],
    10: ["a man sits on a sofa", "a person on a couch"],
}
RESULTS = {1: "a zebra in a field", 2: "a bus on the road", 10: "men sitting on a couch"}


class Spread(novelcap.Metric):
    name = "spread"

    def statistics(self, captions):
        return [len(caption) for caption in captions]

    def aggregate(self, lengths, weights):
        return statistics.stdev(np.repeat(lengths, weights.astype(int)).tolist())


class Articles(novelcap.Metric):
    name = "articles"

    def statistics(self, captions):
        return [(caption.split().count("a"), len(caption.split())) for caption in captions]

    def aggregate(self, counts, weights):
        articles, words = weights @ counts
        return 100 * articles / words


@pytest.fixture
def files(write_captions):
    domains = {1: {"half": "a"}, 2: {"half": "a"}, 10: {"half": "b"}}
    return write_captions("references.json", REFERENCES, domains), write_captions("results.json", RESULTS)


def test_each_image_scores_as_in_pycocoevalcap_on_the_whole_corpus(files):
    table = novelcap.score_images(*files, ["zebra"], subsets_by="half").loc[list(RESULTS)]
    stock = REFERENCES, {key: [caption] for key, caption in RESULTS.items()}
    expected = {"cider": Cider().compute_score(*stock)[1], "rouge_l": Rouge().compute_score(*stock)[1]}
    expected |= {f"bleu{order}": values for order, values in enumerate(Bleu().compute_score(*stock)[1], 1)}
    for name, values in expected.items():
        assert list(table[name]) == pytest.approx(100 * np.array(values)), name
    assert list(table.caption) == list(RESULTS.values())
    assert set(table) == {"caption", "meteor", *expected, "repeated_phrases", "empty", "length"}
    corpus = novelcap.score(*files)
    assert [corpus["cider"], corpus["rouge_l"]] == pytest.approx([table.cider.mean(), table.rouge_l.mean()])


def test_each_images_meteor_is_that_recorded_from_pycocoevalcaps_jar(files):
    assert novelcap.score_images(*files).meteor.to_dict() == pytest.approx({1: 31.94477, 2: 100, 10: 71.82378})


def test_a_users_metric_has_a_column_if_one_image_gives_it_a_value(files):
    table = novelcap.score_images(*files, metrics=[f"{__name__}:Articles", f"{__name__}:Spread"])
    assert table.articles.to_dict() == {1: 40, 2: 20, 10: 20}
    assert "spread" not in table


def test_an_image_of_a_class_is_right_or_wrong(measure):
    objects = (NovelObject.of("wok", []), NovelObject.of("crab", []))
    scores = measure(["accuracy", "novel"], ["a wok", "a wok"], objects=objects, classes=[0, 1])
    assert scores.per_image() == {"0": {"accuracy": 100}, "1": {"accuracy": 0}}


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out/a.csv", pd.read_csv),
        ("a.json", pd.read_json),
        ("a.jsonl", lambda path: pd.read_json(path, lines=True)),
        ("a.parquet", pd.read_parquet),
    ],
)
def test_the_command_writes_the_same_table(files, tmp_path, name, read):
    arguments = ["score", "--references", files[0], "--results", files[1], "--json", "--per-image", tmp_path / name]
    assert "cider" in json.loads(CliRunner().invoke(app, list(map(str, arguments))).stdout)
    written = read(tmp_path / name).set_index("image_id")
    pd.testing.assert_frame_equal(written, novelcap.score_images(*files), check_dtype=False)


def test_the_file_holds_no_formula_and_replaces_no_input(files, write_captions, tmp_path):
    def run(target):
        arguments = ["score", "--references", files[0], "--results", files[1], "--json", "--per-image", target]
        return CliRunner().invoke(app, list(map(str, arguments)))

    write_captions("results.json", RESULTS | {1: "=1+1 zebras"})
    assert "would replace" in str(run(files[1]).exception)
    assert "ends in one of" in str(run(tmp_path / "a.xlsx").exception)
    run(tmp_path / "a.csv")
    assert pd.read_csv(tmp_path / "a.csv").caption[0] == "'=1+1 zebras"


def test_the_stage_stores_them_and_an_entry_without_them_gives_the_same(project, dataset, monkeypatch):
    evaluator = Evaluator(dataset, schema.Evaluate(resamples=100), schema.Select(), project.data)
    stage = ScoresStage(HumanCaptionsStage(project.cache, dataset, "val"), evaluator)
    Runner().ensure([stage])
    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "score", lambda *_: pytest.fail("scored again"))
        stored = stage.per_image()
    mean = np.mean([values["cider"] for values in stored.values()])
    assert mean == pytest.approx(stage.metadata["metrics"]["cider"], abs=1e-3)
    (stage.folder / "per_image.json").unlink()
    assert stage.per_image() == stored
