import pytest
import torch

from helpers import small_batch, small_model
from novelcap.models import chunks
from novelcap.models.words import aligned

LOSSES = [({"kind": kind}, "pair") for kind in ("lstm_c", "lrcn", "dcc", "noc")]
LOSSES += [({"kind": kind}, "text") for kind in ("lstm_c", "dcc", "noc")]
LOSSES += [({"gate": "learnt"}, "pair"), ({"lambda": 0.0}, "pair"), ({"lambda": 1.0}, "pair")]


@pytest.mark.parametrize(("settings", "which"), LOSSES, ids=str)
def test_a_chunked_loss_has_the_same_gradients_and_keeps_no_scores(tmp_path, monkeypatch, settings, which):
    # Wide, so that no padded word vector has the width of the scores.
    model = small_model(tmp_path, dropout=0.3, embedding=19, **settings).train()
    images, text = small_batch(model)
    words = len(model.setup.vocabulary)
    score_shapes = {(len(text.targets), words), (len(text.targets), aligned(words + 1))}

    def outcome():
        kept = set()

        def note(tensor):
            kept.add(tuple(tensor.shape))
            return tensor

        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            loss = model.pair_loss(images, text) if which == "pair" else model.text_loss(text)
        return loss, torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True), kept

    *whole, kept_whole = outcome()
    monkeypatch.setattr(chunks, "SCORES_AT_ONCE", 7 * words)
    *chunked, kept_chunked = outcome()
    torch.testing.assert_close(chunked, whole, rtol=1e-4, atol=1e-5)
    assert kept_whole & score_shapes
    assert not kept_chunked & score_shapes
    assert (7, words) not in kept_chunked
