import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from novelcap.config.loader import load_job
from novelcap.config.schema import Data, Paired
from novelcap.data.census import Census
from novelcap.data.dataset import Dataset, ImageSet, load_dataset
from novelcap.data.objects import NovelObject
from novelcap.data.readers.common import Listing, Photo
from novelcap.data.splits import assign_splits
from novelcap.data.tokens import Tokenizer
from novelcap.errors import UserError


def split(ids, root=Path(), **settings):
    photos, _ = assign_splits(
        Listing([Photo(key, f"{key}.jpg", ["x"]) for key in ids]), Paired(kind="table", **settings), root
    )
    return {photo.id: photo.split for photo in photos}


@given(st.sets(st.integers(0, 10**6).map(str), min_size=10, max_size=60).map(sorted).flatmap(st.permutations))
def test_a_seeded_split_is_a_partition_that_ignores_order(ids):
    found = split(ids)
    assert found == split(sorted(ids))
    assert set(found) == set(ids)
    assert all(abs(Counter(found.values())[name] - len(ids) / 10) <= 1 for name in ("val", "test"))


def test_overlapping_lists_are_refused(tmp_path):
    for name, ids in {"train": "1\n2\n3", "val": "4", "test": "5\n003"}.items():
        (tmp_path / name).write_text(ids)
    with pytest.raises(UserError, match=r"1 images are in both train and test \(3\)"):
        split("12345", tmp_path, splits={name: name for name in ("train", "val", "test")})


def test_what_is_left_out_is_noted(tmp_path):
    (tmp_path / "val").write_text("1\n9\n")
    (tmp_path / "test").write_text("2.jpg\n")
    listing = Listing([Photo(key, f"{key}.jpg", ["" if key == "4" else "x"]) for key in "1234"])
    photos, _ = assign_splits(listing, Paired(kind="table", splits={"val": "val", "test": "test"}), tmp_path)
    assert [(photo.id, photo.split) for photo in photos] == [("3", "train"), ("1", "val"), ("2", "test")]
    assert listing.notes == [
        "1 images of val are not in the data set: 9",
        "1 images have no caption and are left out: 4",
    ]


def test_a_publishers_training_image_cannot_be_listed_for_test(project):
    (project.data / "test.txt").write_text("0\n120\n")
    with pytest.raises(UserError, match="in both train and test"):
        project.plan({"data.paired.splits.test": "test.txt"})


words = st.sampled_from(
    ["a", "dog", "Zebra", "ZEBRAS", "zebra's", "zebra-like", "zebrafish", "king", "crab", "king-crab", "_"]
)


@given(
    st.lists(
        st.lists(st.lists(words, min_size=1, max_size=4).map(" ".join), min_size=1, max_size=3), min_size=1, max_size=6
    )
)
def test_no_pair_has_a_held_out_word(images):
    objects = (NovelObject.of("zebra", ["zebras"]), NovelObject.of("king crab", []))
    dataset = Dataset(ImageSet(Path(), [Photo(str(n), "", texts, "train") for n, texts in enumerate(images)]), objects)
    for row, texts in enumerate(images):
        spaced = [f" {text.lower()} ".translate(str.maketrans("-'_", "   ")).split() for text in texts]
        held_out = any(
            f" {form} " in f" {' '.join(text)} " for text in spaced for form in ("zebra", "zebras", "king crab")
        )
        assert (row in dataset.paired_indices) != held_out
        assert held_out or not {"zebra", "zebras", "king_crab"} & {
            word for text in texts for word in dataset.tokenizer(text)
        }


def test_names_of_several_words_are_one_token():
    tokenizer = Tokenizer(["king crab", "red king crab"])
    assert tokenizer("The man's red King crab, a T-shirt") == ["the", "man", "'s", "red_king_crab", "a", "t-shirt"]


def test_a_list_whose_names_fit_several_folders_is_refused(tmp_path):
    (tmp_path / "val").write_text("0.jpg")
    with pytest.raises(UserError, match=r"'0.jpg' .* fits several images .*\(2023/0.jpg, 2024/0.jpg\)"):
        split(["2023/0", "2024/0", "2024/1"], tmp_path, splits={"val": "val"})


def test_a_job_may_hold_nothing_out(project):
    dataset = load_dataset(Data(paired=Paired(kind="coco", root="scenes")), project.data)
    assert (dataset.objects, dataset.protocol) == ((), "plain")
    assert len(dataset.paired_indices) == len(dataset.captioned_indices("train"))


def test_nocaps_keeps_every_pair_and_its_uncaptioned_test_images(tmp_path):
    def write(name, captions, **fields):
        images = [{"id": key, "file_name": f"{key}.jpg"} | fields for key in captions]
        annotations = [{"image_id": key, "caption": text} for key, texts in captions.items() for text in texts]
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"images": images, "annotations": annotations}))

    write("coco2017/annotations/captions_train2017.json", {0: ["a dog"] * 1001, 1: ["a bat"]})
    write("nocaps/nocaps_val_4500_captions.json", {0: ["two bats"]}, domain="out-domain")
    write("nocaps/nocaps_test_image_info.json", {1: []})
    (tmp_path / "coco2017/train2017").mkdir()
    (tmp_path / "names.csv").write_text("LabelName,DisplayName\n/m/1,Dog\n/m/2,Bat (Animal)\n/m/3,Bat\n/m/4,Okapi\n")
    dataset = load_dataset(Data(paired=Paired(kind="nocaps"), held_out="names.csv"), tmp_path)
    assert [(photo.id, photo.file, photo.split) for photo in dataset.photos[1:]] == [
        ("coco-1", "coco2017/train2017/1.jpg", "train"),
        ("0", "nocaps/val/0.jpg", "val"),
        ("1", "nocaps/test/1.jpg", "test"),
    ]
    assert (dataset.protocol, len(dataset.paired_indices)) == ("nocaps", 2)
    assert dataset.photos[2].fields == {"domain": "out-domain"}
    census = Census.of(dataset)
    census.refuse_unusable_objects()
    assert census.per_object == {"bat": {"train": 1, "val": 1, "test": 0}, "okapi": {"train": 0, "val": 0, "test": 0}}


def test_an_object_without_examples_is_refused(project):
    with pytest.raises(UserError, match="No train image has 'zebra'"):
        Census.of(project.plan({"data.held_out": ["star", "zebra"]}).captioner.dataset).refuse_unusable_objects()


@pytest.mark.realdata
def test_held_out_flickr8k(real_data):
    dataset = load_dataset(load_job("flickr8k-base").job.data, real_data)
    census = Census.of(dataset)
    assert (census.totals["paired training images"], dataset.departures) == (5191, [])
    assert [counts["test"] for counts in census.per_object.values()] == [18, 16, 13, 6, 17, 27, 20, 29]


@pytest.mark.realdata
@pytest.mark.parametrize("half", ["val", "test"])
def test_cocos_positives_are_neural_baby_talks(real_data, half):
    dataset = load_dataset(load_job("coco-mini-table1").job.data, real_data)
    theirs = json.loads((real_data / "dcc-lists" / "split_noc_coco.json").read_text())[half]
    rows = zip(dataset.evaluation_indices(half), dataset.objects_in(half), strict=True)
    whole = {dataset.photos[row].id: bool(objects) for row, objects in rows if len(dataset.photos[row].captions) >= 5}
    assert sum(whole.values()) > 50
    assert whole == {key: key in theirs for key in whole}
    assert dataset.departures == ["other images than the official lists' in train, val, test"]


@pytest.mark.realdata
def test_coco_without_dccs_lists_is_not_comparable(real_data):
    data = load_job("coco-mini-table1").job.data
    seeded = data.model_copy(update={"paired": Paired(kind="coco", root="coco-mini")})
    assert load_dataset(seeded, real_data).departures == ["a seeded split in place of the official lists"]
