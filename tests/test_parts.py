"""One part of each kind, from a module outside the package, in one job."""

import sys

import pytest

import novelcap

PARTS = """
import torch

import novelcap
from novelcap.vision.images import Preprocessing


class Width(novelcap.ModelSettings):
    width: int = 8


class Patches(novelcap.BackboneNetwork):
    def __init__(self, width):
        super().__init__()
        self.convolution = torch.nn.Conv2d(3, width, 16, stride=16)

    def forward(self, pixels):
        cells = self.convolution(pixels).relu()
        return cells.mean((2, 3)), cells


class Family(novelcap.BackboneFamily):
    settings_class = Width
    track = "paper"

    def preprocessing(self):
        return Preprocessing(size=64)

    def network(self, size, weights, revision):
        return Patches(self.settings.width)


class AlwaysStar(novelcap.Detector):
    reads = ("pooled",)
    track = "closed"

    @classmethod
    def choose_words(cls, settings, data):
        return ["star", "ring"]

    def forward(self, pooled):
        assert pooled.shape[1] == 12
        return torch.tensor([1.0, 0.0]).expand(len(pooled), 2)


class NamesTheBest(novelcap.Captioner):
    settings_class = Width
    detector = "objects"
    track = "paper"

    def __init__(self, setup):
        super().__init__(setup)
        assert self.settings.width == 3
        self.bias = torch.nn.Parameter(torch.zeros(len(setup.vocabulary)))

    def start(self, images):
        return (torch.tensor(self.setup.detected_words)[images.objects.argmax(1)],)

    def step(self, words, state):
        best = torch.nn.functional.one_hot(state[0], len(self.bias))
        return (self.bias + 20 * best).log_softmax(1), state


class Shapes(novelcap.BenchmarkRules):
    name = "shapes"
    objects = ["star", "ring"]
    selection = ("f1_average",)


class Stars(novelcap.Metric):
    name = "stars"

    def statistics(self, captions):
        return [100 * ("star" in caption) for caption in captions]
"""


def job_with_parts_of(module):
    return {
        "backbone": {"name": f"{module}:Family", "options": {"width": 12}},
        "detector.kind": f"{module}:AlwaysStar",
        "model": {"kind": f"{module}:NamesTheBest", "options": {"width": 3}},
        "data": {"benchmark": f"{module}:Shapes", "held_out": None},
        "evaluate.metrics": [f"{module}:Stars"],
        "train.epochs": 1,
    }


def test_a_job_runs_on_five_parts_of_a_users(project, in_process, monkeypatch):
    (project.root / "five_parts.py").write_text(PARTS)
    monkeypatch.syspath_prepend(project.root)

    results = novelcap.run(project.job(job_with_parts_of("five_parts")), workspace=project.workspace, data=project.data)

    assert project.results()["protocol"] == "shapes"
    assert results["split"].tolist() == ["val", "test"]
    for _, result in results.iterrows():
        assert (result["track"], result["stars"]) == ("closed", 100)
        assert result["f1/star"] > 0 == result["f1/ring"]


@pytest.mark.parametrize("section", ["backbone", "detector.kind", "model", "data", "evaluate.metrics"])
def test_a_part_from_a_notebooks_cell_is_refused_before_ray_starts(project, no_ray, monkeypatch, section):
    cell = {"__name__": "__main__"}
    exec(PARTS, cell)
    for name in ("Family", "AlwaysStar", "NamesTheBest", "Shapes", "Stars"):
        monkeypatch.setattr(sys.modules["__main__"], name, cell[name], raising=False)
    job = project.job({section: job_with_parts_of("__main__")[section]})

    with pytest.raises(novelcap.UserError, match="%%writefile"):
        novelcap.run(job, workspace=project.workspace, data=project.data)
