import json

import pytest
from typer.testing import CliRunner

from novelcap.cli.data import commands
from novelcap.config.schema import Data, Paired
from novelcap.data.candidates import suggest_objects
from novelcap.data.census import Census
from novelcap.data.dataset import load_dataset
from novelcap.data.objects import Matcher, load_objects
from novelcap.data.protocols import BENCHMARKS
from novelcap.data.readers.common import Photo
from novelcap.errors import UserError
from novelcap.reports.census import census_tables

FORMS = {
    "knife": {"knives"},
    "woman": {"women"},
    "child": {"children"},
    "tomato": {"tomatoes"},
    "ox": {"oxen"},
    "goose": {"geese"},
    "scarf": {"scarves", "scarfs"},
    "person": {"people", "persons"},
    "sheep": {"sheeps"},
    "wombat": {"wombats"},
    "pocket knife": {"pocket knives"},
    "breadknife": {"breadknives", "breadknifes"},
    "bird of paradise": {"birds of paradise"},
    "t-shirt": {"t-shirts"},
    "skis": {"ski"},
    "leaves": {"leaf"},
    "meerkats": {"meerkat"},
    "glasses": set(),
    "shorts": set(),
    "scissors": set(),
}


def test_a_name_gets_its_inflections(tmp_path):
    assert {each.name: set(each.forms[1:]) for each in load_objects(list(FORMS), tmp_path)} == FORMS


def test_the_named_protocols_keep_their_words():
    assert [each.forms for each in BENCHMARKS.find("heldout-coco").objects[1:3]] == [
        ("bus", "busses", "buses"),
        ("couch", "couches", "sofa", "sofas"),
    ]
    assert " ".join(form for each in BENCHMARKS.find("heldout-flickr8k").objects for form in each.forms[1:]) == (
        "benches boats frisbees horses motorcycles motorbike motorbikes pools skateboards swings"
    )


def test_an_underscore_is_a_space(tmp_path):
    matcher = Matcher([load_objects(["teddy_bear"], tmp_path)[0].mention])
    assert [matcher(text) for text in ("a teddy bear", "two teddy_bears", "a bear")] == [{0}, {0}, set()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("o.txt", "# mine\nbench\nmouse, mice\n"),
        ("o.txt", "Held-out objects, 2024\n\n1. bench\n2. mouse\n"),
        ("o.txt", "held_out:\n  - bench\n  - mouse  # not the rat\n"),
        ("o.txt", "Things\n======\nbench\nmouse\n"),
        ("o.txt", "My things\n\nbench\nmouse\n"),
        ("o.txt", "objects: bench, mouse\n"),
        ("o.txt", "HELD_OUT = ['bench', 'mouse']\n"),
        ("o.txt", "0 bench\n1 mouse\n"),
        ("o.txt", "__background__\nbench\nmouse\n"),
        ("o.csv", "object\nbench\nmouse\n"),
        ("o.csv", "id;name;count;other forms\n1;bench;40;benches\n2;mouse;7;mice\n"),
        ("o.yaml", "bench: [benches]\nmouse: [mice]"),
        ("o.yaml", "held_out: [bench, mouse]"),
        ("o.yaml", "format: 1\ndata:\n  held_out: {bench: [benches], mouse: [mice]}"),
        ("o.json", '["bench", "mouse"]'),
        ("o.json", '{"categories": [{"id": 1, "name": "bench"}, {"id": 2, "name": "mouse"}]}'),
    ],
    ids=range(16),
)
def test_objects_from_a_file(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert [each.forms for each in load_objects(name, tmp_path)] == [("bench", "benches"), ("mouse", "mice")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"image_id": 1, "caption": "a dog"}]', "must hold a list of names"),
        ("A dog runs.\nA cat sits.\n", "'A dog runs.' is not an object's name"),
        ("<!DOCTYPE html>\n<html>\n", "is not an object's name"),
        ("zebra\nzebras\n", "'zebras' is a form of both"),
    ],
)
def test_a_file_of_something_else_is_refused(tmp_path, content, message):
    (tmp_path / "o.txt").write_text(content)
    with pytest.raises(UserError, match=message):
        load_objects("o.txt", tmp_path)


def test_an_irregular_plural_may_be_listed_as_an_object_of_its_own(tmp_path):
    assert [each.forms for each in load_objects(["person", "people"], tmp_path)] == [
        ("person", "persons"),
        ("people", "peoples"),
    ]


def test_forms_are_shown_and_none_leaks(tmp_path):
    captions = {"a knife": "train", "two knives": "train", "a dog": "train", "knives": "val", "one knife": "test"}
    rows = "".join(f"{at}.jpg,{text},{split}\n" for at, (text, split) in enumerate(captions.items()))
    (tmp_path / "captions.csv").write_text("image,caption,split\n" + rows)
    listed = load_dataset(Data(paired=Paired(kind="table"), held_out=["knife"]), tmp_path)
    assert (len(listed.paired_indices), listed.captioned.notes) == (1, [])
    assert census_tables(Census.of(listed)).endswith("knife       2    1     1  knife, knives")
    spelt_out = load_dataset(Data(paired=Paired(kind="table"), held_out={"knife": ["blade"]}), tmp_path)
    assert len(spelt_out.paired_indices) == 1


def test_a_noun_that_a_verb_always_follows_is_suggested():
    captions = ["A rabbit sits", "A red bus"] * 3
    photos = [Photo(str(at), "", [caption], "train") for at, caption in enumerate(captions)]
    assert [each.name for each in suggest_objects(photos, None, 3)] == ["rabbit"]


def test_the_suggested_objects_have_the_counts_that_a_job_finds(project):
    done = CliRunner().invoke(commands, ["objects", str(project.job()), "--data", str(project.data), "--json"])
    suggested = {each["name"]: each["images"] for each in json.loads(done.stdout)}
    assert {"star", "ring"} <= suggested.keys()
    assert suggested.keys().isdisjoint({"a", "red", "background", "picture"})
    dataset = load_dataset(Data(paired=Paired(kind="coco", root="scenes"), held_out=["star", "ring"]), project.data)
    assert Census.of(dataset).per_object == {name: suggested[name] for name in ("star", "ring")}
