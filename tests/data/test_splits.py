import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from novelcap.config.loader import load_job
from novelcap.config.schema import Classes, Paired
from novelcap.data.census import Census
from novelcap.data.classes import build_class_list, folder_names, read_classes
from novelcap.data.dataset import Dataset, ImageSet, load_dataset
from novelcap.data.objects import NovelObject, load_objects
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
        assert (row in dataset.paired_rows) != held_out
        assert held_out or not {"zebra", "zebras", "king_crab"} & {
            word for text in texts for word in dataset.tokenizer(text)
        }


def test_names_of_several_words_are_one_token():
    tokenizer = Tokenizer(["king crab", "red king crab"])
    assert tokenizer("The man's red King crab, a T-shirt") == ["the", "man", "'s", "red_king_crab", "a", "t-shirt"]


@pytest.mark.parametrize(
    ("name", "content"), [("o.txt", "# mine\nbench\nmouse, mice\n"), ("o.yaml", "bench: [benches]\nmouse: [mice]")]
)
def test_objects_from_a_file(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert [each.forms for each in load_objects(name, tmp_path)] == [("bench", "benches"), ("mouse", "mice")]


def test_an_object_without_examples_is_refused(project):
    with pytest.raises(UserError, match="No train image has 'zebra'"):
        Census.of(project.plan({"data.held_out": ["star", "zebra"]}).captioner.dataset).refuse_unusable_objects()


def test_classes_split_75_to_25_whatever_the_other_classes(project):
    project.add_classes(each=40)
    (project.data / "classes" / "wombat" / "._0.png").write_text("x")
    (project.data / "classes" / ".DS_Store").write_text("x")
    objects, photos, labels = read_classes(Classes(root="classes"), project.data)
    assert [each.name for each in objects] == ["king crab", "wombat"]
    wombats = [photo for photo, label in zip(photos, labels, strict=True) if label == 1]
    assert Counter(photo.split for photo in wombats) == {"test": 10, "val": 3, "train": 27}
    (project.data / "list.txt").write_text("wombat\n")
    assert read_classes(Classes(root="classes", list="list.txt"), project.data)[1] == wombats


def test_building_a_class_list_reports_what_it_leaves_out(tmp_path):
    names = {
        "n00000001": "crane",
        "n00000002": "crane, derrick",
        "n00000003": "King crab",
        "n00000004": "wok",
        "n00000005": "ashcan, bin",
    }
    for folder in names:
        (tmp_path / folder).mkdir()
    with pytest.raises(UserError, match="WordNet id without a name"):
        folder_names(Classes(root="."), tmp_path)
    (tmp_path / "LOC_synset_mapping.txt").write_text("".join(f"{folder} {name}\n" for folder, name in names.items()))
    available = folder_names(Classes(root="."), tmp_path)
    found = build_class_list(available, ["Two woks."], ["crane", "king_crab", "wok", "bin", "okapi"])
    assert found.chosen == {"n00000003": "king crab", "n00000005": "bin"}
    assert (found.ambiguous, found.paired, found.unmatched) == (
        {"crane": ["n00000001", "n00000002"]},
        {"wok": 1},
        ["okapi"],
    )
    assert list(build_class_list(available, ["Two woks."], None).chosen.values()) == ["king crab", "ashcan"]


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
    rows = zip(dataset.evaluation_rows(half), dataset.objects_in(half), strict=True)
    whole = {dataset.photos[row].id: bool(objects) for row, objects in rows if len(dataset.photos[row].captions) >= 5}
    assert sum(whole.values()) > 50
    assert whole == {key: key in theirs for key in whole}
    assert dataset.departures == ["other images than the official lists' in train, val, test"]


@pytest.mark.realdata
def test_coco_without_dccs_lists_is_not_comparable(real_data):
    data = load_job("coco-mini-table1").job.data
    seeded = data.model_copy(update={"paired": Paired(kind="coco", root="coco-mini")})
    assert load_dataset(seeded, real_data).departures == ["a seeded split in place of the official lists"]
