"""How well two saved models caption imagenet-mini's 33 classes, when given their names alone.

    python -m benchmarks.by_name DATA MODEL_A MODEL_B [--choosing]

Each class's first six photos are for choosing settings, with `--choosing`. The next twelve are the ones reported.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import bootstrap

import novelcap
from novelcap.config.schema import Evaluate
from novelcap.evaluation.siglip import Siglip

_LAST_ANIMAL = "n02165456"  # WordNet's numbers put the animals first
_TO_READ = 50


def photos(data: Path, choosing: bool) -> list[tuple[Path, str]]:
    """Each with the first name of its class."""
    root, chosen = data / "imagenet-mini", slice(6) if choosing else slice(6, 18)
    lines = (root / "LOC_synset_mapping.txt").read_text().lower().replace("ashcan", "trash can").splitlines()
    names = dict(line.partition(",")[0].split(" ", 1) for line in lines)
    return [(path, name) for folder, name in names.items() for path in sorted((root / folder).iterdir())[chosen]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.by_name")
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs=2)
    parser.add_argument("--choosing", action="store_true")
    arguments = parser.parse_args()
    paths, names = zip(*photos(arguments.data, arguments.choosing), strict=True)
    is_thing = np.array([path.parent.name > _LAST_ANIMAL for path in paths])
    groups = {"things": is_thing, "animals": ~is_thing}
    to_read = sorted(np.random.default_rng(0).choice(np.flatnonzero(is_thing), _TO_READ, replace=False))
    judge, scores = Siglip(Evaluate().image_text_model), []
    for model in arguments.models:
        captions = novelcap.load_model(model, objects=sorted(set(names))).caption(paths)
        scores.append(100 * judge.match(paths, captions))
        named = np.array([f" {name} " in f" {caption} " for name, caption in zip(names, captions, strict=True)])
        lengths = np.array([len(caption.split()) for caption in captions])
        for group, among in groups.items():
            print(
                f"{model}, {among.sum()} photos of {group}: {named[among].mean():.1%} named, "
                f"image_text {scores[-1][among].mean():.1f}, {lengths[among].mean():.1f} words"
            )
        print(*(f"  {paths[index].name}\t{captions[index]}" for index in to_read), sep="\n")
    for group, among in groups.items():
        gains = (scores[1] - scores[0])[among]
        low, high = bootstrap([gains], np.mean, method="percentile", rng=0).confidence_interval
        print(f"On {group}, the second's image_text leads by {gains.mean():.1f} [{low:.1f}, {high:.1f}]")


if __name__ == "__main__":
    main()
