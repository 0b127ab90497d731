"""Settings for scoring and model selection."""

from typing import Annotated, Any, Literal

from pydantic import Field

from novelcap.config.schema.base import Settings

Implementation = Literal["python", "java"]


class Select(Settings):
    """How a job chooses, on validation alone."""

    metrics: Annotated[list[str], Field(min_length=1)] | None = None
    """The metrics whose sum picks the epoch, trial and best model; one where lower is better is subtracted. The benchmark has a default."""  # noqa: E501


class TextScoring(Settings):
    """The settings of METEOR, CIDEr, ROUGE-L and BLEU."""

    scorer: Implementation = "python"
    """Whether novelcap's own code or pycocoevalcap's Java programs tokenize and compute METEOR."""


class ObjectLabels(Settings):
    """The settings of CHAIR."""

    objects_in_images: str | None = None
    """For CHAIR: COCO's instances file, or a JSON mapping from image id to the names of its objects."""


class ImageTextModel(Settings):
    """The settings of `image_text`."""

    image_text_model: str = "google/siglip-base-patch16-224"
    """For `image_text`: a SigLIP model's name on the Hugging Face Hub, or its folder."""


class Evaluate(ImageTextModel, ObjectLabels, TextScoring):
    """What is measured, and on which splits."""

    test: Literal["selected", "all", "none"] = "selected"
    """The test split is evaluated for each row's winner (`selected`), for `all` trials, or for `none`."""
    resamples: Annotated[int, Field(ge=100)] = 1000
    """Bootstrap resamples behind every interval and paired test."""
    metrics: list[str] = []
    """Metrics to add to the benchmark's own, such as `chair`, `image_text` or `my_package:MyMetric`."""
    subsets: list[str] = []
    """Fields of the images whose values name subsets, each scored on its own. nocaps' `domain` needs no mention."""
    first_sentence: bool = False
    """Whether only each caption's first sentence is scored, for models that write paragraphs."""
    options: dict[str, dict[str, Any]] = {}
    """By a metric's name, the settings that its own `settings_class` declares."""
