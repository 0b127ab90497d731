"""Real systems' captions give the figures that their authors and the original tools give."""

import json
from pathlib import Path

import pytest

import novelcap
from novelcap.config.schema import Evaluate
from novelcap.data.readers.common import Photo
from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.metrics.chair import Chair
from novelcap.evaluation.scoring import Scorer

pytestmark = pytest.mark.realdata


def test_two_systems_on_karpathys_test_images(real_data):
    folder = real_data / "scoring"
    results = [folder / "results-viecap.json", folder / "results.json"]
    found = novelcap.compare(folder / "references.json", results, "heldout-coco")
    viecap, older = (row["metrics"] for row in found["rows"])
    expected = json.loads((folder / "expected.json").read_text())
    del expected["positives"]
    expected |= {f"f1/{name}": value for name, value in expected.pop("f1").items()}
    assert {name: older[name] for name in expected} == pytest.approx(expected, abs=0.01)
    assert [viecap[name] for name in ("bleu4", "meteor", "cider")] == pytest.approx([27.2, 24.8, 92.9], abs=0.06)
    tests = {test["metric"]: test for test in found["tests"]}
    assert tests["cider"]["p"] < 0.002
    assert tests["bleu4"]["p"] > 0.05


def test_nocaps_in_every_domain(real_data):
    folder = real_data / "nocaps"
    found = novelcap.score(folder / "nocaps_val_4500_captions.json", folder / "results.json")
    expected = json.loads((folder / "expected.json").read_text())
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.06)


def test_chair_on_five_systems(real_data):
    settings = Evaluate(objects_in_images="chair/val2014_objects.json")
    for name, expected in json.loads((real_data / "chair" / "expected.json").read_text()).items():
        records = json.loads((real_data / "chair" / "captions" / name).read_text())
        benchmark = Benchmark("plain", [Photo(str(record["image_id"]), "") for record in records])
        found = Scorer(benchmark, [Chair], settings, real_data).values([record["caption"] for record in records])
        assert found == pytest.approx({key: expected[key] for key in found}, abs=0.15)
        assert found["chair_i"] == pytest.approx(100 * expected["hallucinated_mentions"] / expected["mentions"])


def test_cider_agrees_with_people_as_published(real_data, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.ratings import agreement

    assert agreement(real_data, "cider") == pytest.approx(43.9, abs=0.05)
