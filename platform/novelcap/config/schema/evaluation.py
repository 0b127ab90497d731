"""Settings for scoring and model selection."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from novelcap.config.schema.base import Settings


class Select(Settings):
    """How a job chooses, on validation alone."""

    metrics: Annotated[list[str], Field(min_length=1)] | None = None
    """The metrics whose sum picks the epoch, trial and best model; one where lower is better is subtracted. By default `f1_average` and `cider`; `accuracy` for ImageNet; `cider` for nocaps and plain captioning."""  # noqa: E501


class Evaluate(Settings):
    """What is measured, and on which splits."""

    test: Literal["selected", "all", "none"] = "selected"
    """The test split is evaluated for each row's winner (`selected`), for `all` trials, or for `none`."""
    resamples: Annotated[int, Field(ge=100)] = 1000
    """Bootstrap resamples behind every interval and paired test."""
    metrics: list[str] = []
    """Metrics to add to the benchmark's own, such as `chair`, `image_text` or `my_package:MyMetric`."""
    subsets: list[str] = []
    """Fields of the images whose values name subsets, each scored on its own. nocaps' `domain` needs no mention."""
    scorer: Literal["python", "java"] = "python"
    """Whether novelcap's own code or pycocoevalcap's Java programs tokenize and compute METEOR."""
    objects_in_images: str | None = None
    """For CHAIR: COCO's instances file, or a JSON mapping from image id to the names of its objects."""
    image_text_model: str = "google/siglip-base-patch16-224"
    """For `image_text`: a SigLIP model's name on the Hugging Face Hub, or its folder."""


class Pretrained(Settings):
    """The `model.options` of a row with `model.kind: pretrained`."""

    name: str
    """An image-to-text model's name on the Hugging Face Hub, or its folder."""
    revision: str | None = None
    """The Hub's commit, tag or branch. Name a commit to get the same weights next year."""
    prompt: str | None = None
    """The request to a chat model, by default for one sentence; for any other model, the caption's start."""
    max_tokens: PositiveInt = 40
    """Generation stops after so many tokens."""
    beam_size: PositiveInt = 1
    """1 is greedy decoding. Nothing is sampled."""
    batch_size: PositiveInt = 8
    """Images captioned at once."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is the weights' own on a GPU, bfloat16 on a CPU that is built for it, and otherwise float32."""
    processor: dict[str, Any] = {}
    """Arguments for the model's processor, such as `{do_image_splitting: false}`."""
