"""Imagined inputs, and the rule that an image whose captions were removed never meets one of them."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from helpers import CPU, TRANSFORMER
from novelcap.config.schema import Imagined
from novelcap.models.registry import captioner_class
from novelcap.stages.runner import Runner
from novelcap.training.captioning import CaptionerTask
from novelcap.training.imagination import Imagination
from novelcap.training.workers import Worker


def prepared(project, changes=TRANSFORMER):
    stage = project.plan(changes).captioner
    Runner().ensure(stage.needs)
    return stage, stage.training_data(stage.image_inputs(CPU), stage.dataset.paired_indices)


def imagination(stage, data, **settings):
    return Imagination(data, stage.vocabulary.vocabulary(), Imagined(**settings), seed=0)


@pytest.mark.parametrize("changes", [TRANSFORMER, {"train.imagined": {}}], ids=["transformer", "lstm_c"])
def test_no_loss_is_given_a_removed_image(project, monkeypatch, changes):
    stage, data = prepared(project, changes)
    kind, vocabulary, removed = (
        captioner_class(stage.job.model.kind),
        stage.vocabulary.vocabulary(),
        data.images(data.image_only),
    )
    words = {"pair_loss": set(), "imagined_loss": set()}
    for name, seen in words.items():

        def recording(self, images, text, original=getattr(kind, name), seen=seen):  # noqa: B008
            assert not (images.features[:, None] == removed.features).all(2).any()
            seen.update(vocabulary.words[word] for word in text.targets.tolist())
            return original(self, images, text)

        monkeypatch.setattr(kind, name, recording)
    Runner().ensure([stage])
    assert {"star", "ring"} <= words["imagined_loss"]
    assert "imagined_loss" in stage.history()[-1]


def test_a_removed_image_counts_by_its_labels_and_not_by_its_sentences(project):
    """Its words are dealt out anew among its captions. If any sentence of its own were used, the fit would change."""
    stage, data = prepared(project)
    sentences, donors = data.captions.padded(np.arange(40))[0], data.pairs[:40]
    before = imagination(stage, data)(sentences, donors)

    removed = {stage.dataset.photos[row].id for row in data.image_only}
    path = project.data / "scenes" / "annotations" / "captions_train2014.json"
    content, rng = json.loads(path.read_text()), np.random.default_rng(0)
    for image in removed:
        own = [each for each in content["annotations"] if str(each["image_id"]) == image]
        dealt = np.array_split(rng.permutation(" ".join(each["caption"] for each in own).split()), len(own))
        for annotation, words in zip(own, dealt, strict=True):
            annotation["caption"] = " ".join(words)
    path.write_text(json.dumps(content))
    other_stage, other = prepared(project)

    assert not np.array_equal(other.captions.words, data.captions.words)
    after = imagination(other_stage, other)(sentences, donors)
    torch.testing.assert_close(vars(after), vars(before), rtol=0, atol=0)


def test_errors_come_from_paired_images_and_sentences_from_removed_ones(project):
    stage, data = prepared(project)
    model = SimpleNamespace(unpaired=(), setup=SimpleNamespace(vocabulary=stage.vocabulary.vocabulary()))
    batches = CaptionerTask(model, data, stage.job.train, Worker(), None).imagined_batches(np.random.default_rng(0), 9)
    assert np.isin(data.caption_rows[np.concatenate(batches)[:, 1]], stage.dataset.paired_indices).all()
    assert len(data.unpaired.corpora[0]) == len(data.captions) - len(data.pairs)


def test_a_pairs_own_sentence_gives_back_its_image_and_a_novel_word_raises_its_score(project):
    stage, data = prepared(project)
    pairs, vocabulary = data.pairs[:30], stage.vocabulary.vocabulary()
    sentences, real = data.captions.padded(pairs)[0], data.images(data.caption_rows[pairs])
    same = imagination(stage, data)(sentences, pairs)
    torch.testing.assert_close([same.features, same.regions], [real.features, real.regions], atol=1e-3, rtol=1e-3)
    with_star = np.pad(sentences, ((0, 0), (0, 1)), constant_values=vocabulary.index["star"])
    star = stage.objects[0].words.index("star")
    assert (imagination(stage, data)(with_star, pairs).objects[:, star] > same.objects[:, star]).all()
