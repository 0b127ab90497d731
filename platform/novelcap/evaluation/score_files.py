"""Scores anyone's results file against a file of references."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from novelcap.data.objects import Matcher, load_objects
from novelcap.data.readers.coco import captions_by_image
from novelcap.data.readers.common import list_of
from novelcap.errors import UserError, examples
from novelcap.evaluation.scorer import Scorer, Scores, WarmMeteor
from novelcap.storage.text_files import read_json_or_lines


def read_captions(path: Path) -> dict[str, list[str]]:
    """From a COCO annotation file, a COCO results list, or JSON Lines of either's records."""
    content = read_json_or_lines(path)
    if not isinstance(content, list):
        content = (
            [content]
            if isinstance(content, dict) and "caption" in content
            else list_of(content, "annotations", str(path))
        )
    if not content:
        raise UserError(f"{path} holds no captions.")
    return captions_by_image(content, path)


def score_files(
    references_file: Path,
    results_file: Path,
    objects: str | Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    subset: bool = False,
    resamples: int = 0,
) -> Scores:
    references, results = read_captions(references_file), read_captions(results_file)
    if repeated := [key for key, captions in results.items() if len(captions) > 1]:
        raise UserError(
            f"{results_file} has several captions for {len(repeated):,} images ({examples(repeated)}). Keep one each."
        )
    if foreign := [key for key in results if key not in references]:
        raise UserError(
            f"{len(foreign):,} of the {len(results):,} images in {results_file} are not in {references_file} "
            f"({examples(foreign)}; the references have {examples(references)}). Are both of the same split?"
        )
    if not subset and (missing := [key for key in references if key not in results]):
        raise UserError(
            f"{results_file} has no caption for {len(missing):,} of the {len(references):,} images "
            f"({examples(missing)}). To score only those that it has, pass --subset."
        )
    ids = sorted(results)
    truth = [[caption for caption in references[key] if caption] for key in ids]
    if blank := [key for key, captions in zip(ids, truth, strict=True) if not captions]:
        raise UserError(f"{references_file} has only empty captions for {len(blank):,} images ({examples(blank)}).")
    novel = load_objects(objects, Path()) if objects else ()
    matcher = Matcher([each.positive for each in novel])
    with WarmMeteor() as meteor:
        return Scorer(truth, novel, [matcher(*captions) for captions in truth])(
            [results[key][0] for key in ids], meteor, resamples
        )
