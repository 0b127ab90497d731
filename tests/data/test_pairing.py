"""A caption is scored against its own image, or not in silence."""

import json
import unicodedata

import pytest

from novelcap.config import schema
from novelcap.data.caption_files import read_results
from novelcap.data.dataset import load_dataset
from novelcap.data.readers.common import Photo
from novelcap.errors import UserError
from novelcap.evaluation.from_files import CaptionFiles, Options
from novelcap.stages.runner import Runner
from novelcap.stages.supplied import FileCaptionsStage

THINGS = [f"{colour} {thing}" for thing in ("bus", "dog", "kite", "boat") for colour in ("red", "blue", "old", "big")]
CAPTIONS = [f"a {thing}" for thing in THINGS]


def photos(ids, files=None):
    files = files or [f"photo{key}.jpg" for key in ids]
    return [Photo(str(key), file, [f"one {thing}"]) for key, file, thing in zip(ids, files, THINGS, strict=True)]


@pytest.fixture
def write(tmp_path):
    def run(content, name="results.json"):
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    return run


@pytest.fixture
def karpathy(write):
    """Its `imgid` counts from 0, and its files from 1."""
    images = [
        {"imgid": at, "filename": f"{at + 1}.tif", "sentences": [{"raw": f"one {thing}"}]}
        for at, thing in enumerate(THINGS)
    ]
    return write({"images": images}, "references.json")


@pytest.mark.parametrize(("first", "field"), [(0, "imgid"), (1, "filename")])
def test_two_numberings_that_fit_are_refused_until_one_is_named(karpathy, write, first, field):
    results = write({at + first: CAPTIONS[at] for at in range(3, 12)})
    with pytest.raises(UserError, match=r"by imgid and 9 by file stem.*--reference-id-field imgid"):
        CaptionFiles(karpathy, [results], Options(subset=True))
    files = CaptionFiles(karpathy, [results], Options(subset=True, reference_id_field=field))
    for photo in files.scorer.benchmark.photos:
        assert files.predictions[0].captions[photo.id] == photo.captions[0].replace("one", "a", 1)


def test_a_numbering_that_fits_more_is_named_rather_than_common(karpathy, write):
    with pytest.raises(UserError, match=r"16 images .* by imgid and 15 by file stem"):
        CaptionFiles(karpathy, [write(dict(enumerate(CAPTIONS)))], Options(common=True))


def test_the_id_is_doubted_only_if_the_captions_speak_against_it(write):
    references = photos(range(16), [f"{15 - key}.jpg" for key in range(16)])
    assert read_results(write(dict(enumerate(CAPTIONS))), references).warnings == []
    with pytest.raises(UserError, match="--reference-id-field file_name"):
        read_results(write(dict(enumerate(reversed(CAPTIONS)))), references)


@pytest.mark.parametrize("common", [False, True])
def test_ids_that_fit_by_chance_are_refused(write, common):
    with pytest.raises(UserError, match=r"13 of the 16 images .* numbered another way") as error:
        read_results(write(dict(enumerate(CAPTIONS))), photos(range(3, 83, 5)), common=common)
    assert "--common" not in str(error.value)


def test_few_common_images_are_scored_if_their_captions_fit(write):
    results = {key if key % 3 == 0 else key + 100: caption for key, caption in enumerate(CAPTIONS)}
    found = read_results(write(results), photos(range(16)), common=True)
    assert (len(found.captions), found.warnings) == (6, [])


@pytest.mark.parametrize("order", [[(key + 1) % 16 for key in range(16)], [(key * 7 + 5) % 16 for key in range(16)]])
def test_captions_that_fit_other_images_as_well_get_a_warning(write, order):
    [warning] = read_results(write(dict(zip(order, CAPTIONS, strict=True))), photos(range(16))).warnings
    assert "no better than other images'" in warning


@pytest.mark.parametrize("name", ["{}.jpg", "out/{:06}.png"])
def test_a_file_named_after_an_id_finds_it(write, name):
    found = read_results(write({name.format(key): text for key, text in enumerate(CAPTIONS)}), photos(range(16)))
    assert list(found.captions.values()) == CAPTIONS
    assert "by the id in their file names" in found.notes[0]


def test_a_file_name_is_found_however_its_accents_are_stored(write):
    results = write({unicodedata.normalize("NFD", "café.jpg"): "a cup"})
    assert read_results(results, [Photo("1", "café.jpg", ["a cup"])]).captions == {"1": "a cup"}


def test_a_jobs_row_follows_the_same_rules(project, write):
    dataset = load_dataset(schema.Data(paired={"kind": "coco", "root": "scenes"}), project.data)
    truth = {dataset.photos[row].id: dataset.photos[row].captions[0] for row in dataset.evaluation_indices("val")}

    def row(content):
        return FileCaptionsStage(project.cache, dataset, "val", write(content))

    chats = row({key: f"USER: What is shown? ASSISTANT: {caption}</s>" for key, caption in truth.items()})
    Runner().ensure([chats])
    assert chats.predictions().captions == truth
    with pytest.raises(UserError, match=r"fields text and answer.*For a row"):
        row([{"image_id": key, "text": "Describe it.", "answer": caption} for key, caption in truth.items()])
