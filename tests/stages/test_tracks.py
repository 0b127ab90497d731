"""A row's track is the widest of its parts', and what is not known to be narrower is open."""

import re

import pytest
import timm

from novelcap.config import dotted
from novelcap.config.schema import Job
from novelcap.models.lrcn import Lrcn
from novelcap.models.lstm_c import LstmC
from novelcap.planning.tracks import track_of

PAPER = {"name": "job", "data": {"paired": {"kind": "scenes"}}, "model": {"novel_words": "copy_only"}}


class Silent(Lrcn):
    pass


class Closed(Lrcn):
    track = "closed"


class Faithful(LstmC):
    track = "paper"


def track(changes):
    return track_of(Job.model_validate(dotted.apply(PAPER, changes)))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "paper"),
        ({"model.novel_words": "both"}, "closed"),
        ({"model.copy_words": "content"}, "closed"),
        ({"model.novel_in_pairs": False}, "closed"),
        ({"model.freeze_words": False}, "closed"),
        ({"model.text_branches": "both"}, "closed"),
        ({"model.gate": "learnt"}, "closed"),
        ({"model.kind": "noc", "model.novel_words": "both", "model.delta_power": 0.5}, "paper"),
        ({"model.kind": "transformer"}, "closed"),
        ({"decode.method": "beam"}, "closed"),
        ({"train.imagined": {}}, "closed"),
        ({"model.kind": f"{__name__}:Silent"}, "open"),
        ({"model.kind": f"{__name__}:Closed"}, "closed"),
        ({"model.kind": f"{__name__}:Closed", "backbone.name": "google/siglip-base-patch16-224"}, "open"),
        ({"model.kind": f"{__name__}:Faithful"}, "paper"),
        ({"model.kind": f"{__name__}:Faithful", "model.copy_words": "content"}, "closed"),
        ({"backbone.name": "torchvision/vgg16"}, "paper"),
        ({"backbone.name": "torchvision/vgg16", "backbone.weights": "mine.pth"}, "open"),
        ({"backbone.weights": "mine.pth", "track": "paper"}, "paper"),
        ({"backbone.features": "mine"}, "open"),
        ({"backbone.name": "timm/resnet50_clip.openai", "backbone.weights": "random"}, "paper"),
        ({"backbone.weights": "random", "detector.names": {}}, "open"),
    ],
)
def test_a_rows_track(changes, expected):
    assert track(changes) == expected


@pytest.mark.parametrize(
    "name",
    ["vgg16", "vgg16.tv_in1k", "resnet50", "resnet18.a1_in1k", "convnext_base.fb_in22k", "vit_base_patch16_224.mae"],
)
def test_a_timm_checkpoint_of_images_alone_keeps_the_papers_track(name):
    assert track({"backbone.name": f"timm/{name}"}) == "paper"


def test_no_timm_checkpoint_that_has_seen_captions_is_narrower_than_open():
    captions = re.compile(
        "clip|siglip|aimv2|_pe_|laion|openai|webli|pali|florence|intern|gemma|qwen|deepseek|radio|vitamin|eupe|tips|"
        "swag|wsl|^beit|^eva|mobilenetv5"
    )
    names = [name for name in timm.list_pretrained() if captions.search(name)]
    names += ["convnext_xxlarge", "davit_base_fl", "tiny_vit_5m_224", "resnet50.some_new_data_in1k"]
    assert len(names) > 300
    assert [name for name in names if track({"backbone.name": f"timm/{name}"}) != "open"] == []
