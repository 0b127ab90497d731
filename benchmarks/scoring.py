"""Scoring 5,000 captions with a warm scorer, as a sweep does, against a fresh stock pycocoevalcap run.

With NOVELCAP_DATA set, it reads scoring/references.json and scoring/results.json there. Else it generates captions.
"""

import contextlib
import io
import os
from pathlib import Path

import numpy as np
from novelcap.evaluation.score_files import read_captions
from novelcap.evaluation.scorer import Scorer, WarmMeteor
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from benchmarks import generated
from benchmarks.measure import report_rates, timed


def inputs() -> tuple[str, list[list[str]], list[str]]:
    if (folder := Path(os.environ.get("NOVELCAP_DATA", "data")) / "scoring").is_dir():
        references, results = (read_captions(folder / f"{name}.json") for name in ("references", "results"))
        return "real", [references[key] for key in results], [each[0] for each in results.values()]
    texts = generated.texts(30_000, 8800, np.random.default_rng(0))
    return "generated", [texts[at : at + 5] for at in range(0, 25_000, 5)], texts[25_000:]


def stock(references: list[list[str]], captions: list[str]) -> dict[str, float]:
    truth, found = (
        PTBTokenizer().tokenize({at: [{"caption": text} for text in texts] for at, texts in enumerate(side)})
        for side in (references, [[caption] for caption in captions])
    )
    with contextlib.redirect_stdout(io.StringIO()):
        scores = {f"bleu{n}": value for n, value in enumerate(Bleu(4).compute_score(truth, found)[0], 1)}
    for name, metric in (("meteor", Meteor), ("rouge_l", Rouge), ("cider", Cider)):
        scores[name] = metric().compute_score(truth, found)[0]
    return {name: 100 * value for name, value in scores.items()}


def main() -> None:
    kind, references, captions = inputs()
    with WarmMeteor() as meteor:
        scorer = Scorer(references, (), [set()] * len(captions))
        # An earlier trial, with another caption for every image, so that no remembered score helps.
        scorer([f"{caption} too" for caption in captions], meteor)
        seconds, scores = timed(lambda: scorer(captions, meteor))
    stock_seconds, expected = timed(lambda: stock(references, captions))
    assert all(abs(scores.metrics[name] - value) < 0.01 for name, value in expected.items())
    count = len(captions)
    report_rates(f"scoring {count:,} {kind} captions", "captions/s", count / seconds, count / stock_seconds, 3)


if __name__ == "__main__":
    main()
