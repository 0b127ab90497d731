"""Follows docs/own-metric.md."""

import importlib
import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import novelcap
from novelcap.cli.main import app
from novelcap.config import schema
from novelcap.config.loader import load_job
from novelcap.errors import UserError
from novelcap.evaluation.evaluator import Evaluator
from novelcap.planning.tracks import track_of
from novelcap.stages.scores import ScoresStage
from novelcap.stages.supplied import HumanCaptionsStage

GUIDE = (Path(__file__).parents[2] / "docs" / "own-metric.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)[1]


@pytest.fixture(autouse=True)
def folder(write, write_captions, tmp_path, monkeypatch):
    write("my_metrics.py", block("python"))
    write_captions("references.json", {1: ["a dog runs"], 2: ["a cat", "the pet"]}, {})
    write_captions("mine.json", {1: "a dog", 2: "the big old cat sleeps now"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_metrics", None)


def test_the_command_scores_by_it_with_an_interval():
    done = CliRunner().invoke(app, shlex.split(block("sh"))[1:])
    assert done.stdout.splitlines()[-1].split() == ["grounded", "50.00", "[33.33,", "100.00]"]


def test_a_report_shows_it_under_its_title(write_captions):
    other = write_captions("other.json", {1: "no", 2: "no"})
    found = novelcap.compare("references.json", ["mine.json", other], metrics="my_metrics:Grounded", out="report")
    assert [test["difference"] for test in found["tests"] if test["metric"] == "grounded"] == [50]
    assert "Grounded words" in Path(found["report"]).read_text()
    assert json.loads(Path("report/results.json").read_text())["custom_metrics"]["grounded"]["higher_is_better"]


def test_it_selects_in_a_job_and_its_source_is_in_the_keys(project, dataset):
    job = yaml.safe_load(block("yaml"))
    evaluator = Evaluator(dataset, schema.Evaluate(**job["evaluate"]), schema.Select(**job["select"]), project.data)
    rows = dataset.evaluation_indices("val")
    epoch = evaluator.epoch_scorer(rows)([dataset.photos[row].captions[0] for row in rows])
    assert (epoch["grounded"], epoch["selection"]) == (100, epoch["cider"] + 100)
    assert evaluator.code == evaluator.selection_code == ["my_metrics"]

    captions = HumanCaptionsStage(project.cache, dataset, "val")
    before = ScoresStage(captions, evaluator).key
    Path("my_metrics.py").write_text(block("python").replace("100 *", "10 *"))
    importlib.reload(sys.modules["my_metrics"])
    assert ScoresStage(captions, evaluator).key != before


def test_it_reads_only_the_settings_that_it_declares_and_the_keys_hold_them(project, dataset):
    own = "class Own(novelcap.Settings):\n    scale: int = 1\n\n\nGrounded.settings_class = Own\n"
    Path("my_metrics.py").write_text(block("python").replace("100 *", "self.settings.scale *") + own)

    def evaluator(options):
        settings = schema.Evaluate(metrics=["my_metrics:Grounded"], options=options)
        return Evaluator(dataset, settings, schema.Select(metrics=["grounded"]), project.data)

    scaled, rows = evaluator({"grounded": {"scale": 7}}), dataset.evaluation_indices("val")
    assert scaled.epoch_scorer(rows)([dataset.photos[row].captions[0] for row in rows])["grounded"] == 7
    assert scaled.selection_key != evaluator({}).selection_key
    for wrong, meant in (({"grounded": {"scal": 7}}, "scale"), ({"ground": {}}, "grounded")):
        with pytest.raises(UserError, match=f"Did you mean '{meant}'"):
            evaluator(wrong)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"grounded"', '"cider"', "the name 'cider', which novelcap uses"),
        ('name = "grounded"', "", "needs a `name`"),
        ("return rows", "return rows[1:]", "statistics for 1 of 2 captions"),
        ("100 * grounded", "float('nan') * grounded", "must give a finite number"),
    ],
)
def test_mistakes_in_it_are_named(old, new, message):
    Path("my_metrics.py").write_text(block("python").replace(old, new))
    with pytest.raises(UserError, match=message):
        novelcap.score("references.json", "mine.json", metrics=["my_metrics:Grounded"])


def test_a_model_that_a_metric_selects_is_in_that_metrics_track(project):
    def track(select, metric="my_metrics:Grounded"):
        return track_of(load_job(project.job({"evaluate.metrics": [metric], "select.metrics": [select]})).job)

    assert track("grounded") == track("cider", "image_text") == "paper"
    assert track("image_text", "image_text") == "open"
    Path("unknown_metrics.py").write_text(block("python").replace('track = "paper"', ""))
    importlib.invalidate_caches()
    assert track("grounded", "unknown_metrics:Grounded") == "open"
