"""Scoring captions from Python. Each option is named as its flag is, with underscores."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novelcap.api.values import caption_source, plain, seeds_of
from novelcap.data.readers.any_file import CaptionSource
from novelcap.data.readers.fields import Fields
from novelcap.evaluation.from_files import CaptionFiles, Objects, Options, references_and_options
from novelcap.evaluation.image_table import image_table
from novelcap.evaluation.run_result import Scores

if TYPE_CHECKING:
    import pandas as pd


def score(references: Any, results: Any, objects: Objects | None = None, **options: Any) -> dict[str, float]:
    """The metrics of one system's captions, as `novelcap score --json` gives them.

    Args:
        references: A file, a dictionary from image id to captions, a list of records, or a frame. For CHAIR alone it
            may be None.
        results: One caption for each image, in any of the same forms.
        objects: The novel objects: a benchmark's name, a file, a list of names, or names with their other forms.
        options: The command's flags. `metrics` also takes subclasses of `Metric`.

    Example:
        >>> score({1: ["a dog runs"], 2: ["a cat"]}, {1: "a dog", 2: "a cow"}, ["dog"])["f1_average"]
        100.0
    """
    scores, messages = _scored(references, results, objects, options)
    _warn(messages)
    return scores.metrics


def score_images(references: Any, results: Any, objects: Objects | None = None, **options: Any) -> "pd.DataFrame":
    """A frame with a row for each image and a column for each metric that has a value for one image.

    It takes what `score` does. CIDEr weighs words by all the images, so its column's mean is the corpus's score.

    Example:
        >>> score_images("references.json", "ours.json").nsmallest(10, "cider")
    """
    scores, messages = _scored(references, results, objects, options)
    _warn(messages)
    return image_table(scores.predictions().captions, scores.per_image())


def compare(
    references: Any,
    results: Any,
    objects: Objects | None = None,
    *,
    human: bool = False,
    tracks: Mapping[str, str] | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Several systems' scores and paired tests, as `novelcap compare --json` gives them.

    Args:
        references: As for `score`, and so are `objects` and `options`.
        results: A list of systems, or a mapping from each one's name to its captions or to a list of its seeds'.
        human: Whether to add a row for each reference against the others.
        tracks: The track of a system, by its name. The default is `open`.
        out: A folder for the report. Without it, none is written.

    Example:
        >>> compare("references.json", {"Ours": ["seed0.json", "seed1.json"], "Theirs": frame})["tests"]
    """
    from novelcap.commands.compare import Comparison, name_systems

    reference_source, settings = _references_and_options(references, objects, options)
    fields = Fields("results", settings.id_field, settings.caption_field)
    if isinstance(results, Mapping):
        named = [(str(name), seed) for name, system in results.items() for seed in seeds_of(system, fields)]
    else:
        named = [(f"system {number}", system) for number, system in enumerate(seeds_of(results, fields), 1)]
    names = [name for name, _ in named]
    sources = [caption_source(captions, name) for name, captions in named]
    if not isinstance(results, Mapping) and all(isinstance(source, Path) for source in sources):
        names = []  # files are named by their paths
    comparison = Comparison(reference_source, name_systems(sources, names, tracks or {}), settings, human)
    summary = comparison.summary(comparison.write_report(Path(out)) if out else None)
    _warn([*summary["notes"], *summary["warnings"]])
    return summary


def _references_and_options(
    references: Any, objects: Objects | None, options: dict[str, Any]
) -> tuple[CaptionSource, Options]:
    source = None if references is None else caption_source(references, "references")
    return references_and_options(
        source, objects=plain(objects), benchmark=plain(options.pop("benchmark", None)), **options
    )


def _scored(
    references: Any, results: Any, objects: Objects | None, options: dict[str, Any]
) -> tuple[Scores, list[str]]:
    source, settings = _references_and_options(references, objects, options)
    files = CaptionFiles(source, [caption_source(results, "results")], settings)
    scores = files.scorer(files.predictions[0])
    return scores, [*files.notes, *files.warnings, *scores.warnings]


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
