"""The built-in benchmarks' rules, and a user's own as docs/own-benchmark.md has it."""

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
from novelcap.config import dotted, schema
from novelcap.data.census import Census
from novelcap.data.dataset import load_dataset
from novelcap.errors import UserError
from novelcap.evaluation.evaluator import Evaluator

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GUIDE = (Path(__file__).parents[2] / "docs" / "own-benchmark.md").read_text(encoding="utf-8")
VARIANTS = """

class Limit(novelcap.Settings):
    words: int = 10


class Strict(Shapes):
    settings_class = Limit
    published_counts = {"test images": 1000}

    def departures(self, photos, seeded):
        return [f"{self.settings.words} words"]


class Twin(Shapes):
    pass


class Impostor(Shapes):
    name = "heldout-coco"
"""


def block(language):
    return re.search(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)[1]


@pytest.fixture(autouse=True)
def folder(write, write_captions, tmp_path, monkeypatch):
    write("my_benchmarks.py", block("python") + VARIANTS)
    write_captions("references.json", {1: ["a star"], 2: ["a hoop"]}, {})
    write_captions("mine.json", {1: "two stars", 2: "a " * 10 + "ring"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_benchmarks", None)


def f1_of(write_captions, name, caption, objects):
    files = write_captions("r.json", {1: [f"a {name}"]}, {}), write_captions("c.json", {1: caption})
    return novelcap.score(*files, objects)[f"f1/{name}"]


@pytest.mark.parametrize("objects", [["frisbee"], ["frisbee", "piñata"], ["frisbee", "hot_dog"], "heldout-flickr8k"])
def test_a_mention_is_found_as_a_positive_is_whatever_else_is_listed(write_captions, objects):
    for text in ("a frisbee—its ears", "frisbee/disc", "a Frisbee-like toy", "the frisbee's rim"):
        assert f1_of(write_captions, "frisbee", text, objects) == 100


def test_only_held_out_coco_deletes_punctuation(write_captions):
    assert f1_of(write_captions, "pizza", "a pizza-box", "heldout-coco") == 0
    assert f1_of(write_captions, "pizza", "a pizza-box", ["pizza"]) == 100


def test_the_command_scores_by_a_users_objects_rule_and_metrics():
    done = CliRunner().invoke(app, [*shlex.split(block("sh"))[1:], "--json"])
    scores = json.loads(done.stdout)
    assert scores.keys() == {"f1_average", "f1/star", "f1/ring", "cider", "cider_novel", "length"}
    assert (scores["f1/star"], scores["f1/ring"]) == (100, 0)


def test_a_job_holds_out_selects_and_scores_by_it(project):
    evaluator = project.plan(dotted.flatten(yaml.safe_load(block("yaml")))).captioner.evaluator
    dataset = evaluator.dataset
    assert (dataset.protocol, evaluator.selection) == ("shapes", ["f1_average"])
    assert not any("star" in " ".join(dataset.photos[row].captions) for row in dataset.paired_indices)
    assert "f1/star" in evaluator.names and "meteor" not in evaluator.names


def test_its_class_and_its_settings_are_in_the_keys(project):
    def evaluator(name, **options):
        data = schema.Data(paired={"kind": "coco", "root": "scenes"}, benchmark=name, benchmark_options=options)
        return Evaluator(load_dataset(data, project.data), schema.Evaluate(), schema.Select(), project.data)

    evaluators = [evaluator(f"my_benchmarks:{name}") for name in ("Shapes", "Twin", "Strict")]
    evaluators.append(evaluator("my_benchmarks:Strict", words=3))
    assert len({json.dumps(one.selection_key) for one in evaluators}) == 4
    assert evaluators[0].selection_code == ["my_benchmarks"]
    assert evaluators[-1].dataset.departures == ["3 words"]
    assert Census.of(evaluators[-1].dataset).published == {"test images": 1000}
    with pytest.raises(UserError, match="no option 'word'"):
        evaluator("my_benchmarks:Strict", word=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"benchmark": "my_benchmarks:Impostor"}, "needs a `name` of its own"),
        ({"benchmark": "my_benchmarks:Shapes", "objects": ["dog"]}, "decides the novel objects"),
        ({"benchmark": "nocap"}, "Did you mean 'nocaps'"),
        ({"objects": "heldout-koko"}, "Did you mean 'heldout-coco'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(UserError, match=message):
        novelcap.score("references.json", "mine.json", **options)
