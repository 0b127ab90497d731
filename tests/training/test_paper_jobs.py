"""The paper-scale jobs keep the original code's loss scales, and flickr8k-paper keeps theirs."""

import pytest
import torch
from torch.nn import functional

from novelcap.config import dotted
from novelcap.config.loader import load_job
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
