"""Asks a server about one photo. The official client retries, and waits for as long as the server tells it to."""

import base64
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from novelcap.endpoint.settings import EndpointSettings
from novelcap.errors import InfrastructureError, UserError
from novelcap.vision.images import load_rgb

# Some services refuse a photo with a 400 and one of these codes, which says nothing of the other photos.
_REFUSING_CODES = ("content_filter", "content_policy_violation")
_SHORTEST_SECRET = 8  # local servers take keys such as "EMPTY", which an answer may hold by chance


class EndpointError(InfrastructureError):
    """It ends the job, even in a sweep, where every other trial would meet it too and must not be marked as failed."""


@dataclass(frozen=True)
class Answer:
    text: str  # as the server gave it, so it may hold reasoning
    refused: bool = False
    cut: bool = False  # at the limit of tokens


def api_key(settings: EndpointSettings) -> str:
    """From this process's environment. It is empty if none is set, as a local server needs none."""
    key = os.environ.get(settings.key_variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{settings.key_variable} holds a line break or another character that no key has.")
    return key


class Client:
    """Made in the process that calls, so that the key is never pickled. Threads may share one.

    Example:
        >>> Client(EndpointSettings(name="smolvlm", url="http://localhost:8000/v1")).ask(Path("dog.jpg")).text
    """

    def __init__(self, settings: EndpointSettings) -> None:
        import openai  # it takes a second, and most jobs have no such row

        self.settings, self._key = settings, api_key(settings)
        self._openai = openai.OpenAI(
            base_url=settings.url, api_key=self._key or "none", max_retries=settings.retries, timeout=settings.timeout
        )

    def close(self) -> None:
        self._openai.close()

    def ask(self, photo: Path) -> Answer:
        """Raises `BadImage` if the photo cannot be read, and `EndpointError` if there is no answer."""
        import openai

        settings = self.settings
        content: Any = [
            {"type": "image_url", "image_url": {"url": _data_url(photo, settings.image_size)}},
            {"type": "text", "text": settings.prompt},
        ]
        limits = settings.model_dump(include={"max_tokens", "temperature"}, exclude_none=True)
        # The errors are not chained, since a server may echo the key and a log would print the chain.
        try:
            completion = self._openai.chat.completions.create(
                model=settings.name,
                messages=[{"role": "user", "content": content}],
                stream=False,
                extra_body=limits | settings.extra,
            )
        except openai.APIStatusError as error:
            if error.code in _REFUSING_CODES:
                return Answer("", refused=True)
            raise self._failure(self._cause(error.status_code, error.body, photo)) from None
        except openai.APITimeoutError:
            raise self._failure(f"did not answer in {settings.timeout:g} s. Raise model.options.timeout.") from None
        except openai.APIConnectionError as error:
            raise self._failure(f"cannot be reached ({error.__cause__}). Start it, or mend the url.") from None
        except ValueError:
            raise self._failure("answered with damaged JSON.") from None
        return self._answer_in(completion)

    def _answer_in(self, completion: Any) -> Answer:
        if not getattr(completion, "choices", None) or not completion.choices[0].message:
            said = self._shown(getattr(completion, "error", completion))
            raise self._failure(f"answered with no chat completion: {said}. Check the url, which mostly ends in /v1.")
        choice = completion.choices[0]
        text = choice.message.content or ""
        if isinstance(text, list):  # of parts, among which reasoning has a type of its own
            text = " ".join(part["text"] for part in text if part.get("type") == "text")
        refused = bool(choice.message.refusal) or choice.finish_reason == "content_filter"
        return Answer(self._without_key(text), refused, cut=choice.finish_reason == "length")

    def _cause(self, status: int, body: Any, photo: Path) -> str:
        settings = self.settings
        if status == 401:  # its own words are left out, since they often quote a part of the key
            fault = "does not accept the key in" if self._key else "wants a key in"
            return f"answered 401: it {fault} {settings.key_variable}. Set that wherever Ray's workers start."
        said = f"answered {status}: {self._shown(body)}."
        if status == 404:
            return f"{said} Check that it serves '{settings.name}', and the url, which mostly ends in /v1."
        if status == 429 or status >= 500:
            return f"{said} Retrying did not help. Wait, or lower model.options.concurrency."
        return f"{said} That was for {photo.name}. Check the row's model.options."

    def _shown(self, body: Any) -> str:
        message = body.get("message", body) if isinstance(body, dict) else body
        return " ".join(self._without_key(str(message)).split())[:300].rstrip(".")

    def _failure(self, what_happened: str) -> EndpointError:
        return EndpointError(f"The server at {self.settings.url} {self._without_key(what_happened)}")

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "***") if len(self._key) >= _SHORTEST_SECRET else text


def _data_url(photo: Path, longest_side: int | None) -> str:
    """Encoded anew, so that any format arrives upright, and without metadata such as where the photo was taken."""
    image = load_rgb(photo, at_least=longest_side)
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    image.info.clear()
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=95)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
