"""`detector.scores`: someone else's detections. The ones here are generated from the scenes' captions."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import TRANSFORMER, Project, changed, stage_keys
from novelcap.config.schema.vision import Detections
from novelcap.data.dataset import Dataset, ImageSet
from novelcap.data.labels import ImageWords
from novelcap.data.protocols import BENCHMARKS
from novelcap.data.readers.common import Photo
from novelcap.data.scenes import SHAPES
from novelcap.errors import UserError
from novelcap.inference.export import model_card
from novelcap.planning.tracks import track_of
from novelcap.stages.runner import Runner
from novelcap.storage.digests import content_digest
from novelcap.vision.detectors.contract import JobData
from novelcap.vision.detectors.supplied import MatchedDetections

CAPTION = "a dog and two dogs by a bat with an oven and a boat near people"
PHOTOS = [
    Photo(str(id_), f"photos/p{id_}.jpg", [CAPTION], split) for id_, split in enumerate(["train", "val", "test"], 1)
]
FOUND = [(1, "dog", 0.5), (1, "dog", 0.75), (2, "zebra", 0.25), (3, "dog", 1.0)]
EXPECTED = [{"dog": 0.75, "dogs": 0.75}, {"zebra": 0.25, "zebras": 0.25}, {"dog": 1.0, "dogs": 1.0}]
COCO_IDS, MIDS = {"dog": 18, "zebra": 24}, {"dog": "/m/0bt9lr", "zebra": "/m/0898b"}


def matched(folder, files, photos=PHOTOS, splits=("train", "val", "test"), **settings):
    """Each photo's words with their scores, and the notes. `files` are written first, unless they are None."""
    for name, content in files.items():
        if content is not None:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    words = ImageWords(Dataset(ImageSet(folder, photos), BENCHMARKS.find("heldout-coco").objects))
    data = JobData(words, [], 1, folder, {name: content_digest(folder / name) for name in files}, splits)
    detections = MatchedDetections(Detections(**{"scores": next(iter(files))} | settings), data)
    scores = [dict(zip(detections.words, row.tolist(), strict=True)) for row in detections.scores()]
    return [{word: score for word, score in row.items() if score} for row in scores], " ".join(detections.notes)


def table(header, line):
    return "\n".join([header, *(line(*detection) for detection in FOUND)])


def coco_results(ids, offset=0):
    return [
        {"image_id": image + offset, "category_id": ids[label], "bbox": [0, 0, 5, 5], "score": score}
        for image, label, score in FOUND
    ]


LAYOUTS = {
    "COCO's results": {"d.json": coco_results(COCO_IDS)},
    "with their own numbers": {
        "d.json": {
            "images": [{"id": image + 1, "file_name": f"p{image}.jpg"} for image in (1, 2, 3)],
            "categories": [{"id": 24, "name": "Dog"}, {"id": 18, "name": "Zebra"}],
            "annotations": coco_results({"dog": 24, "zebra": 18}, offset=1),
        }
    },
    "LVIS": {
        "d.json": coco_results({"dog": 378, "zebra": 1202}),
        "labels": {"categories": [{"id": 378, "name": "dog"}, {"id": 1202, "name": "zebra", "synonyms": ["zebra"]}]},
    },
    "names from 0": {"d.json": coco_results({"dog": 0, "zebra": 1}), "labels": "hound,dog\nzebra\n"},
    "id2label": {"d.json": coco_results({"dog": 0, "zebra": 1}), "labels": {"id2label": {"0": "dog", "1": "zebra"}}},
    "Open Images": {
        "d.csv": table("ImageID,LabelName,Score,XMin", lambda image, label, score: f"p{image},{MIDS[label]},{score},0"),
        "labels": "LabelName,DisplayName\n/m/0bt9lr,Dog\n/m/0898b,Zebra\n",
    },
    "PredictionString": {
        "d.csv": table(
            "ImageId,PredictionString", lambda image, label, score: f"p{image},{MIDS[label]} {score} 0 0 1 1"
        ),
        "labels": "/m/0bt9lr,Dog\n/m/0898b,Zebra\n",
    },
    "a table of names and numbers": {
        "d.tsv": table(
            "file\tconfidence\tclass\tname", lambda image, label, score: f"/a/p{image}.jpg\t{score}\t7\t{label}"
        )
    },
    "JSON lines of lists": {
        "d.jsonl": "\n".join(json.dumps({"image": row[0], "labels": [row[1]], "scores": [row[2]]}) for row in FOUND)
    },
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_gives_the_same_scores(tmp_path, files):
    assert matched(tmp_path, files, labels="labels" if "labels" in files else None)[0] == EXPECTED


def test_parquet_and_a_folder_of_arrays_give_them_too(tmp_path):
    records = [{"image_id": image, "label": label, "score": score} for image, label, score in FOUND]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "d.parquet")
    assert matched(tmp_path, {"d.parquet": None})[0] == EXPECTED
    (tmp_path / "arrays").mkdir()
    for image, labels, scores in ((1, [0, 0], [0.5, 0.75]), (2, [1], [0.25]), (3, [0], [1.0])):
        np.savez(tmp_path / "arrays" / f"p{image}", features=np.ones((2, 3)), objects_id=labels, objects_conf=scores)
    assert matched(tmp_path, {"arrays": None, "labels": "dog\nzebra"}, labels="labels")[0] == EXPECTED


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("Bat (Animal)", {"bat"}),
        ("bus_(vehicle)", {"bus", "buses", "busses"}),
        ("Person", {"people"}),
        ("Studio couch", {"couch", "couches", "sofa", "sofas"}),
        ("microwave_oven", {"microwave", "microwaves"}),
        ("Luggage and bags", {"suitcase", "suitcases", "luggage", "luggages"}),
        ("Bottle opener", set()),
        ("hot dog", set()),
        ("gravy_boat", set()),
    ],
)
def test_a_label_stands_for_its_words_or_is_listed(tmp_path, label, words):
    scores, notes = matched(tmp_path, {"d.csv": f"image,label,score\n1,dog,1\n2,{label},1\n3,,"})
    assert set(scores[1]) == words
    assert (f"nor caption words: {label}." in notes) == (not words)


def test_the_job_may_give_a_label_other_words(tmp_path):
    files = {"d.csv": "image,label,score\n1,Hot dog,1\n2,Zebra,1\n3,Fiddle,1"}
    scores, notes = matched(tmp_path, files, label_words={"hot dog": "boat", "Zebra": []})
    assert scores == [{"boat": 1}, {}, {}]
    assert "Left out 1 of the 3 labels" in notes
    assert "the novel objects bottle, bus, couch, microwave, pizza, racket, suitcase, zebra" in notes


def test_two_files_that_number_their_images_alike_are_kept_apart(tmp_path):
    """As for nocaps, whose ids are also those of some of COCO's images."""
    photos = [Photo(f"coco-{id_}", f"coco/{id_:012}.jpg", [CAPTION], "train") for id_ in (1, 9)]
    photos += [Photo(str(id_), f"nocaps/{name}.jpg", [CAPTION], "val") for id_, name in enumerate(["ab", "cd"])]
    files = {
        "train.csv": "image_id,label,score\n1,bat,1\n9,bat,1",
        "val.csv": "image_id,label,score\n0,boat,1\n1,boat,1",
    }
    assert matched(tmp_path, files, photos, scores=list(files))[0] == [{"bat": 1}] * 2 + [{"boat": 1}] * 2


def test_training_images_are_needed_only_by_a_captioner_that_learns_from_them(tmp_path):
    files = {"d.csv": "image,label,score\n2,dog,1\n3,dog,1"}
    assert matched(tmp_path, files, splits=("val", "test"))[0][0] == {}
    with pytest.raises(UserError, match=r"lacks 1 of the 1 train images: 1\. A captioner that copies"):
        matched(tmp_path, files)


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "is empty"),
        ("[]", {}, "holds no detections"),
        ("1,dog,0.5", {}, "has no image. It has: 1, dog, 0.5"),
        ("image,label\n1,dog", {}, "has no score"),
        ([{"image_id": 1, "caption": "a dog"}], {}, "record 1 has no label"),
        ("image,label,score\n1,dog,87", {}, "line 2: the score '87' is no probability"),
        ("image,label,score\n1,dog,nan", {}, "no probability"),
        ("image,label,score\n1,dog", {}, "line 2 has no score"),
        ("image,label,score\n1,/m/0898b,1", {}, "without a name: /m/0898b. Set detector.labels"),
        (coco_results({"dog": 0, "zebra": 22}), {}, "without a name: 0"),
        ("image,label,score\nother.jpg,dog,1", {}, "it holds other.jpg"),
        ("image,label,score\n1,Hund,1\n2,,\n3,,", {}, "No label in d is a word of the captioner's: Hund"),
        (coco_results(COCO_IDS), {"label_words": {"zebar": "dog"}}, "Did you mean 'zebra'"),
        (coco_results(COCO_IDS), {"label_words": {"dog": "hound"}}, "'hound' is neither"),
    ],
)
def test_bad_input_gets_one_clear_error(tmp_path, content, settings, message):
    with pytest.raises(UserError, match=message):
        matched(tmp_path, {"d": content}, **settings)


@pytest.fixture(scope="module")
def supplied(tmp_path_factory, scenes):
    project = Project(tmp_path_factory.mktemp("supplied"), scenes)
    lines = ["image_id,label,score"]
    for photo in project.plan().captioner.dataset.photos:
        lines += [f"{photo.id},{shape},0.9" for shape in SHAPES if f" {shape}" in photo.captions[0]]
    (project.data / "shapes.csv").write_text("\n".join(lines))
    return project


@pytest.mark.parametrize("model", [{}, TRANSFORMER, {"model.kind": "noc"}], ids=["LSTM-C", "transformer", "NOC"])
def test_constrained_search_names_what_the_file_holds(supplied, model):
    changes = {"detector.scores": "shapes.csv", "decode.method": "constrained", "text.train.epochs": 1}
    plan = supplied.trained(model | changes | {"train.epochs": 1, "decode.constraints.max_objects": 2})
    rows, captions = plan.captions["val"].captions()
    has_star = [" star" in plan.captioner.dataset.photos[row].captions[0] for row in rows]
    assert any(has_star)
    assert all("star" in caption for caption, wanted in zip(captions, has_star, strict=True) if wanted)
    np.testing.assert_allclose(plan.captions["val"].detected("val")[1][:, 0], 0.9 * np.array(has_star), atol=1e-3)
    assert (track_of(plan.job), model_card(plan, "row")) == ("open", None)


def test_the_files_content_is_in_the_key_and_the_mil_detectors_settings_are_not(supplied):
    copy, changes = supplied.data / "copy.csv", {"detector.scores": "copy.csv"}
    copy.write_text((supplied.data / "shapes.csv").read_text())
    before = stage_keys(supplied, changes)
    assert stage_keys(supplied, changes | {"detector.train.rate": 0.5}) == before
    copy.write_text(copy.read_text().replace("0.9", "0.8", 1))
    assert {"detector", "captioner"} <= changed(before, stage_keys(supplied, changes))


def test_a_features_file_says_what_else_it_holds(supplied):
    (supplied.data / "regions").mkdir()
    for photo in supplied.plan().captioner.dataset.photos:
        np.savez(
            supplied.data / "regions" / photo.id, features=np.ones((2, 3)), boxes=np.ones((2, 4)), objects_conf=[1]
        )
    (stage,) = supplied.plan({"backbone.features": "regions"}).captioner.features.stages
    Runner().ensure([stage])
    assert "holds boxes, objects_conf" in stage.metadata["warnings"][0]
