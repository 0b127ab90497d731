"""The endpoint captioner, and its stage: a served model's captions for one split."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from novelcap.cache.keys import digest
from novelcap.cache.stage import Sharded, Source
from novelcap.cache.work import Work
from novelcap.endpoint.answers import StoredAnswers, captions_of
from novelcap.endpoint.client import Client, api_key
from novelcap.endpoint.settings import EndpointSettings
from novelcap.stages.predictions import Captioning, PredictionsStage, UntrainedCaptioner
from novelcap.storage.digests import photo_digests
from novelcap.training.workers import Worker
from novelcap.vision.images import BadImage


class Endpoint(UntrainedCaptioner):
    """A vision-language model behind an [OpenAI-compatible server](endpoint.md)."""

    name = "endpoint"
    settings_class = EndpointSettings

    @classmethod
    def details(cls, settings: EndpointSettings) -> list[str]:
        return [settings.name]

    @classmethod
    def stage(cls, settings: EndpointSettings, split: str, job: Captioning) -> PredictionsStage:
        return EndpointCaptionsStage(settings, split, job)


class EndpointCaptionsStage(PredictionsStage, Sharded):
    """It is one shard, so that one pool of threads bounds the open requests, however large the cluster is."""

    origin = "pretrained"
    uses_gpu = False

    def __init__(self, settings: EndpointSettings, split: str, job: Captioning) -> None:
        self.settings, self.max_bad = settings, job.max_bad_images
        self.dataset, self.split, self.rows = job.dataset, split, job.dataset.evaluation_rows(split)
        self.items = self.shard_size = len(self.rows)
        self.answers = StoredAnswers(job.cache, settings)
        # Empty for a photo that is missing.
        self.digests = photo_digests([self.dataset.path(row) for row in self.rows], job.cache.digests)
        inputs = {
            "endpoint": settings.question(),
            "rows": self.rows,
            "files": [self.dataset.photos[row].file for row in self.rows],
            "images": digest(self.digests),
        }
        super().__init__(job.cache, [], inputs, f"{split} by {settings.name}")

    def check(self) -> None:
        api_key(self.settings)
        missing = [row for row, content in zip(self.rows, self.digests, strict=True) if not content]
        self.refuse_unreadable([f"{self.dataset.photos[row].file} (missing)" for row in missing], self.max_bad)

    def sources(self) -> list[Source]:
        return [self.photos_source(digest(self.digests))]

    def rehearse(self, worker: Worker) -> Work:
        """Sends nothing, since a request may cost money."""
        note = "an endpoint's time depends on its server, and is left out"
        return Work(f"{len(self.unanswered()):,} requests", note=note)

    def hardware(self) -> str:
        return "a remote endpoint"

    def unanswered(self) -> dict[str, Path]:
        """The photos to ask about, by their digests, so that copies of one photo take one request."""
        paths = {content: self.dataset.path(row) for row, content in zip(self.rows, self.digests, strict=True)}
        return {content: path for content, path in paths.items() if content and not self.answers.get(content)}

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        return lambda _: {"unreadable": self._ask_about_all()}

    def _ask_about_all(self) -> dict[str, str]:
        """Returns the cause for each photo that cannot be read, by its digest."""
        unreadable: dict[str, str] = {}
        stopping = threading.Event()

        def ask(photo_digest: str, path: Path) -> None:
            if stopping.is_set():
                return
            try:
                self.answers.put(photo_digest, client.ask(path))
            except BadImage as error:
                unreadable[photo_digest] = str(error)
            except Exception:
                stopping.set()
                raise

        photos = self.unanswered()
        # After a failure the pool still waits for the open requests, so that their answers are stored.
        with closing(Client(self.settings)) as client, ThreadPoolExecutor(self.settings.concurrency) as pool:
            list(pool.map(ask, photos.keys(), photos.values()))
        return unreadable

    def finish(self) -> dict[str, Any]:
        causes = next(self.shard_metadata())["unreadable"]
        answers, unreadable = {}, []
        for row, content in zip(self.rows.tolist(), self.digests, strict=True):
            answer = self.answers.get(content)
            if answer:
                answers[row] = answer
            else:
                unreadable.append(f"{self.dataset.photos[row].file} ({causes.get(content, 'missing')})")
        self.refuse_unreadable(unreadable, self.max_bad)
        photos = [self.dataset.photos[row] for row in answers]
        captions, warnings = captions_of(photos, list(answers.values()), f"{self.settings.name} on {self.split}")
        warnings += [f"Skipped {image}." for image in unreadable]
        return self.write(list(answers), captions) | {"warnings": warnings}

    def progress(self) -> tuple[int, int] | None:
        if not self.entry.start():
            return None
        return self.answers.count(self.digests), len(self.rows)
