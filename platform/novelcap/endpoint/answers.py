"""A served model's answers: stored one by one, since each was paid for, and then turned into captions."""

import re
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest
from novelcap.data.markers import tidy_captions
from novelcap.data.readers.common import Photo
from novelcap.endpoint.client import Answer
from novelcap.endpoint.settings import EndpointSettings
from novelcap.errors import examples
from novelcap.storage.files import DamagedFile, read_versioned, write_json
from novelcap.storage.places import place

FORMAT = 1
_END_OF_REASONING = "</think>"
_APOLOGY = re.compile(r"(i.m |i am )?sorry\b|i(.m| am) (unable|not able)\b|i (can.?not|can.t|won.t)\b", re.IGNORECASE)


class StoredAnswers:
    """The answers to one question, by the digest of each photo's content.

    They lie beside the cache's entries, not in one, so every job, split and smoke run shares them, and none is pruned.
    """

    def __init__(self, cache: Cache, settings: EndpointSettings) -> None:
        self.folder = cache.root / ".answers" / digest(settings.question())
        # The same name at the same address may have come to mean another model, which only the user can know.
        self._oldest = cache.opened if "captions" in cache.recompute else 0

    def get(self, photo_digest: str) -> Answer | None:
        try:
            stored = read_versioned(self._path(photo_digest), FORMAT)
        except (FileNotFoundError, DamagedFile):
            return None
        return Answer(**stored["answer"]) if stored["time"] >= self._oldest else None

    def count(self, photo_digests: Sequence[str]) -> int:
        """How many of these photos have a stored answer of any age. It reads no file, so it is quick."""
        stored = set(place(self.folder).names())
        return sum(self._path(photo_digest).name in stored for photo_digest in photo_digests)

    def put(self, photo_digest: str, answer: Answer) -> None:
        stored = {"format": FORMAT, "time": time.time(), "answer": asdict(answer)}
        write_json(self._path(photo_digest), stored)

    def _path(self, photo_digest: str) -> Path:
        return self.folder / f"{digest(photo_digest)}.json"  # in a bucket it is an ETag, which may not suit a name


def captions_of(photos: Sequence[Photo], answers: Sequence[Answer], source: str) -> tuple[list[str], list[str]]:
    """A caption for each photo, tidied as those of a results file are, and warnings that count the faulty answers.

    No photo is left out for its answer, since that would reward a model for refusing the hard ones.
    """
    # A chat template may open the reasoning itself. An answer that is cut within it then has no tag at all.
    reasons_aloud = any(_END_OF_REASONING in answer.text for answer in answers)
    answered = []
    for photo, answer in zip(photos, answers, strict=True):
        only_reasoning = reasons_aloud and answer.cut and _END_OF_REASONING not in answer.text
        answered.append(Photo(photo.id, photo.file, ["" if answer.refused or only_reasoning else answer.text]))
    notes = tidy_captions(answered, source, generated=True)

    files_by_fault: dict[str, list[str]] = {}
    for photo, answer in zip(answered, answers, strict=True):
        fault = _fault(answer, photo.captions[0])
        if fault:
            files_by_fault.setdefault(fault, []).append(photo.file)
    counts = [
        f"{len(files):,} of the {len(answers):,} answers of {source} {fault}: {examples(files)}."
        for fault, files in files_by_fault.items()
    ]
    return [photo.captions[0] for photo in answered], counts + notes


def _fault(answer: Answer, caption: str) -> str | None:
    if answer.refused:
        return "were refused, and are scored as empty"
    if answer.cut:
        return "were cut at max_tokens, and are scored as far as they go, without any reasoning"
    if not caption:
        return "are empty"
    if _APOLOGY.match(caption):
        return "read as refusals, and are scored as they are"
    return None
