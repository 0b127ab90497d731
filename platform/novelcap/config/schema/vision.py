"""Settings for the backbone and the detectors."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from novelcap.config.schema.base import Fraction, Settings
from novelcap.config.schema.training import Training


class Checkpoint(Settings):
    """What a built-in family of backbones is told."""

    name: str = "facebook/dinov2-small"
    """`facebook/dinov2-small`, `-base` or `-large`, a SigLIP such as `google/siglip-base-patch16-224`, `timm/NAME`,
    a convolutional `torchvision/NAME`, or your own as `module:Class`."""
    layer: Literal["fc7", "fc8"] = "fc7"
    """For VGG, the layer that gives the image's feature."""

    @property
    def model(self) -> str:
        """The name without its library or publisher."""
        return self.name.partition("/")[2]


class Backbone(Checkpoint):
    """The pretrained network that turns an image into features."""

    options: dict[str, Any] = {}
    """The settings of your own backbone."""
    weights: str = "pretrained"
    """`pretrained`, `random`, or a safetensors or PyTorch file (read with `weights_only`) in the publisher's layout."""
    revision: str | None = None
    """For `pretrained` weights, the Hub's commit, tag or branch. Name a commit to get the same weights next year."""
    image_size: Annotated[int, Field(ge=32)] | None = None
    """The side of the input in pixels, or null for the backbone's own."""
    fit: Literal["crop", "squash", "pad"] = "crop"
    """`crop` is the publisher's own preprocessing: a centre crop for most backbones, a plain resize for SigLIP.
    `squash` and `pad` keep the whole picture."""
    grid: NonNegativeInt = 4
    """Regions are averaged down to this many cells a side and stored as float16. 0 stores none."""
    features: str | None = None
    """Features that you already have, in place of a network and the photos: a folder under --data with a `.npy` or
    `.npz` file for each image, or one `.npz` or `.safetensors` file, by image id."""


class Finetune(Settings):
    """Training the backbone together with a detector."""

    from_block: PositiveInt = 3
    """The first of the backbone's blocks to train, counting from 1."""
    image_size: Annotated[int, Field(ge=32)] | None = None
    """The side of the input in pixels, or null for `backbone.image_size`."""
    fit: Literal["crop", "squash", "pad"] = "pad"
    """How a picture is made square, as in `backbone.fit`."""
    head_rate: PositiveFloat = 10.0
    """The head's learning rate, as a multiple of the backbone's."""
    mirror: bool = False
    """Flips each training image from left to right with probability one half."""


class Head(Settings):
    """What the three detectors have in common."""

    hidden: NonNegativeInt = 0
    """The width of a hidden layer, or 0 for a linear head."""
    dropout: Fraction = 0.0
    """Dropout on the features that enter the head."""
    train: Training = Training()
    """How it is trained."""


def _has_a_place_for_the_name(prompt: str) -> str:
    if "{}" not in prompt:
        raise ValueError("each prompt needs {} where the name goes, as in 'a photo of a {}'")
    return prompt


class Names(Settings):
    """Detecting a word from its name alone, by SigLIP's match between the image and a prompt."""

    model: str | None = None
    """Where SigLIP's text half comes from: a folder, or NAME or NAME@COMMIT on the Hub. Null is the backbone's."""
    prompts: Annotated[list[Annotated[str, AfterValidator(_has_a_place_for_the_name)]], Field(min_length=1)] = [
        "a photo of a {}."
    ]
    """Sentences with `{}` for the name. Their embeddings are averaged."""
    share: Annotated[float, Field(gt=0, le=1)] = 0.3
    """The name's share of the log-odds. The trained detector has the rest, and at 1 none is trained."""
    slope: PositiveFloat = 3.0
    """Log-odds for each standard deviation by which an image matches a name better than the training images do."""
    threshold: float = 2.5
    """With a share of 1, the standard deviations that score one half."""


def _names_a_class(kind: str) -> str:
    if ":" not in kind:
        raise ValueError("write your own detector as module:Class, or null for the built-in one")
    return kind


class Detections(Settings):
    """Someone else's detections."""

    scores: str | Annotated[list[str], Field(min_length=1)] | None = None
    """Detections that you already have, in place of the MIL detector: a file under --data, or a list of files, with
    image, label and score. COCO's detection results, a table, or a folder with an `.npz` for each image."""
    labels: str | None = None
    """The names of the labels in `scores`, if those are ids other than COCO's: an annotation file such as LVIS', Open
    Images' class descriptions, or one name a line, numbered from 0."""
    label_words: dict[str, str | list[str]] = {}
    """For a label in `scores`, the words that stand for it, as in `{Flying disc: frisbee}`. `[]` leaves it out."""

    @property
    def files(self) -> list[str]:
        return [self.scores] if isinstance(self.scores, str) else self.scores or []


class MilSettings(Head):
    """The detector that is trained by multiple-instance learning (MIL)."""

    words: PositiveInt = 1000
    """How many of the commonest caption words it detects. The held-out words are added."""
    pooling: Literal["noisy_or", "attention"] = "noisy_or"
    """How the regions' scores become the image's."""
    merge_forms: bool = False
    """Any form of an object in a caption labels the image with all its forms."""
    calibration_share: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """The share of training images set aside to fit Platt scaling."""
    bias: float | None = None
    """The output bias at the start, or null to start each word at its share of the images."""
    loss_weight: PositiveFloat = 1.0
    """Multiplies the loss, which is a sum over words: a weight of 20 on the mean over 1,000 words is 0.02 here."""
    finetune: Finetune | None = None
    """Trains the backbone too, on images rather than cached features."""


class NamedSettings(MilSettings):
    """The MIL detector, joined with the one by name."""

    names: Names | None = None
    """With a SigLIP backbone, also detects nouns by their names. `{}` turns it on."""

    @model_validator(mode="after")
    def _one_backbone(self) -> Self:
        if self.names and self.finetune:
            raise ValueError("detector.names reads the cached features, so set detector.finetune to null")
        return self


class Detector(Detections, NamedSettings):
    """The detector of caption words. By default it is the MIL detector."""

    kind: Annotated[str, AfterValidator(_names_a_class)] | None = None
    """Your own detector as `module:Class`, in place of the MIL detector."""
    options: dict[str, Any] = {}
    """The settings of your own detector."""


class Classifier(Head):
    """The softmax classifier of `data.classes`."""

    background: bool = False
    """Paired images train a class that is never named, so that the classes stay quiet on other photos."""
    finetune: Finetune | None = None
    """Trains the backbone too, on images rather than cached features."""


class Lexical(Head):
    """DCC's multi-label classifier."""

    concepts: str | None = None
    """A file with one concept a line, or null for the commonest content words."""
    count: PositiveInt = 471
    """Without `concepts`, how many of the commonest content words to take."""
