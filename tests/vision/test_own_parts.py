"""A user's detector and backbone, from a module outside the package, through a job and into its saved model."""

import subprocess
import sys

import numpy as np
import pytest

import novelcap
from helpers import Project, changed, stage_keys
from novelcap.errors import UserError
from novelcap.inference.card import CARD, read_card
from novelcap.inference.export import export_model, model_card
from novelcap.inference.teach import teach
from novelcap.planning.tracks import track_of
from novelcap.stages.runner import Runner

PARTS = """
import numpy as np
import torch

from novelcap import BackboneFamily, BackboneNetwork, Detector, Preprocessing, Settings, TrainedDetector


class Width(Settings):
    width: int = 8


class Patches(BackboneNetwork):
    def __init__(self, width):
        super().__init__()
        self.convolution = torch.nn.Conv2d(3, width, 16, stride=16)

    def forward(self, pixels):
        cells = self.convolution(pixels).relu()
        return cells.mean((2, 3)), cells

    def blocks(self):
        return [list(self.parameters())]


class Small(BackboneFamily):
    settings_class = Width
    track = "paper"

    def preprocessing(self):
        return Preprocessing(size=64)

    def network(self, size, weights, revision):
        return Patches(self.settings.width)


class BestRegion(TrainedDetector):
    reads = ("regions",)
    settings_class = Width
    track = "closed"

    def __init__(self, setup):
        super().__init__(setup)
        self.hidden = torch.nn.Linear(setup.widths["regions"], self.settings.width)
        self.output = torch.nn.Linear(self.settings.width, len(setup.words))

    def logits(self, regions):
        return self.output(self.hidden(self.standardize(regions)).relu()).amax(1)


class Odd(Detector):
    '''Sees a star in any photo whose pixels add up to an odd number.'''

    reads = ("photos",)

    @classmethod
    def choose_words(cls, settings, data):
        return ["star"]

    def forward(self, photos):
        return torch.tensor([[np.asarray(photo).sum() % 2.0] for photo in photos])


class Foreign(Odd):
    @classmethod
    def choose_words(cls, settings, data):
        return ["star", "Aardvark"]


class Logits(Odd):
    def forward(self, photos):
        return torch.full((len(photos), 1), -3.0)
"""
SHORT = {"detector.train.epochs": 1, "text.train.epochs": 1, "train.epochs": 1}
OWN = SHORT | {
    "backbone": {"name": "own_vision:Small", "weights": "pretrained", "options": {"width": 12}},
    "detector": {"kind": "own_vision:BestRegion", "options": {"width": 5}},
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, scenes):
    return Project(tmp_path_factory.mktemp("own"), scenes)


@pytest.fixture
def source(tmp_path, monkeypatch):
    (tmp_path / "own_vision.py").write_text(PARTS)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "own_vision.py"
    sys.modules.pop("own_vision", None)


def saved_without_its_module(plan, project, source):
    folder = source.parent / "model"
    export_model(model_card(plan, "own"), project.cache.root, folder)
    source.unlink()
    del sys.modules["own_vision"]
    rows, captions = plan.captions["val"].captions()
    return folder, [plan.captioner.dataset.path(row) for row in rows], list(captions)


@pytest.mark.parametrize("finetune", [None, {"from_block": 1}], ids=["on features", "fine-tuned"])
def test_a_trained_detector_on_an_own_backbone_is_saved_with_its_source(shared, source, finetune):
    plan = shared.trained(OWN | {"detector.finetune": finetune})
    assert plan.captioner.features.stages[0].array("pooled").shape[1] == 12
    assert track_of(plan.job) == "closed"
    folder, photos, captions = saved_without_its_module(plan, shared, source)
    with pytest.raises(UserError, match="own_vision cannot be imported here"):
        novelcap.load_model(folder)
    assert novelcap.load_model(folder, trust_code=True).caption(photos) == captions


def test_such_a_model_is_taught_from_photos(shared, source):
    folder, _, _ = saved_without_its_module(shared.trained(OWN), shared, source)
    shared.add_classes(["wombat"])
    wombats = sorted((shared.data / "classes" / "wombat").iterdir())
    teach(read_card(folder / CARD), folder, "wombat", wombats, source.parent / "taught", trust_code=True)
    captions = novelcap.load_model(source.parent / "taught", trust_code=True).caption(wombats)
    assert np.mean(["wombat" in caption for caption in captions]) > 0.7


def test_constrained_search_obeys_a_detector_of_photos(shared, source):
    changes = {"detector": {"kind": "own_vision:Odd"}, "decode.method": "constrained"}
    plan = shared.trained(SHORT | {"backbone": OWN["backbone"]} | changes)
    rows, seen = plan.captions["val"].detected("val")
    assert track_of(plan.job) == "open"
    folder, photos, captions = saved_without_its_module(plan, shared, source)
    assert 0 < seen[:, 0].sum() < len(rows)
    assert ["star" in caption for caption in captions] == (seen[:, 0] == 1).tolist()
    assert novelcap.load_model(folder, trust_code=True).caption(photos) == captions


def test_options_and_source_are_in_the_keys(shared, source):
    before = stage_keys(shared, OWN)
    after_detector = {"detector", "objects", "captioner", "captions val", "captions test", "scores val", "scores test"}
    assert changed(before, stage_keys(shared, OWN | {"detector.options.width": 6})) == after_detector
    assert changed(before, stage_keys(shared, OWN | {"detector.train.rate": 0.5})) == after_detector
    assert changed(before, stage_keys(shared, OWN | {"detector.pooling": "attention"})) == set()
    assert "features" in changed(before, stage_keys(shared, OWN | {"backbone.options.width": 6}))


def test_features_are_not_copied_from_before_an_edit_of_the_network(shared, source):
    def pooled():
        stage = shared.plan(OWN).captioner.features.stages[0]
        Runner().ensure([stage])
        return stage.array("pooled")

    before = pooled()
    source.write_text(PARTS.replace("cells.mean((2, 3))", "2 * cells.mean((2, 3))"))
    del sys.modules["own_vision"]
    np.testing.assert_allclose(pooled(), 2 * before, atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"detector.options.widht": 3}, "no option 'widht'. Did you mean 'width'"),
        ({"backbone.options.width": "wide"}, r"backbone\.options: width is 'wide'"),
        ({"backbone.name": "timm/test_resnet"}, "no option 'width'"),
        ({"detector.kind": None}, r"only beside detector\.kind"),
        ({"detector.kind": "own_vision:Small"}, "no subclass of novelcap.Detector named 'Small'"),
        ({"detector.names": {}}, "two detectors"),
        ({"backbone.grid": 0}, "no regions are kept"),
    ],
)
def test_a_mistake_is_refused_in_planning(shared, source, changes, message):
    with pytest.raises(UserError, match=message):
        shared.plan(OWN | changes)


@pytest.mark.parametrize(
    ("kind", "message"), [("Foreign", "cannot say: Aardvark"), ("Logits", "from 0 to 1, and gave -3")]
)
def test_a_detector_that_breaks_the_contract_is_told_how(shared, source, kind, message):
    with pytest.raises(UserError, match=message):
        plan = shared.plan({"backbone": OWN["backbone"], "detector.kind": f"own_vision:{kind}"})
        Runner().ensure(plan.captioner.objects)


def test_choosing_a_family_and_its_track_imports_neither_timm_nor_torchvision():
    program = """
import sys
from novelcap.config.schema import Backbone
from novelcap.planning.detectors import chosen_family
for name in ("timm/resnet18.a1_in1k", "torchvision/vgg16", "facebook/dinov2-small"):
    assert chosen_family(Backbone(name=name)).track == "paper"
assert not {"timm", "torchvision"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
