"""Scoring 5,000 captions against stock pycocoevalcap: cold, as a command, and warm, as in a sweep.

With NOVELCAP_DATA set, it reads scoring/references.json and scoring/results.json there. Else it generates captions.
Neither side computes intervals, which pycocoevalcap does not have.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import generated
from benchmarks.measure import report_times, timed
from benchmarks.options import sized
from novelcap.evaluation.from_files import CaptionFiles, Options

# pycocoevalcap's COCOEvalCap.evaluate without SPICE, in a process that imports nothing else.
_STOCK = """
import collections, json, sys
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

references, results = (json.load(open(path)) for path in sys.argv[1:])
by_image = collections.defaultdict(list)
for each in references["annotations"]:
    by_image[each["image_id"]].append(each)
truth = PTBTokenizer().tokenize({each["image_id"]: by_image[each["image_id"]] for each in results})
found = PTBTokenizer().tokenize({each["image_id"]: [each] for each in results})
metrics = {"meteor": Meteor(), "rouge_l": Rouge(), "cider": Cider()}
scores = {f"bleu{order}": value for order, value in enumerate(Bleu(4).compute_score(truth, found, verbose=0)[0], 1)}
scores |= {name: metric.compute_score(truth, found)[0] for name, metric in metrics.items()}
print(json.dumps({name: 100 * value for name, value in scores.items()}))
"""


def inputs(scratch: Path) -> tuple[str, Path, Path]:
    """The kind of captions, the references' file and the results' file."""
    if (folder := sized(Path(os.environ.get("NOVELCAP_DATA", "data")), scratch) / "scoring").is_dir():
        return "real", folder / "references.json", folder / "results.json"
    images = sized(5000, 50)
    texts = generated.texts(6 * images, 8800, np.random.default_rng(0))
    records = [{"image_id": at % images, "caption": text} for at, text in enumerate(texts)]
    references, results = scratch / "references.json", scratch / "results.json"
    references.write_text(
        json.dumps({"images": [{"id": key} for key in range(images)], "annotations": records[images:]})
    )
    results.write_text(json.dumps(records[:images]))
    return "generated", references, results


def python(*arguments: str | Path) -> dict[str, float]:
    """The scores that a new process prints."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return dict(json.loads(done.stdout))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        kind, references, results = inputs(Path(scratch))
        stock_seconds, expected = timed(lambda: python("-c", _STOCK, references, results))
        cold = timed(
            lambda: python("-m", "novelcap", "score", "--references", references, "--results", results, "--json")
        )
        files = CaptionFiles(references, [results], Options())
    captions = [files.predictions[0].captions[key] for key in files.scorer.benchmark.ids]
    # An earlier trial, with another caption for every image, so that no remembered score helps.
    files.scorer.values([f"{caption} too" for caption in captions])
    warm = timed(lambda: files.scorer.values(captions))
    for state, (seconds, scores), target in (("cold", cold, 3), ("warm", warm, 10)):
        if wrong := {
            name: (scores[name], value) for name, value in expected.items() if abs(scores[name] - value) > 0.01
        }:
            sys.exit(f"The {state} scores differ from pycocoevalcap's: {wrong}")
        report_times(f"scoring {len(captions):,} {kind} captions, {state}", seconds, stock_seconds, target)


if __name__ == "__main__":
    main()
