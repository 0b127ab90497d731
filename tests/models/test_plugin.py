import json
import re
from pathlib import Path

import pytest

import novelcap
from helpers import CPU, captions_of_job_and_saved_model
from novelcap.decoding.decode import decode
from novelcap.errors import UserError
from novelcap.inference.carried_source import plugin_imports
from novelcap.inference.export import model_card
from novelcap.models.registry import captioner_class
from novelcap.models.saved_captioner import load_captioner

GUIDE = Path(__file__).parents[2] / "docs" / "own-model.md"


def test_the_guides_model_trains_scores_and_loads(project, monkeypatch):
    code = re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    (project.root / "my_captioner.py").write_text(code)
    monkeypatch.syspath_prepend(project.root)
    job = project.job({"model.kind": "my_captioner:GruCaptioner", "model.options": {"width": 24}})
    project.compute(job)

    results = novelcap.run(job, workspace=project.workspace, data=project.data)

    assert results["model"].tolist() == ["my_captioner:GruCaptioner"] * 2
    assert results["model.options.width"].tolist() == [24, 24]
    model = novelcap.load_model("tiny", workspace=project.workspace)
    assert model.caption(next((project.data / "scenes" / "val2014").iterdir()))[0].startswith(("a ", "there "))


UNDECLARED = """
from novelcap.models.lrcn import Lrcn

class Plainly(Lrcn):
    def start(self, images):
        return super().start(images) * self.setup.settings.options.get("scale", 1)

class Obscurely(Lrcn):
    def __init__(self, setup):
        super().__init__(setup)
        self.scale = getattr(setup.settings, "options", {})
"""


def test_reading_an_undeclared_setting_is_refused_if_possible_before_anything_is_computed(project, monkeypatch):
    (project.root / "my_scaled.py").write_text(UNDECLARED)
    monkeypatch.syspath_prepend(project.root)
    with pytest.raises(UserError, match=r"reads model\.options without declaring it"):
        project.plan({"model.kind": "my_scaled:Plainly"})
    with pytest.raises(UserError, match=r"reads model\.options without declaring it"):
        project.trained({"model.kind": "my_scaled:Obscurely"})


AS_SAVED_IN_FORMAT_1 = """
from novelcap.config.schema.model import LstmCSettings
from novelcap.models.contract import Images
from novelcap.models.lstm_c import LstmC

class Variant(LstmC):
    settings_class = LstmCSettings
    uses = (*LstmC.uses, "options")

    def start(self, images):
        features, objects = images
        return super().start(Images(images[0], objects * self.setup.settings.options["scale"]))
"""


def test_source_that_was_saved_for_the_earlier_contract_gives_the_same_captions(project):
    changes = {"train.epochs": 1}
    plan = project.trained(changes)
    stage = plan.captions["val"]
    folder, vocabulary = stage.captioner.folder, stage.captioner.vocabulary.vocabulary()
    expected = list(stage.captions()[1])
    images = stage.captioner.image_inputs(CPU)(stage.rows)
    about = json.loads((folder / "captioner.json").read_text())
    about["settings"] |= {"kind": "earlier_variant:Variant", "options": {"scale": 1}}
    (folder / "captioner.json").write_text(json.dumps(about | {"format": 1}))
    (folder / "source").mkdir()
    (folder / "source" / "earlier_variant.py").write_text(AS_SAVED_IN_FORMAT_1)

    with plugin_imports(model_card(plan, "earlier"), project.cache.root, trust_code=True)():
        captions = decode(load_captioner(folder, vocabulary, CPU), images, stage.settings)

    assert [caption.text for caption in captions] == expected


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("lstmc", "Did you mean 'lstm_c'"),
        ("nowhere:Model", "Cannot import the captioner nowhere"),
        ("json:loads", "no subclass"),
    ],
)
def test_a_wrong_kind(kind, message):
    with pytest.raises(UserError, match=message):
        captioner_class(kind)


FILES = """
import torch
from my_gru import GruCaptioner

class ByFile(GruCaptioner):
    sees = ("files",)

    def start(self, images):
        assert all(id_ in path.stem for id_, path in zip(images.ids, images.paths, strict=True))
        sizes = torch.tensor([path.stat().st_size for path in images.paths])
        return ((sizes[:, None] * torch.arange(self.settings.width)).sin(),)
"""


def test_a_model_sees_the_same_files_in_its_job_and_once_saved(project, monkeypatch):
    (project.root / "my_gru.py").write_text(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1])
    (project.root / "my_files.py").write_text(FILES)
    monkeypatch.syspath_prepend(project.root)
    changes = {"model.kind": "my_files:ByFile", "model.options": {"width": 24}, "train.epochs": 1}
    captions, again = captions_of_job_and_saved_model(project, changes)
    assert captions == again
    assert len(set(captions)) > 1


PIXELS = """
import torch
from my_gru import GruCaptioner

class Colours(GruCaptioner):
    sees = ("pixels",)

    def __init__(self, setup):
        super().__init__(setup)
        self.generate = torch.nn.Linear(3 * 16, self.settings.width)  # a name that novelcap must leave free

    def start(self, images):
        assert images.pixels.dtype == torch.uint8 and images.pixels.shape[1:] == (64, 64, 3)
        cells = torch.nn.functional.adaptive_avg_pool2d(images.pixels.permute(0, 3, 1, 2) / 64 - 2, 4)
        return (self.generate(cells.flatten(1)).tanh(),)
"""


def test_a_model_sees_the_same_pixels_in_its_job_and_once_saved(project, monkeypatch):
    (project.root / "my_gru.py").write_text(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1])
    (project.root / "my_pixels.py").write_text(PIXELS)
    monkeypatch.syspath_prepend(project.root)
    changes = {"model.kind": "my_pixels:Colours", "model.options": {"width": 24}, "train.epochs": 4}
    captions, again = captions_of_job_and_saved_model(project, changes)
    assert captions == again
    assert len(set(captions)) > 1
    with pytest.raises(UserError, match="cannot be imagined"):
        project.plan(changes | {"train.imagined": {}})
