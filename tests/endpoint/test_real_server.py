"""An endpoint row against a real server. docs/endpoint.md says how to start one and run this."""

import os

import pytest
from PIL import Image

from novelcap.stages.runner import Runner

URL = os.environ.get("NOVELCAP_TEST_ENDPOINT")
MODEL = os.environ.get("NOVELCAP_TEST_ENDPOINT_MODEL", "HuggingFaceTB/SmolVLM-256M-Instruct")


@pytest.mark.skipif(not URL, reason="no server; set NOVELCAP_TEST_ENDPOINT to its base address")
def test_a_served_model_sees_each_photo(project):
    options = {"name": MODEL, "url": URL, "prompt": "What color is this picture? Answer in one word.", "max_tokens": 20}
    changes = {"model.kind": "endpoint", "model.options": options, "smoke": True}
    colours, stage = ["red", "green", "blue", "yellow"], project.plan(changes).captions["val"]
    for row, colour in zip(stage.rows, colours, strict=True):
        Image.new("RGB", (256, 256), colour).save(stage.dataset.path(row))

    stage = project.plan(changes).captions["val"]
    Runner().compute(stage)

    for caption, colour in zip(stage.captions()[1], colours, strict=True):
        assert colour in caption.lower()
