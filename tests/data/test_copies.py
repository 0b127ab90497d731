"""Copies of one photo under several names never stand on both sides of a split."""

import hashlib
import os

import pytest

from novelcap.config.schema import Classes, Data, Paired
from novelcap.data import protocols
from novelcap.data.classes import read_classes
from novelcap.data.dataset import load_dataset
from novelcap.data.folds import cross_validation
from novelcap.errors import UserError
from novelcap.storage import identical
from novelcap.storage.identical import identical_files
from novelcap.storage.places import InBucket, Stamp


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def dataset_of(root, rows, held_out=None, classes=None, **paired):
    """Each row is a file's name, its content, its caption and perhaps its split."""
    write(root, {name: content for name, content, *_ in rows})
    header = ["image", "caption", "split"][: len(rows[0]) - 1]
    lines = [header, *([name, *cells] for name, _, *cells in rows)]
    write(root, {"captions.csv": "".join(",".join(line) + "\n" for line in lines)})
    return load_dataset(Data(paired=Paired(kind="table", **paired), held_out=held_out, classes=classes), root)


def splits_by_content(root, photos):
    splits = {}
    for photo in photos:
        splits.setdefault((root / photo.file).read_text(), set()).add(photo.split)
    return splits


STORED_THRICE = [(f"{photo}-{copy}.jpg", f"photo {photo:02}", "a dog") for photo in range(20) for copy in range(3)]
OWN_SPLIT = [
    ("a.jpg", "one", "a dog", "train"),
    ("b.jpg", "two", "a dog", "train"),
    ("c.jpg", "six", "a dog", "train"),
    ("d.jpg", "two", "a dog", "val"),
    ("e.jpg", "ten", "a dog", "val"),
    ("f.jpg", "one", "a dog", "test"),
    ("g.jpg", "ten", "a dog", "test"),
]


def test_only_files_that_agree_in_every_byte_are_identical(tmp_path):
    tail = "z" * 5000
    write(tmp_path, {"a": "1" + tail, "b": "2" + tail, "sub/c": "1" + tail, "d": tail, "empty": "", "void": ""})
    (tmp_path / "link").symlink_to(tmp_path / "b")
    names = ["a", "b", "sub/c", "d", "empty", "void", "link", "missing", "no/folder"]
    assert identical_files(tmp_path, names) == [["a", "sub/c"], ["b", "link"]]


def test_the_answer_is_remembered_until_a_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("NOVELCAP_NODE_CACHE", str(tmp_path / "node"))
    monkeypatch.setattr("novelcap.storage.digests.SETTLE_SECONDS", -1)
    write(tmp_path, {"a": "one", "b": "one", "c": "two", "alone": "three"})
    opened, read = [], identical._digest_from
    monkeypatch.setattr(identical, "_digest_from", lambda path, start: opened.append(path.name) or read(path, start))
    names = ["a", "b", "c", "alone"]
    assert identical_files(tmp_path, names) == identical_files(tmp_path, names) == [["a", "b"]]
    assert sorted(opened) == ["a", "a", "b", "b", "c"]
    write(tmp_path, {"b": "two"})
    os.utime(tmp_path / "b", (1, 1))
    assert identical_files(tmp_path, names) == [["b", "c"]]


@pytest.mark.parametrize("etags_are_md5", [True, False])
def test_a_buckets_etags_serve_only_if_they_are_digests(monkeypatch, etags_are_md5):
    from upath import UPath

    bucket, contents = UPath("memory://photos"), {"a": b"one", "b": b"one", "c": b"two"}
    stamps = {}
    for name, content in contents.items():
        (bucket / name).write_bytes(content)
        stamps[name] = Stamp(3, hashlib.md5(content).hexdigest() if etags_are_md5 else name, is_etag=True)
    monkeypatch.setattr(identical, "within", lambda root, name: root / name)
    monkeypatch.setattr(InBucket, "stamps", lambda folder, deep: stamps)
    if etags_are_md5:
        monkeypatch.delattr(identical, "_digest_from")
    assert identical_files(bucket, contents) == [["a", "b"]]


def test_a_drawn_split_keeps_copies_together(tmp_path):
    dataset = dataset_of(tmp_path, STORED_THRICE)
    assert [len(dataset.captioned_indices(split)) for split in ("train", "val", "test")] == [48, 6, 6]
    assert all(len(splits) == 1 for splits in splits_by_content(tmp_path, dataset.photos).values())
    assert "40 images are copies of others" in dataset.captioned.notes[-1]


def test_folds_keep_copies_together_and_test_every_image(tmp_path):
    pooled = cross_validation(dataset_of(tmp_path, STORED_THRICE, folds=3), Paired(kind="table", folds=3))
    assert pooled.captioned_indices("test").tolist() == list(range(60))
    for fold in pooled.folds:
        assert all(len(splits) == 1 for splits in splits_by_content(tmp_path, fold.photos).values())


def test_a_users_split_keeps_a_photo_only_in_its_last_split(tmp_path):
    dataset = dataset_of(tmp_path, OWN_SPLIT)
    assert [photo.id for photo in dataset.photos] == ["c.jpg", "d.jpg", "f.jpg", "g.jpg"]
    assert dataset.captioned.notes == [
        "2 train images are copies of val or test images, and are left out: a.jpg = f.jpg, b.jpg = d.jpg",
        "1 val images are copies of test images, and are left out: e.jpg = g.jpg",
    ]


def test_an_official_split_stays_as_published(tmp_path, monkeypatch):
    ids = {split: [row[0] for row in OWN_SPLIT if row[3] == split] for split in ("train", "val", "test")}
    official = {split: protocols.ids_digest(names) for split, names in ids.items()}
    monkeypatch.setattr(protocols.BENCHMARKS.find("heldout-coco"), "official_ids", official)
    assert len(dataset_of(tmp_path, OWN_SPLIT).photos) == len(OWN_SPLIT)


def test_a_split_of_nothing_but_copies_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"Every train image .* is a copy"):
        dataset_of(tmp_path, [row for row in OWN_SPLIT if row[0] != "c.jpg"])


def test_a_photo_loses_its_pairs_if_a_copys_caption_names_the_object(tmp_path):
    rows = [("a.jpg", "one", "a rabbit", "train"), ("b.jpg", "one", "a pet", "train"), *OWN_SPLIT[2:4], OWN_SPLIT[6]]
    dataset = dataset_of(tmp_path, rows, ["rabbit"])
    assert [dataset.photos[row].id for row in dataset.paired_indices] == ["c.jpg"]


def test_class_folders_share_no_photo_between_splits(tmp_path):
    write(tmp_path, {f"otter/{photo}-{copy}.jpg": f"otter {photo}" for photo in range(20) for copy in range(2)})
    write(tmp_path, {f"mink/{photo}.jpg": f"otter {photo}" if photo < 15 else f"mink {photo}" for photo in range(60)})
    found = read_classes(Classes(root="."), tmp_path)
    splits = splits_by_content(tmp_path, found.photos)
    assert len(splits) == 65
    assert all(len(names) == 1 for names in splits.values())
    assert [found.objects[label].name for label in found.labels] == [photo.id.split("/")[0] for photo in found.photos]


def test_pairs_lose_the_copies_of_a_classs_evaluation_images(tmp_path):
    write(tmp_path, {f"classes/otter/{number}.jpg": f"otter {number}" for number in range(4)})
    rows = [(f"{number}.jpg", f"otter {number}", "an animal", "train") for number in range(4)]
    dataset = dataset_of(tmp_path, [*rows, OWN_SPLIT[3], OWN_SPLIT[6]], classes=Classes(root="classes"))
    paired = {dataset.path(row).read_text() for row in dataset.paired_indices}
    assert paired == {dataset.path(row).read_text() for row in dataset.class_indices("train")}
    assert len(paired) == 2
    assert "list of ImageNet classes is not public" in dataset.departures[0]
