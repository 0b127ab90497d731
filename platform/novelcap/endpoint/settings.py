"""An endpoint row's options. They reach logs and reports, so none of them may hold a secret."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from novelcap.config.schema import Settings
from novelcap.stages.pretrained import ONE_SENTENCE


def _base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give the API's base address, such as http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("it may hold no password and no query, as reports show it. Put the key in OPENAI_API_KEY")
    return url.rstrip("/").removesuffix("/chat/completions")


def _key_variable(name: str) -> str:
    # Someone else's job file must not be able to send just any variable to its server.
    if not re.fullmatch(r"[A-Z0-9_]*API_KEY", name):
        raise ValueError("give the name of an environment variable that ends in API_KEY, and never the key itself")
    return name


def _leaves_the_request_whole(fields: dict[str, Any]) -> dict[str, Any]:
    for name in ("model", "messages", "stream", "n", "api_key"):
        if name in fields:
            raise ValueError(f"novelcap sets '{name}' itself")
    return fields


class EndpointSettings(Settings):
    name: Annotated[str, Field(min_length=1)]
    """The model's name, as the server knows it."""
    url: Annotated[str, AfterValidator(_base_url)]
    """The API's base address, such as `http://localhost:8000/v1`."""
    prompt: Annotated[str, Field(min_length=1)] = ONE_SENTENCE
    """The text that follows the photo."""
    image_size: Annotated[int, Field(ge=32)] | None = 768
    """A larger photo is shrunk until its longer side has this many pixels. Null keeps its size."""
    max_tokens: PositiveInt | None = 256
    """The longest answer, with any reasoning. Null leaves it out of the request."""
    temperature: NonNegativeFloat | None = 0.0
    """Null leaves it out of the request."""
    extra: Annotated[dict[str, Any], AfterValidator(_leaves_the_request_whole)] = Field(default_factory=dict)
    """Further fields of the request, such as `{reasoning_effort: low}`."""
    concurrency: Annotated[int, Field(ge=1, le=256)] = 4
    """The most requests that the row, or each of its trials, has open."""
    retries: NonNegativeInt = 8
    """How often a request is repeated after a 429, a 5xx, a timeout or a lost connection."""
    timeout: PositiveFloat = 300
    """Seconds to wait for an answer."""
    key_variable: Annotated[str, AfterValidator(_key_variable)] = "OPENAI_API_KEY"
    """The environment variable that holds the key, if the server wants one."""

    def question(self) -> dict[str, Any]:
        """Those that can change an answer. Defaults are included, since a stored answer outlasts them."""
        return self.model_dump(exclude={"concurrency", "retries", "timeout", "key_variable"})
