import pytest
import torch

from helpers import PAIRED, UNPAIRED, small_batch, small_model
from novelcap.models import chunks
from novelcap.models.contract import Captioner, Images
from novelcap.models.section import ModelSection


def transformer(folder, **settings):
    return small_model(folder, kind="transformer", transformer={"width": 8, "heads": 2, "detections": 2} | settings)


def test_the_key_value_cache_gives_what_whole_sentences_give(tmp_path):
    model = transformer(tmp_path)
    images, text = small_batch(model, PAIRED + UNPAIRED)
    word_by_word = Captioner.log_likelihoods(model, images, text)
    torch.testing.assert_close(word_by_word, model.log_likelihoods(images, text))
    torch.testing.assert_close(-word_by_word.sum(), model.imagined_loss(images, text))


def test_a_step_is_a_distribution_and_follows_its_row_when_reordered(tmp_path):
    model = transformer(tmp_path)
    images, text = small_batch(model)
    _, state = model.step(text.inputs[:, 0], model.start(images))
    scores, _ = model.step(text.inputs[:, 1], state)
    torch.testing.assert_close(scores.exp().sum(1), torch.ones(len(scores)))
    order = torch.tensor([2, 2, 0])
    torch.testing.assert_close(model.step(text.inputs[order, 1], model.reorder(state, order))[0], scores[order])


def test_only_the_best_detected_content_words_are_copied(tmp_path):
    model = transformer(tmp_path)
    sentence = ["a", "dog", "on", "the", "cat", "with", "a", "zebra"]
    images, text = small_batch(model, [sentence])
    # dog, cat, on, zebra, okapi
    shares = model.copy_shares(images.with_objects(torch.tensor([[0.8, 0.1, 1.0, 0.7, 0.0]])), text)
    assert [word for word, share in zip(sentence, shares, strict=False) if share > 0] == ["dog", "zebra"]


@pytest.mark.parametrize("novel_in_pairs", [False, True])
def test_a_real_pair_says_nothing_against_a_novel_word_unless_asked(tmp_path, novel_in_pairs):
    model = transformer(tmp_path, novel_in_pairs=novel_in_pairs, label_smoothing=0.1)
    model.pair_loss(*small_batch(model)).backward()
    assert bool(model.word_bias.grad[model.setup.vocabulary.index["zebra"]]) == novel_in_pairs


def test_label_smoothing_is_pytorchs_where_nothing_can_be_copied(tmp_path):
    model = transformer(tmp_path, label_smoothing=0.2)
    model._pointed = lambda hidden, keys: torch.full((*hidden.shape[:2], keys.shape[1]), -1e4)
    images, text = small_batch(model)
    logits = model._generated(model._per_token(images, text)[0])
    expected = torch.nn.functional.cross_entropy(logits, text.targets, reduction="sum", label_smoothing=0.2)
    torch.testing.assert_close(model.imagined_loss(images, text), expected)


def test_chunks_and_bfloat16_give_the_same_loss(tmp_path, monkeypatch):
    model = transformer(tmp_path)
    batch = small_batch(model)
    whole = model.pair_loss(*batch)
    monkeypatch.setattr(chunks, "SCORES_AT_ONCE", 40)
    torch.testing.assert_close(model.pair_loss(*batch), whole)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(model.pair_loss(*batch), whole, rtol=0.03, atol=0)


@pytest.mark.parametrize("count", [1, 4, 16, 10])
def test_it_attends_to_any_number_of_regions(tmp_path, count):
    model = transformer(tmp_path, regions=2)
    images, text = small_batch(model)
    first, second = (
        model.pair_loss(Images(images.features, images.objects, torch.randn(len(PAIRED), count, 3)), text)
        for _ in range(2)
    )
    assert first != second


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="5 heads do not divide a width of 192"):
        ModelSection(transformer={"heads": 5})
