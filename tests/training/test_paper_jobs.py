"""The paper-scale jobs keep the original code's loss scales, and flickr8k-paper keeps theirs."""

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

from novelcap.config import dotted, shipped
from novelcap.config.loader import load_job
from novelcap.training.loop import WEIGHTS
from novelcap.vision.detectors import Mil

SIZES_AND_STEPS = {"image_size", "embedding", "hidden", "epochs", "max_steps", "step_every"}
BATCHES = {"batch_size", "text_batch_size", "image_batch_size"}


def rows(name):
    return {row.name: row.job for row in load_job(name).rows}


def test_the_mil_loss_is_twenty_times_the_mean_over_words():
    settings = load_job("coco-base").job.detector
    head = Mil(settings, 4, [str(word) for word in range(settings.words)]).eval()
    head.start_at(torch.full((settings.words,), 0.5), 144)
    regions, targets = torch.randn(1, 144, 4), (torch.rand(1, settings.words) < 0.02).float()
    expected = 20 * functional.binary_cross_entropy(head(regions), targets)
    torch.testing.assert_close(head.loss(regions, targets, torch.ones_like(targets)), expected)


@pytest.mark.parametrize("name", ["coco-table1", "imagenet634-table2"])
def test_captioners_have_caffes_loss_scale_and_only_noc_does_not_clip(name):
    for job in rows(name).values():
        assert job.train.token_weight == job.text.train.token_weight == 20
        assert job.train.clip == (None if job.model.kind == "noc" else 10)


def test_only_the_jobs_that_use_sgd_raise_the_copy_rate():
    for path in shipped.folder("jobs").glob("*.yaml"):
        for job in rows(path).values():
            if job.model.kind == "lstm_c":
                assert (job.model.copy_rate > 1) == (job.train.optimizer == "sgd"), path.name


def test_the_copy_rate_scales_the_step_of_the_copy_weights_alone(project):
    step = {"train": {"max_steps": 1, "optimizer": "sgd", "rate": 0.1}}
    slow, middle, fast = (
        load_file(project.trained(step | {"model.copy_rate": rate}).captioner.folder / WEIGHTS) for rate in (1, 11, 21)
    )
    assert [name for name in slow if not slow[name].equal(fast[name])] == ["copy.weight"]
    torch.testing.assert_close(middle["copy.weight"], (slow["copy.weight"] + fast["copy.weight"]) / 2)


def test_flickr8k_paper_changes_only_the_data_the_backbone_sizes_batches_and_steps():
    small, full = rows("flickr8k-paper"), rows("coco-table1")
    assert {job.model.kind for job in small.values()} == {"lrcn", "dcc", "noc", "lstm_c"}
    for name, job in small.items():
        ours, theirs = (
            dotted.flatten(each.model_dump(exclude={"name", "description", "data", "backbone"}))
            for each in (job, full[name])
        )
        changed = {key for key in ours if ours[key] != theirs[key]} - {"lexical.concepts"}
        assert {key.rpartition(".")[2] for key in changed} <= SIZES_AND_STEPS | BATCHES
