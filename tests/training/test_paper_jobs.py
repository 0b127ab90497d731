"""The paper-scale jobs keep the original code's loss scales, and flickr8k-paper keeps theirs."""

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

from novelcap.config import dotted
from novelcap.config.loader import load_job
from novelcap.training.loop import WEIGHTS
from novelcap.vision.detectors.contract import DetectorSetup
from novelcap.vision.detectors.mil import Mil

SIZES_AND_STEPS = {"embedding", "hidden", "epochs", "max_steps", "step_every"}
BATCHES = {"batch_size", "text_batch_size", "image_batch_size"}


def rows(name):
    return {row.name: row.job for row in load_job(name).rows}


def test_the_mil_loss_is_twenty_times_the_mean_over_words():
    settings = load_job("coco-base").job.detector
    head = Mil(DetectorSetup(settings, [str(word) for word in range(settings.words)], {"regions": 4})).eval()
    head.start_at(torch.full((settings.words,), 0.5), 144)
    regions, targets = torch.randn(1, 144, 4), (torch.rand(1, settings.words) < 0.02).float()
    expected = 20 * functional.binary_cross_entropy(head(regions), targets)
    torch.testing.assert_close(head.loss(regions, targets, torch.ones_like(targets)), expected)


@pytest.mark.parametrize("name", ["coco-table1", "imagenet634-table2"])
def test_captioners_have_caffes_loss_scale_and_only_noc_does_not_clip(name):
    for job in rows(name).values():
        assert job.train.token_weight == job.text.train.token_weight == 20
        assert job.train.clip == (None if job.model.kind == "noc" else 10)


@pytest.mark.parametrize(
    ("changes", "rate"),
    [
        ({"train.optimizer": "sgd"}, 20),
        ({"train.optimizer": "adam"}, 1),
        ({"train.optimizer": "sgd", "model.copy_rate": 3}, 3),
    ],
)
def test_the_copy_branch_has_a_rate_that_suits_the_optimizer(project, changes, rate):
    step = changes | {"train.max_steps": 1}
    by_default, stated = (
        load_file(project.trained(step | more).captioner.folder / WEIGHTS) for more in ({}, {"model.copy_rate": rate})
    )
    assert by_default["copy.weight"].equal(stated["copy.weight"])


@pytest.mark.parametrize(
    "name",
    ["coco-40k-table1", "coco-figure4", "coco-table1", "flickr8k-figure4", "flickr8k-table1", "flickr8k-table1-folds"],
)
def test_the_headline_jobs_follow_the_paper_unless_a_row_says_otherwise(name):
    for row, job in rows(name).items():
        if job.model.kind == "lstm_c":
            assert job.model.novel_words == ("both" if "our reading" in (row or "") else "copy_only")


def test_the_coco_sample_has_flickr8ks_transformer_and_three_trials_for_each_model():
    job = load_job("coco-40k-table1")
    recipe = {"backbone", "detector", "text", "model", "train", "self_critical", "decode"}
    modern = load_job("flickr8k-modern").job
    assert rows("coco-40k-table1")["Transformer"].model_dump(include=recipe) == modern.model_dump(include=recipe)
    trials = {row.name: len(row.space.grid()) for row in job.rows if row.space}
    assert [trials[name] for name in ("LRCN", "DCC", "NOC", "LSTM-C")] == [3, 3, 3, 3]


def test_the_copy_rate_scales_the_step_of_the_copy_weights_alone(project):
    step = {"train": {"max_steps": 1, "optimizer": "sgd", "rate": 0.1}}
    slow, middle, fast = (
        load_file(project.trained(step | {"model.copy_rate": rate}).captioner.folder / WEIGHTS) for rate in (1, 11, 21)
    )
    assert [name for name in slow if not slow[name].equal(fast[name])] == ["copy.weight"]
    torch.testing.assert_close(middle["copy.weight"], (slow["copy.weight"] + fast["copy.weight"]) / 2)


@pytest.mark.parametrize("small_job", ["flickr8k-paper", "flickr8k-paper-wide"])
def test_the_papers_settings_on_a_cpu_change_only_the_data_the_detector_sizes_batches_and_steps(small_job):
    full = {job.model.kind: job for name, job in rows("coco-table1").items() if "(one-hot)" not in name}
    for job in rows(small_job).values():
        ours, theirs = (
            dotted.flatten(settings.model_dump(exclude={"name", "description", "data", "detector", "sweep"}))
            for settings in (job, full[job.model.kind])
        )
        changed = {key for key in ours if ours[key] != theirs[key]}
        changed -= {"lexical.concepts", "backbone.grid", "backbone.layer"}
        assert {key.rpartition(".")[2] for key in changed} <= SIZES_AND_STEPS | BATCHES
        assert job.backbone.layer == "fc7"


def test_each_epoch_records_how_much_is_copied(project):
    def copied_share(changes):
        history = project.trained(changes | {"train.epochs": 1}).captioner.history()
        return history[-1].get("copied_share")

    assert copied_share({"model.lambda": 1}) < copied_share({"model.lambda": 0.5}) < copied_share({"model.lambda": 0})
    assert copied_share({"model.kind": "lrcn"}) is None
