"""BLEU, ROUGE-L and CIDEr against pycocoevalcap."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu as StockBleu
from pycocoevalcap.cider.cider import Cider as StockCider
from pycocoevalcap.rouge.rouge import Rouge as StockRouge

from novelcap.data.readers.common import Photo
from novelcap.errors import UserError
from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.metrics import overlap
from novelcap.evaluation.text.bleu import Bleu
from novelcap.evaluation.text.meteor import matches
from novelcap.evaluation.text.meteor.metric import Meteor
from novelcap.evaluation.text.rouge import rouge_l
from novelcap.ngrams.cider import Cider


def sentences(words, shortest):
    return st.lists(st.sampled_from(words), min_size=shortest, max_size=9).map(" ".join)


references = st.tuples(sentences("abcd", 1), st.lists(sentences("abcd", 0), max_size=3)).map(lambda r: [r[0], *r[1]])
corpora = st.lists(st.tuples(sentences("abcxy", 0), references), min_size=1, max_size=6)


@settings(derandomize=True, deadline=None)
@given(corpora)
def test_each_image_and_the_corpus_score_as_in_pycocoevalcap(images):
    captions, references = zip(*images, strict=True)
    stock = dict(enumerate(references)), {at: [caption] for at, caption in enumerate(captions)}
    cider = Cider([[text.split() for text in texts] for texts in references])
    ciders = cider.scores([caption.split() for caption in captions], np.arange(len(captions)))
    np.testing.assert_allclose(ciders, 100 * StockCider().compute_score(*stock)[1], atol=1e-9)
    np.testing.assert_allclose(
        list(map(rouge_l, captions, references)), StockRouge().compute_score(*stock)[1], atol=1e-11
    )
    statistics = Bleu(references).statistics(captions)
    for order, (corpus, each) in enumerate(zip(*StockBleu(4).compute_score(*stock, verbose=0), strict=True), 1):
        np.testing.assert_allclose(Bleu.score(statistics, order), 100 * np.array(each), atol=1e-9)
        assert Bleu.score(statistics.sum(axis=0), order) == pytest.approx(100 * corpus, abs=1e-9)


@pytest.mark.parametrize("kind", [overlap.Bleu, overlap.Cider, overlap.RougeL])
def test_one_set_of_captions_leaves_no_trace_in_the_next(kind):
    benchmark = Benchmark("test", [Photo("1", "", ["a dog runs", "a dog"]), Photo("2", "", ["a cat sits"])])
    used, fresh = (kind(benchmark, kind.settings_class(), None) for _ in range(2))
    used.statistics(["some other words", "new new cat"])
    captions = ["a new dog runs", "a cat"]
    np.testing.assert_array_equal(used.statistics(captions), fresh.statistics(captions))


def test_meteor_aligns_fewer_images_at_once_when_matches_are_many(monkeypatch):
    references = [["a dog and a cat " * count, "a dog"] for count in range(1, 6)]
    captions = ["a cat and a dog " * count for count in range(1, 6)]
    expected = Meteor(references).statistics(captions)
    monkeypatch.setattr(matches, "MAX_MATCHES", 250)
    np.testing.assert_array_equal(Meteor(references).statistics(captions), expected)


def test_meteor_refuses_an_image_whose_matches_would_fill_the_memory():
    with pytest.raises(UserError, match="repeat the same words so often"):
        Meteor([["a dog"], ["a " * 999] * 5]).statistics(["a dog", "a " * 999])
