import json
import pickle

import pytest

from helpers import changed, stage_keys
from rewriting import unzip

OUTPUTS = {"captions val", "captions test", "scores val", "scores test"}
CAPTIONER = OUTPUTS | {"captioner"}
DETECTOR = CAPTIONER | {"detector", "objects"}
TEXT = CAPTIONER | {"vocabulary", "language"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"model.lambda": 0.7}, CAPTIONER),
        ({"train.rate": 0.5}, CAPTIONER),
        ({"model.hidden": 7}, CAPTIONER | {"language"}),
        ({"text.train.epochs": 9}, CAPTIONER | {"language"}),
        ({"text.max_words": 9}, TEXT),
        ({"detector.train.rate": 0.5}, DETECTOR),
        ({"backbone.grid": 1}, DETECTOR | {"features"}),
        ({"backbone.image_size": 96}, DETECTOR | {"features", "backbone"}),
        ({"data.held_out": ["star"]}, DETECTOR | TEXT),
        ({"decode.method": "beam"}, OUTPUTS),
        ({"decode.lambda": 0.9}, OUTPUTS),
        ({"decode.beam_size": 9, "model.dcc.transfer": "none", "lexical.count": 3, "train.image_weight": 3}, set()),
        ({"resources.train.workers": 2, "description": "x", "evaluate.test": "none"}, set()),
    ],
)
def test_a_setting_invalidates_exactly_what_it_affects(project, changes, expected):
    assert changed(stage_keys(project), stage_keys(project, changes)) == expected


def test_a_seed_invalidates_every_training(project):
    assert changed(stage_keys(project), stage_keys(project, seed=1)) == DETECTOR | {"language"}


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("train", DETECTOR | TEXT),
        ("val", CAPTIONER),
        ("test", {"scores test"}),
        ("image", DETECTOR | {"features"}),
        ("glove", TEXT),
    ],
)
def test_a_file_invalidates_exactly_what_it_affects(project, edited, expected):
    before, dataset = stage_keys(project), project.plan().captioner.dataset
    if edited in ("image", "glove"):
        path = dataset.path(0) if edited == "image" else project.data / "vectors.txt"
        unzip(path, path.read_bytes())
        assert stage_keys(project) == before
        unzip(path, path.read_bytes().replace(b"1", b"2"))
    else:
        path = project.data / "scenes" / "annotations" / f"captions_{'train' if edited == 'train' else 'val'}2014.json"
        content, image = json.loads(path.read_text()), int(dataset.photos[dataset.captioned_indices(edited)[0]].id)
        next(each for each in content["annotations"] if each["image_id"] == image)["caption"] += " Again."
        path.write_text(json.dumps(content))
    assert changed(before, stage_keys(project)) == expected


def test_a_stage_is_sent_whole_while_another_thread_fills_its_cached_properties(project):
    captions = project.trained().captions["val"]
    captioner = captions.captioner
    for owner, name in ((captioner.image_words, "counts"), (captioner.dataset, "tokenizer")):
        vars(owner).pop(name, None)

    class OtherThread:
        def __reduce__(self):
            return list, (
                [captioner.metadata, captioner.dataset.tokenizer("a"), captioner.image_words.counts["a"] > 0],
            )

    captioner.dataset.captioned.notes = OtherThread()

    sent = pickle.loads(pickle.dumps(captions))

    assert (sent.key, sent.captioner.dataset.captioned.notes) == (captions.key, [captioner.metadata, ["a"], True])
