"""The endpoint captioner, and its stage: a served model's captions for one split."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from novelcap.cache.work import Work
from novelcap.endpoint.answers import StoredAnswers, captions_of
from novelcap.endpoint.client import Client, api_key
from novelcap.endpoint.settings import EndpointSettings
from novelcap.stages.predictions import Captioning, PhotoCaptionsStage, PredictionsStage, UntrainedCaptioner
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


class EndpointCaptionsStage(PhotoCaptionsStage):
    """It is one shard, so that one pool of threads bounds the open requests, however large the cluster is."""

    uses_gpu = False

    def __init__(self, settings: EndpointSettings, split: str, job: Captioning) -> None:
        super().__init__(job, split, settings.name, {"endpoint": settings.question()})
        self.settings, self.answers = settings, StoredAnswers(job.cache, settings)
        self.shard_size = self.items

    def check(self) -> None:
        api_key(self.settings)
        self.skip([f"{file} (missing)" for file, content in zip(self.files, self.digests, strict=True) if not content])

    def rehearse(self, worker: Worker) -> Work:
        """Sends nothing, since a request may cost money."""
        note = "an endpoint's time depends on its server, and is left out"
        return Work(f"{len(self.unanswered()):,} requests", note=note)

    def hardware(self) -> str:
        return "a remote endpoint"

    def unanswered(self) -> dict[str, Path]:
        """The photos to ask about, by their digests, so that copies of one photo take one request."""
        paths = dict(zip(self.digests, self.paths, strict=True))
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
        for row, file, content in zip(self.rows.tolist(), self.files, self.digests, strict=True):
            answer = self.answers.get(content)
            if answer:
                answers[row] = answer
            else:
                unreadable.append(f"{file} ({causes.get(content, 'missing')})")
        skipped = self.skip(unreadable)
        photos = [self.dataset.photos[row] for row in answers]
        captions, faults = captions_of(photos, list(answers.values()), f"{self.settings.name} on {self.split}")
        return self.write(list(answers), captions) | {"warnings": faults + skipped}

    def progress(self) -> tuple[int, int] | None:
        if not self.entry.start():
            return None
        return self.answers.count(self.digests), len(self.rows)
