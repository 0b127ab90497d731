import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from novelcap.cli.data import commands
from novelcap.config.schema import Classes
from novelcap.data.class_folders import class_names, find_class_folders
from novelcap.data.class_lists import build_class_list
from novelcap.data.classes import read_classes
from novelcap.errors import UserError

OTTER, CRAB = "n00000001", "n00000002"
NAMES = f"{OTTER} otter\n{CRAB} king crab, Alaska crab\n"


def names_of(root):
    settings = Classes(root=".")
    return class_names(find_class_folders(settings, root), settings, root)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def write_images(root, *patterns, folders=(OTTER, CRAB)):
    write(root, {each.format(id=folder, n=n): "" for each in patterns for folder in folders for n in range(4)})


def test_classes_split_75_to_25_whatever_the_other_classes(project):
    project.add_classes(each=40)
    (project.data / "classes" / "wombat" / "._0.png").write_text("x")
    (project.data / "classes" / ".DS_Store").write_text("x")
    found = read_classes(Classes(root="classes"), project.data)
    assert [each.name for each in found.objects] == ["king crab", "wombat"]
    wombats = [photo for photo, label in zip(found.photos, found.labels, strict=True) if label == 1]
    assert Counter(photo.split for photo in wombats) == {"test": 10, "val": 3, "train": 27}
    (project.data / "list.txt").write_text("wombat\n")
    assert read_classes(Classes(root="classes", list="list.txt"), project.data).photos == wombats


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
        names_of(tmp_path)
    (tmp_path / "LOC_synset_mapping.txt").write_text("".join(f"{folder} {name}\n" for folder, name in names.items()))
    available = names_of(tmp_path)
    found = build_class_list(available, ["Two woks."], ["crane", "king_crab", "wok", "bin", "okapi"])
    assert found.chosen == {"n00000003": "king crab", "n00000005": "bin"}
    assert (found.ambiguous, found.paired, found.unmatched) == (
        {"crane": ["n00000001", "n00000002"]},
        {"wok": 1},
        ["okapi"],
    )
    assert list(build_class_list(available, ["Two woks."], None).chosen.values()) == ["king crab", "ashcan"]


@pytest.mark.parametrize(
    "patterns",
    [
        ["{id}/{n}.JPEG"],
        ["{id}/images/{n}.JPEG"],
        ["train/{id}/{n}.JPEG", "val/{id}/v{n}.JPEG"],
        ["Train/{id}/images/{n}.JPEG", "val/images/v{n}.JPEG"],
        ["ILSVRC/Data/CLS-LOC/train/{id}/{n}.JPEG", "ILSVRC/Data/CLS-LOC/val/v{n}.JPEG", "ILSVRC/Annotations/a.xml"],
        ["unpacked/{id}/{n}.JPEG"],
        ["unpacked/data/train/{id}/{n}.JPEG", "unpacked/data/val/{id}/v{n}.JPEG", "unpacked/labels/a.txt"],
        ["{id}_{n}.JPEG"],
        ["images/{id}_{n}.JPEG"],
    ],
    ids=lambda patterns: patterns[0],
)
def test_imagenets_usual_layouts(tmp_path, patterns):
    write_images(tmp_path / "in", *patterns)
    write(tmp_path, {"in/LOC_synset_mapping.txt": NAMES})
    found = read_classes(Classes(root="in"), tmp_path)
    assert [each.name for each in found.objects] == ["otter", "king crab"]
    assert [photo.file for photo in found.photos] == [
        patterns[0].format(id=folder, n=n) for folder in (OTTER, CRAB) for n in range(4)
    ]
    assert [note.split()[0] for note in found.notes] == (["val"] if patterns[1:] else [])


@pytest.mark.parametrize(
    ("folders", "mapping"),
    [
        ((OTTER, CRAB), f"{OTTER} 449 otter\n{CRAB} 12 king_crab\n"),
        ((OTTER, CRAB), f"0 {OTTER} otter\n1 {CRAB} king_crab\n"),
        ((OTTER, CRAB), f'id,names\n{OTTER},otter\n{CRAB},"king crab, Alaska crab"\n'),
        ((OTTER, CRAB), f"{OTTER}: otter\n{CRAB}: king crab\n"),
        ((OTTER, CRAB), json.dumps({"0": [OTTER, "otter"], "1": [CRAB, "king_crab"]})),
        ((OTTER, CRAB), json.dumps({OTTER: "otter", CRAB: "king crab, Alaska crab"})),
        ((OTTER, CRAB), f"{OTTER}|otter\n{CRAB}|king crab\n"),
        ((OTTER, CRAB), f"{OTTER}\totter\ta swimming mammal\n{CRAB}\tking crab\ta large crab\n"),
        ((OTTER, CRAB), json.dumps({"otter": OTTER, "king crab": CRAB})),
        (
            (OTTER, CRAB),
            json.dumps([{"id": "00000001-n", "label": "otter"}, {"id": "00000002-n", "label": "king crab"}]),
        ),
        (("0", "1"), json.dumps({"model_type": "vit", "id2label": {"0": "otter", "1": "king crab"}})),
        (("1 otter", "2 king crab"), ""),
        (("0", "1"), "{0: 'otter',\n 1: 'king crab, Alaska crab'}"),
        (("000", "001"), "otter\nking crab\n"),
        (("0", "1"), "0\totter\n1\tking crab\n"),
        ((f"{OTTER}-Otter", f"{CRAB}_king_crab"), ""),
        (("001.Otter", "002.King_Crab"), ""),
    ],
    ids=range(17),
)
def test_the_usual_mappings(tmp_path, folders, mapping):
    write_images(tmp_path, "in/{id}/{n}.jpg", folders=folders)
    write(tmp_path, {"map": mapping})
    found = read_classes(Classes(root="in", mapping="map" if mapping else None), tmp_path)
    assert [each.name for each in found.objects] == ["otter", "king crab"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("in/{id}.tar", "no class folders. Extract its 2 archives"),
        ("in/train/{id}.tar", "no class folders. Extract its 2 archives"),
        ("in/val/photo{n}.jpg", "no class folders. Point data.classes.root"),
        ("in/{n}/a.jpg", "a number without a name, and .*map has none"),
    ],
)
def test_a_root_without_named_classes_is_refused(tmp_path, pattern, message):
    write_images(tmp_path, pattern)
    write(tmp_path, {"map": NAMES})
    with pytest.raises(UserError, match=message):
        read_classes(Classes(root="in", mapping="map"), tmp_path)


def test_a_folder_of_annotations_beside_the_images_is_no_class(tmp_path):
    write_images(tmp_path, "in/Images/{id}/{n}.jpg", "in/Annotation/{id}/{n}.xml", folders=("otter", "wolf"))
    assert [each.name for each in read_classes(Classes(root="in"), tmp_path).objects] == ["otter", "wolf"]


def test_wordnets_definitions_are_not_taken_for_names(tmp_path):
    write_images(tmp_path, "in/{id}/{n}.jpg", folders=[OTTER])
    write(tmp_path, {"gloss.txt": f"{OTTER}\ta mammal with webbed feet that swims in rivers"})
    with pytest.raises(UserError, match="describes the classes rather than naming them"):
        read_classes(Classes(root="in", mapping="gloss.txt"), tmp_path)


def test_the_list_that_the_command_writes_is_accepted(project):
    write_images(project.data, "classes/{id}/{n}.jpg", folders=("sunglass", "sunglasses", "wolf", "star"))
    write(project.data, {"classes/okapi/0.jpg": ""})
    job = project.job({"data.held_out": None, "data.classes": {"root": "classes"}})
    arguments = ["classes", job, "--out", project.data / "list.txt", "--data", project.data]
    done = CliRunner().invoke(commands, list(map(str, arguments)))
    assert "1 classes. Left out: 2 ambiguous, 1 already paired, 0 unmatched, 1 with too few images" in done.stdout
    found = read_classes(Classes(root="classes", list="list.txt"), project.data)
    assert [each.forms for each in found.objects] == [("wolf", "wolves")]


def listed_classes(root, line, train=(0, 1, 2), test=(3,)):
    write_images(root, "in/{id}/{id}_{n}.JPEG", folders=(OTTER, CRAB, "n00000003"))
    write(root, {"in/words.txt": NAMES + "n00000003 wok"})
    for name, numbers in {"train": train, "test": test}.items():
        words = {OTTER: "otter", CRAB: "king_crab"}
        write(root, {name: "".join(line.format(word=words[key], id=key, n=n) + "\n" for key in words for n in numbers)})
    return read_classes(Classes(root="in", splits={"train": "train", "test": "test"}), root)


@pytest.mark.parametrize(
    "line",
    [
        "{word}/{id}_{n}.JPEG",
        "/x/y/{word}/{id}_{n}.JPEG 7",
        "{id}_{n}.JPEG {word}",
        "{id}/{id}_{n}.JPEG",
        "{id}_{n}.jpeg",
    ],
)
def test_image_lists_decide_the_classes_and_the_split(tmp_path, line):
    found = listed_classes(tmp_path, line)
    assert [each.name for each in found.objects] == ["king crab", "otter"]
    assert [photo.file for photo in found.photos if photo.split == "test"] == [
        f"{key}/{key}_3.JPEG" for key in (CRAB, OTTER)
    ]
    assert Counter(photo.split for photo in found.photos) == {"train": 4, "val": 2, "test": 2}
    assert found.departures == []


def test_listed_images_that_are_missing_make_a_run_not_comparable(tmp_path):
    assert "2 listed images are not in" in listed_classes(tmp_path, "{word}/{id}_{n}.JPEG", test=(3, 9)).departures[0]


@pytest.mark.parametrize(
    ("line", "test", "message"),
    [
        ("{word} {n}", (3,), "line 1: 'otter 0' is not an ImageNet file"),
        ("{id}_{n}.JPEG [1, 0]", (3,), "at most one label"),
        ("{id}_{n}.JPEG {word}{n}", (3,), "both 'otter0' and 'otter1'"),
        ("{id}_{n}.JPEG", (2,), "lists 2 images twice"),
        ("{id}_9{n}.JPEG", (3,), "8 of 8 are missing"),
    ],
)
def test_other_image_lists_are_refused(tmp_path, line, test, message):
    with pytest.raises(UserError, match=message):
        listed_classes(tmp_path, line, test=test)
