"""What must never reach training, checked on the stages as they really run."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from novelcap.cache.stage import upstream
from novelcap.errors import UserError
from novelcap.models.lstm_c import LstmC
from novelcap.stages.runner import Runner
from novelcap.stages.trained import Trained


def test_no_held_out_word_reaches_a_pair_but_the_text_loss_sees_them(project, monkeypatch):
    seen = {"pair_loss": set(), "text_loss": set()}
    for name, words in seen.items():
        original = getattr(LstmC, name)

        def recording(self, *batch, original=original, words=words):
            words.update(self.setup.vocabulary.words[word] for word in batch[-1].targets.tolist())
            return original(self, *batch)

        monkeypatch.setattr(LstmC, name, recording)
    project.trained()
    assert seen["text_loss"] - seen["pair_loss"] == {"star", "ring"}
    assert "circle" in seen["pair_loss"]


@pytest.mark.parametrize("protocol", ["held-out", "imagenet"])
def test_evaluation_images_and_captions_change_no_weight(project, protocol):
    # With one epoch, validation has no choice to make.
    changes = {"train.epochs": 1, "detector.calibration_share": 0.2} | (
        project.add_classes() if protocol == "imagenet" else {}
    )

    def everything_learnt():
        plans = [project.trained(changes | {"model.kind": kind}) for kind in ("lstm_c", "lrcn", "dcc", "noc")]
        trained = [stage for stage in upstream(plan.captioner for plan in plans) if isinstance(stage, Trained)]
        return plans[0], [load_file(stage.folder / "weights.safetensors") for stage in trained]

    first, before = everything_learnt()
    dataset = first.captioner.dataset
    for row, photo in enumerate(dataset.photos):
        if photo.split != "train":
            Image.effect_noise((64, 64), 80).convert("RGB").save(dataset.path(row))
    path = project.data / "scenes" / "annotations" / "captions_val2014.json"
    content = json.loads(path.read_text())
    for annotation in content["annotations"]:
        annotation["caption"] += " leaked"
    path.write_text(json.dumps(content))
    second, after = everything_learnt()

    assert first.captioner.key != second.captioner.key
    assert "leaked" not in second.captioner.vocabulary.vocabulary().words
    torch.testing.assert_close(after, before, rtol=0, atol=0)


def test_a_corpus_loses_references_and_can_keep_only_novel_sentences(project):
    dataset = project.plan().captioner.dataset
    reference = dataset.photos[dataset.captioned_indices("test")[0]].captions[0]
    lines = [reference.upper(), "Too short.", *["The quasar is a bright star."] * 2, *["Nothing of note is here."] * 2]
    (project.data / "text.txt").write_text("\n".join(lines))
    for keep, kept in (("all", 4), ("novel", 2)):
        changes = {
            "data.corpora.own": {"path": "text.txt", "keep": keep, "weight": 3},
            "text.corpora": ["captions", "own"],
        }
        stage = project.plan(changes).captioner.vocabulary
        Runner().ensure([stage])
        assert {name: stage.corpora[0].metadata[name] for name in ("read", "kept", "references")} == {
            "read": 6,
            "kept": kept,
            "references": 1,
        }
        assert ("quasar" in stage.vocabulary().words, "nothing" in stage.vocabulary().words) == (True, keep == "all")
        assert stage.text([3]).sizes == [500, 3 * kept]


def test_a_held_out_word_without_a_vector_is_reported(project):
    (project.data / "vectors.txt").write_text("star 1 2\ncircle 3 4\n")
    Runner().ensure([stage := project.plan().captioner.vocabulary])
    assert "no vector for ring." in stage.metadata["warnings"][0]


def test_a_pattern_must_match_one_file_of_vectors(project):
    assert project.plan({"data.glove": "vec*"}).captioner.key == project.plan().captioner.key
    (project.data / "vectors2.txt").touch()
    with pytest.raises(UserError, match="Name one"):
        project.plan({"data.glove": "vec*"})


def test_bad_images_are_skipped_and_listed_up_to_the_limit(project):
    dataset = project.plan().captioner.dataset
    cut, missing = dataset.paired_indices[0], dataset.captioned_indices("test")[0]
    dataset.path(cut).write_bytes(dataset.path(cut).read_bytes()[:700])
    dataset.path(missing).unlink()
    with pytest.raises(UserError, match=r"1 of the 150 images .* limit of 0\.5%"):
        project.plan({"data.max_bad_images": 0.005})
    with pytest.raises(UserError, match=r"2 of the 150 images .* limit of 1%"):
        project.trained()
    plan = project.trained({"data.max_bad_images": 0.02})
    features = plan.captioner.features
    assert np.setdiff1d(np.arange(150), features.usable(np.arange(150))).tolist() == [cut, missing]
    assert "missing" in features.stages[0].metadata["warnings"][1]
    assert [plan.captions[split].metadata["skipped"] for split in ("val", "test")] == [0, 1]


def test_one_large_file_is_encoded_in_many_shards_as_it_is_in_one(project, monkeypatch):
    lines = [f"The quasar number{number % 9} is a {'very ' * (number % 25)}bright star." for number in range(200)]
    texts = []
    for name, shard_bytes in (("whole.txt", 1 << 20), ("cut.txt", 2000)):
        (project.data / name).write_text("\n".join(lines))
        monkeypatch.setattr("novelcap.stages.corpus._SHARD_BYTES", shard_bytes)
        stage = project.plan({"data.corpora.own": {"path": name}, "text.corpora": ["own"]}).captioner.vocabulary
        Runner().ensure([stage])
        words, real = stage.text([1]).padded(np.arange(200))
        texts.append([stage.vocabulary().decode(row[mask]) for row, mask in zip(words, real, strict=True)])
    assert stage.corpora[0].shards == 9
    assert texts[0] == texts[1]
    assert texts[1][1] == "the quasar number1 is a very bright star <end>"
    assert texts[1][24] == "the quasar number6 is a" + " very" * 15
