"""Whole jobs on each kind of benchmark and row, with no Ray and no Java."""

import json
import shutil

import pytest
import yaml

import novelcap
from helpers import TINY_JOB, write_vectors
from novelcap.config import dotted
from novelcap.data.scenes import SHAPES

pytestmark = [pytest.mark.usefixtures("no_ray"), pytest.mark.filterwarnings("ignore::UserWarning")]
DOMAINS = ("in-domain", "near-domain", "out-domain")


@pytest.fixture(autouse=True)
def _no_java(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def run(project, job):
    novelcap.run(job, workspace=project.workspace, data=project.data)
    return project.results(job.stem)


def nocaps_layout(project, dataset):
    """The scenes, as `fetch` lays out COCO 2017 and nocaps. COCO's ids overlap with nocaps' own."""
    for split, listing, folder in [
        ("train", "coco2017/annotations/captions_train2017.json", "coco2017/train2017"),
        ("val", "nocaps/nocaps_val_4500_captions.json", "nocaps/val"),
        ("test", "nocaps/nocaps_test_image_info.json", "nocaps/test"),
    ]:
        (project.data / folder).mkdir(parents=True)
        images, annotations = [], []
        for key, row in enumerate(dataset.captioned_indices(split), 4500 if split == "test" else 0):
            shutil.copy(dataset.path(row), project.data / folder / f"{key}.png")
            images.append(
                {"id": key, "file_name": f"{key}.png"} | ({} if split == "train" else {"domain": DOMAINS[key % 3]})
            )
            annotations += [{"image_id": key, "caption": text} for text in dataset.photos[row].captions]
        (project.data / listing).parent.mkdir(exist_ok=True)
        content = {"images": images} | ({} if split == "test" else {"annotations": annotations})
        (project.data / listing).write_text(json.dumps(content))
    names = "LabelName,DisplayName\n/m/1,Star\n/m/2,Ring (Jewelry)\n/m/3,Red panda\n"
    (project.data / "nocaps/oidv7-class-descriptions-boxable.csv").write_text(names)
    (project.data / "glove").mkdir()
    write_vectors(project.data / "glove/glove.6B.300d.txt", [*SHAPES, "red", "panda"])


def test_the_nocaps_job_scores_each_domain_and_writes_the_file_for_evalai(project, dataset):
    nocaps_layout(project, dataset)
    sizes = dotted.flatten({name: settings for name, settings in TINY_JOB.items() if name != "data"})
    job = project.root / "small.yaml"
    job.write_text(yaml.safe_dump(dotted.apply({"extends": "nocaps", "name": "small"}, sizes)))
    project.compute(job)
    results = run(project, job)
    assert (results["protocol"], results["selection"]) == ("nocaps", ["cider"])
    val, test = results["rows"]

    # No reference names a red panda, so it has no F1.
    assert [line["object"] for line in val["objects"]] == ["star", "ring"]
    report = project.report("small")
    again = novelcap.score(project.data / "nocaps/nocaps_val_4500_captions.json", report / val["captions"])
    assert {f"{domain}/cider" for domain in DOMAINS} <= again.keys()
    assert again["cider"] > 0
    assert {name: val["metrics"][name] for name in again} == pytest.approx(again)

    assert "cider" not in test["metrics"]
    submitted = json.loads((report / "captions/lstm-c-test.json").read_text())
    assert [each["image_id"] for each in submitted] == list(range(4500, 4500 + len(dataset.captioned_indices("test"))))
    assert all(each.keys() == {"image_id", "caption"} and each["caption"] for each in submitted)


def test_plain_captioning_keeps_every_pair_and_selects_by_cider(project):
    job = project.job({"data.held_out": None})
    project.compute(job)
    results = run(project, job)
    assert (results["protocol"], results["selection"]) == ("plain", ["cider"])
    val, test = results["rows"]
    assert val["selection"] == val["metrics"]["cider"] > 0
    assert test["metrics"] == pytest.approx(
        novelcap.score(project.report() / "references/test.json", project.report() / test["captions"])
    )


def test_a_job_of_untrained_rows_alone_needs_no_photos(project, dataset, write_captions):
    files = {}
    for split in ("val", "test"):
        photos = [dataset.photos[row] for row in dataset.evaluation_indices(split)]
        files[split] = str(write_captions(f"{split}.json", {photo.id: photo.captions[0] for photo in photos}))
    for row in range(len(dataset.photos)):
        dataset.path(row).unlink()
    rows = {"Copies": {"predictions": files, "track": "closed"}, "Human": {"model.kind": "human"}}
    results = run(project, project.job(rows=rows))
    assert [(row["row"], row["split"], row["track"]) for row in results["rows"]] == [
        (name, split, track) for name, track in (("Copies", "closed"), ("Human", "human")) for split in files
    ]
    copies, _, human, _ = results["rows"]
    assert copies["metrics"]["bleu4"] == pytest.approx(100)
    assert "equal one of their image's references" in copies["warnings"][0]
    assert human["intervals"]["bleu4"][0] < human["metrics"]["bleu4"] < human["intervals"]["bleu4"][1] < 100
    tracked = project.mlflow_client().get_run(human["run_id"]).data.metrics
    assert tracked["val/meteor"] == pytest.approx(human["metrics"]["meteor"])
    assert json.loads((project.report() / "details.json").read_text())["gallery"]["models"] == ["Copies"]
