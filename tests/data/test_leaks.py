"""Words that must stay out of training: references in a corpus, and a held-out object's forms in the pairs."""

import json
import os
import textwrap

import pytest
from typer.testing import CliRunner

from novelcap.cli.data import commands
from novelcap.data.class_lists import class_object
from novelcap.data.near_forms import near_forms
from novelcap.data.objects import load_objects
from novelcap.data.readers.common import Photo
from novelcap.data.references import ReferenceFinder
from novelcap.stages.runner import Runner

REFERENCES = ["A brown dog runs on the beach .", "Dogs racing", "A man sits down. He is reading a paper."]


@pytest.mark.parametrize(
    ("lines", "flags"),
    [
        (["1000_693b.jpg#0\tA brown dog runs on the beach ."], [True]),
        (["a cat sleeps. a brown dog runs on the beach. a bird sings."], [True]),
        (['17,"A BROWN DOG, runs on the beach!",test'], [True]),
        (["It rains.", "Then a brown", "dog runs", "on the beach today.", "It snows."], [0, 1, 1, 1, 0]),
        (["He is reading a paper, they say."], [True]),
        (["COCO_val2014_000042.jpg#3 dogs racing", "Dogs racing!"], [True, True]),
        (["People used to bet on dogs racing around a track."], [False]),
        (["A brown dog runs on the beaches.", "A brown dog runs.", "..."], [False, False, False]),
    ],
)
def test_text_that_holds_a_reference_is_found(lines, flags):
    filler = ["Nothing of note is here."] * 5
    flagged = list(ReferenceFinder(REFERENCES).flagged([*filler, *lines, *filler]))
    assert flagged == list(zip([*filler, *lines, *filler], [False] * 5 + flags + [False] * 5, strict=True))


@pytest.mark.parametrize("shape", ["tokens", "paragraphs", "wrapped"])
def test_a_corpus_keeps_no_reference_in_any_shape(project, shape):
    dataset = project.plan().captioner.dataset
    references = [dataset.photos[row].captions[0] for row in dataset.captioned_indices("test")]
    text = {
        "tokens": "\n".join(f"{number}.jpg#0\t{text}" for number, text in enumerate(references)),
        "paragraphs": "\n".join(f"so it goes. {text.lower()} and so on." for text in references),
        "wrapped": textwrap.fill(" ".join(references).lower(), 30),
    }[shape]
    (project.data / "text.txt").write_text(text + "\nThe quasar is very bright.")
    plan = project.plan({"data.corpora.own": {"path": "text.txt"}, "text.corpora": ["own"]})
    (corpus,) = plan.captioner.vocabulary.corpora
    Runner().ensure([corpus])
    assert corpus.metadata["kept"] == 1


@pytest.mark.parametrize("name", ["text.txt", "vectors.txt"])
def test_text_and_vectors_count_by_their_content(project, name):
    def key():
        return project.plan({"data.corpora.own": {"path": "text.txt"}, "text.corpora": ["own"]}).captioner.key

    (project.data / "text.txt").write_text("The star is very bright.")
    path, first = project.data / name, key()
    os.utime(path, (1, 1))
    assert key() == first
    path.write_text(path.read_text().replace("star", "tsar"))
    os.utime(path, (1, 1))
    assert key() != first


def test_forms_that_are_spelt_out_get_their_plurals_too(tmp_path):
    (tmp_path / "objects.txt").write_text("couch, sofa\nknife, blades\n")
    expected = [{"couch", "couches", "sofa", "sofas"}, {"knife", "knives", "blade", "blades"}]
    for spec in ("objects.txt", {"couch": ["sofa"], "knife": ["blades"]}):
        assert [set(novel.removal) for novel in load_objects(spec, tmp_path)] == expected
    assert load_objects({"mouse": []}, tmp_path)[0].forms == ("mouse", "mice")
    assert set(class_object(["ashcan", "bin"]).forms) == {"ashcan", "ashcans", "bin", "bins"}


def test_near_forms_are_counted_in_the_images_that_stay_paired(tmp_path):
    captions = [
        ["A skateboarder jumps", "The skateboarder"],
        ["A skateboarder on a skateboard"],
        ["A motorcyclist on a dirt bike", "A bike"],
        ["A minibus near a business", "Bussing tables"],
    ]
    objects = load_objects({"skateboard": [], "motorcycle": ["motorbike"], "bus": []}, tmp_path)
    assert near_forms(objects, [Photo("", "", texts) for texts in captions]) == [
        {"skateboarder": 1},
        {"dirt bike": 1, "motorcyclist": 1},
        {"bussing": 1, "minibus": 1},
    ]


@pytest.mark.parametrize(
    ("name", "caption"),
    [
        ("microwave", "A small wave and an ocean wave"),
        ("motorbike", "A red bike"),
        ("bear", "A man with a beard"),
        ("plane", "Plants on a plank"),
        ("ring", "Wearing a coat and covering her face"),
        ("ball", "A balloon at the ballet"),
        ("car", "A carpet"),
    ],
)
def test_a_word_that_only_shares_letters_is_no_near_form(tmp_path, name, caption):
    assert near_forms(load_objects([name], tmp_path), [Photo("", "", [caption])]) == [{}]


def test_check_and_objects_list_near_forms(project, cli):
    path = project.data / "scenes" / "annotations" / "captions_train2014.json"
    path.write_text(path.read_text().replace("circle", "starfish"))
    status, _, errors = cli(project, "check", project.job())
    assert status == 0
    assert "spelt like 'star' (and how many images have each): starfish (" in errors
    arguments = ["objects", str(project.job()), "--data", str(project.data), "--words", "star", "--json"]
    assert list(json.loads(CliRunner().invoke(commands, arguments).stdout)[0]["near_forms"]) == ["starfish"]
