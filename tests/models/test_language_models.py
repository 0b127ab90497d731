"""Captioners on pretrained language models: the built-in one and the guide's, on tiny random models."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

import novelcap
from helpers import CPU, Project, cached_project, captions_of_job_and_saved_model
from novelcap.config.loader import load_job
from novelcap.driver.prepare import prepare
from novelcap.errors import UserError
from novelcap.inference.requirements import pip_requirements
from novelcap.models.spelling import spelling_of
from novelcap.stages.runner import Runner
from novelcap.stages.trained import Session
from novelcap.training.loop import Observer, fit
from novelcap.training.workers import Worker
from tiny_language_model import SIZES, write_language_model

GUIDE = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / "own-model.md").read_text(), re.DOTALL)
PROMPTED = {
    "model": {"kind": "prompted", "prompted": {"name": "lm", "rank": 4, "prompt": 6}},
    "train": {"epochs": 3, "keep": "last", "rate": 0.01, "imagined": {}},
    "decode": {"method": "constrained", "consensus": True, "samples": 3, "constraints": {"forbid_below": 0.5}},
}


@pytest.fixture(autouse=True, scope="module")
def without_pyfunc():
    """Saving MLflow's form of a model takes seconds, and has tests of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novelcap.driver.publish._pyfunc_writer", lambda model: None)
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory, scenes):
    project = Project(tmp_path_factory.mktemp("prompted"), scenes)
    torch.manual_seed(0)
    write_language_model(project.data / "lm")
    project.captions, project.saved_captions = captions_of_job_and_saved_model(project, PROMPTED)
    project.model = project.workspace / "models" / "tiny"
    return project


@pytest.fixture
def project(finished, tmp_path):
    return cached_project(finished, tmp_path)


def scene_photos(project):
    stage = project.plan(PROMPTED).captions["val"]
    return [stage.dataset.path(row) for row in stage.rows]


def test_captions_name_what_the_detector_sees_and_the_saved_model_repeats_them(finished):
    stage = finished.plan(PROMPTED).captions["val"]
    spelling = spelling_of(stage.captioner.load(CPU))
    assert len(spelling.tokens[spelling.vocabulary.index["ring"]]) > 1
    shown = stage.detected("val")[1]
    named = [[bool(re.search(rf"\b{name}s?\b", caption)) for name in ("star", "ring")] for caption in finished.captions]
    assert [any(names) for names in named] == (shown >= 0.5).any(1).tolist()
    assert not (named & (shown < 0.5)).any() and 0 < (shown >= 0.5).sum() < shown.size
    assert finished.saved_captions == finished.captions


@pytest.mark.parametrize("kind", ["GPT2", "Llama"])
def test_the_search_sees_the_probabilities_that_training_does(project, kind):
    write_language_model(project.data / kind, kind)
    stage = project.plan(PROMPTED | {"model.prompted.name": kind}).captioner
    Runner().ensure(stage.needs)
    stage.folder.mkdir(parents=True)
    task = stage.task(Session(Worker()))
    model, pairs = task.model.eval(), task.data.pairs[:20:5]
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    batch = task.data.images(task.data.caption_rows[pairs]), task._text(*task.data.captions.padded(pairs))
    stepwise = novelcap.Captioner.log_likelihoods(model, *batch)
    torch.testing.assert_close(model.log_likelihoods(*batch), stepwise, atol=1e-4, rtol=1e-4)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(model.imagined_loss(*batch), -stepwise.sum(), atol=0, rtol=0.02)


def test_trials_and_a_second_training_store_only_what_they_learnt(project, monkeypatch):
    monkeypatch.setattr("novelcap.stages.trained.Trained.scratch", ())  # so that the checkpoints stay
    brief = {"train.max_steps": 2}
    first = project.plan(PROMPTED).captioner
    tuned = project.plan(PROMPTED | {"self_critical": {"max_steps": 2, "rate": 0.01}}).captioner
    Runner().ensure([tuned, *(project.plan(PROMPTED | brief | {"train.rate": rate}).captioner for rate in (0.1, 0.2))])

    assert len(list(project.cache.entries("frozen"))) == 1
    files = list(project.workspace.glob("cache/captioner/*/*.safetensors"))
    assert {"checkpoint", "weights"} == {path.stem for path in files}
    of_language_model = [name for path in files for name in load_file(path) if "pretrained." in name]
    assert of_language_model and all("lora_" in name for name in of_language_model)
    before, after = (load_file(stage.folder / "weights.safetensors") for stage in (first, tuned))
    assert all(not after[name].equal(before[name]) for name in before if "lora_" in name)


def test_an_export_names_its_language_model_and_can_be_made_to_hold_it(finished, project, cli):
    lean, whole, photos = project.root / "lean", project.root / "whole", scene_photos(finished)
    shutil.copytree(finished.model, lean)
    card = json.loads((lean / "model.json").read_text())
    card["frozen"]["source"] = str(project.data / "lm")
    (lean / "model.json").write_text(json.dumps(card))
    assert not (lean / "frozen").exists()
    assert {"peft", "transformers"} <= {line.partition("==")[0] for line in pip_requirements(lean)}

    assert cli(project, "export", "--model", lean, "--out", whole)[0] == 0

    write_language_model(project.data / "lm", "Llama")
    with pytest.raises(UserError, match="gone or has changed"):
        novelcap.load_model(lean)
    shutil.rmtree(project.data / "lm")
    with pytest.raises(UserError, match="gone or has changed"):
        novelcap.load_model(lean)
    assert novelcap.load_model(whole).caption(photos) == finished.captions


def assert_learns_a_name(project, model, cli):
    project.add_classes(each=40)
    photos = sorted((project.data / "classes" / "king_crab").iterdir())
    for path in photos[20:]:
        path.rename(project.root / path.name)
    arguments = ["--word", "king crab", photos[0].parent, "--like", "square", "--out", project.root / "taught"]
    status, _, errors = cli(project, "teach", "--model", model, *arguments)
    assert status == 0, errors
    captions = novelcap.load_model(project.root / "taught").caption(sorted(project.root.glob("*.png")))
    assert sum(caption.count("king crab") == 1 for caption in captions) >= 10


def test_it_is_taught_a_name_of_two_words(finished, project, cli):
    assert_learns_a_name(project, finished.model, cli)


def test_what_is_no_causal_language_model_is_refused_before_any_work(project):
    tokenizer = transformers.AutoTokenizer.from_pretrained(project.data / "lm")
    others = {
        "bert": transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=300, intermediate_size=8, **SIZES)),
        "t5": transformers.T5ForConditionalGeneration(
            transformers.T5Config(vocab_size=300, d_model=8, d_ff=8, num_layers=1)
        ),
    }
    for name, model in others.items():
        for part in (model, tokenizer):
            part.save_pretrained(project.data / name)
    before = project.manifests()
    for name, cause in [
        ("bert", "BertForMaskedLM, which has no causal"),
        ("t5", "no causal"),
        ("a/b/c", "Cannot find"),
    ]:
        with pytest.raises(UserError, match=cause):
            prepare(load_job(project.job(PROMPTED | {"model.prompted.name": name})), project.cache, project.data)
    assert project.manifests() == before


def plugin(project, monkeypatch, module, source, name):
    (project.root / f"{module}.py").write_text(source)
    monkeypatch.syspath_prepend(project.root)
    return {"model.kind": f"{module}:{name}", "model.options": {"name": "lm"}}


def test_the_guides_model_gets_every_search_and_training_and_can_be_taught(project, monkeypatch, cli):
    changes = PROMPTED | plugin(project, monkeypatch, "my_prefix", GUIDE[1], "PrefixCaptioner")
    changes |= {"train.epochs": 1, "self_critical": {"max_steps": 1}, "decode.max_words": 6}
    captions, again = captions_of_job_and_saved_model(project, changes)
    assert captions == again
    stage = project.plan(changes).captions["val"]
    assert ["star" in caption or "ring" in caption for caption in captions] == list(
        (stage.detected("val")[1] >= 0.5).any(1)
    )
    assert not any(name.startswith("decoder.") for name in load_file(stage.captioner.folder / "weights.safetensors"))
    assert_learns_a_name(project, "tiny", cli)


FROZEN_AGAIN = """
from my_first import PrefixCaptioner

class FrozenAgain(PrefixCaptioner):
    def begin_paired_training(self):
        self.decoder.transformer.ln_f.requires_grad_()

    def rate_scale(self, parameter, epoch, epochs):
        return 0 if epoch and "ln_f" in parameter else 1
"""


def test_a_pretrained_weight_that_was_trained_is_stored_even_if_it_is_frozen_again(project, monkeypatch):
    (project.root / "my_first.py").write_text(GUIDE[1])
    stage = project.plan(plugin(project, monkeypatch, "my_second", FROZEN_AGAIN, "FrozenAgain")).captioner
    Runner().ensure(stage.needs)
    stage.folder.mkdir(parents=True)
    task = stage.task(Session(Worker()))
    task.score, task.steps_per_epoch = lambda model: dict, 2
    fit(task, stage.training, stage.folder, 0, Worker(), Observer())
    trained = task.model.decoder.transformer.ln_f.weight
    assert not trained.requires_grad and (trained != 1).all()
    assert stage.load(CPU).decoder.transformer.ln_f.weight.equal(trained)


def test_a_model_keeps_its_own_search(project, monkeypatch):
    own = plugin(project, monkeypatch, "my_regions", GUIDE[2], "RegionCaptioner")
    captions, again = captions_of_job_and_saved_model(
        project, own | {"train": {"epochs": 3, "rate": 0.01, "imagined": {}}}
    )
    assert captions == again
    assert all(caption.lower().strip().startswith(("a ", "there ")) for caption in captions)
    with pytest.raises(UserError, match="generates its own captions"):
        project.plan(own | {"decode.method": "constrained"})
    # Its search may read any setting.
    assert len({project.plan(own | {"decode.temperature": value}).captions["val"].key for value in (0.1, 0.2)}) == 2
