"""The whole job."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, SerializeAsAny, model_validator

from novelcap.config.schema.base import Settings
from novelcap.config.schema.data import Data
from novelcap.config.schema.evaluation import Evaluate, Select
from novelcap.config.schema.model import Decode, Model
from novelcap.config.schema.resources import Resources
from novelcap.config.schema.sweep import Sweep
from novelcap.config.schema.training import CaptionerTraining, SelfCritical, Text
from novelcap.config.schema.vision import Backbone, Classifier, Detector, Lexical

JOB_NAME = r"\w[\w.+-]*"  # safe as a folder's name, and in an MLflow query


def job_name_from(text: str) -> str:
    """The nearest usable name: `my pets` gives my-pets."""
    return re.sub(r"[^\w.+-]+", "-", text).strip("-.+")


def _usable_name(name: str) -> str:
    if not re.fullmatch(JOB_NAME, name):
        raise ValueError(
            "a job's name starts with a letter or a digit, and may also hold . + - and _, but no space. "
            f"Try '{job_name_from(name) or 'my-job'}'"
        )
    return name


def model_section() -> type[Model]:
    """The class of a job's `model` section. It is found late, since the captioners that make it up load PyTorch."""
    from novelcap.models.section import ModelSection

    return ModelSection


def _checked_model(values: Any) -> Model:
    return model_section().model_validate(values)


class ResultFiles(Settings):
    val: str | None = None
    """A results file with a caption for each validation image."""
    test: str | None = None
    """A results file with a caption for each test image."""

    @model_validator(mode="after")
    def _at_least_one(self) -> Self:
        if not self.val and not self.test:
            raise ValueError("give a results file for val, for test or for both")
        return self


class Job(Settings):
    format: Literal[1] = 1
    """The version of the job file's format."""
    name: Annotated[str, Field(max_length=100), AfterValidator(_usable_name)]
    """Names the report folder and the MLflow run. It is not inherited, and a file without one has its file name."""
    description: str = ""
    """Shown in the report and in MLflow. It is not inherited."""
    data: Data
    """The images, captions, novel objects and text."""
    backbone: Backbone = Backbone()
    """The network that turns an image into features."""
    detector: Detector = Detector()
    """The multiple-instance detector of caption words."""
    classifier: Classifier = Classifier()
    """The softmax classifier of `data.classes`."""
    lexical: Lexical = Lexical()
    """DCC's classifier of concepts."""
    text: Text = Text()
    """The vocabulary and the language model."""
    model: Annotated[SerializeAsAny[Model], BeforeValidator(_checked_model)] = Field(
        default_factory=lambda: _checked_model({})
    )
    """The captioner."""
    train: CaptionerTraining = CaptionerTraining()
    """The captioner's training on image-caption pairs."""
    self_critical: SelfCritical | None = None
    """A second training, on CIDEr and F1. `{}` turns it on."""
    decode: Decode = Decode()
    """How captions are generated. Epochs are compared by greedy decoding, so another method trains nothing again."""
    predictions: ResultFiles | None = None
    """Captions from files, which are scored in place of a model's."""
    track: Literal["paper", "closed", "open"] | None = None
    """What a row may use: the `paper`'s methods, any method on the protocol's data (`closed`), or also weights
    pretrained on image-text pairs (`open`). By default it is the widest of its parts', and the unknown is `open`."""
    select: Select = Select()
    """How validation picks the epoch, the trial and the best model."""
    evaluate: Evaluate = Evaluate()
    """What is measured."""
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] = [0]
    """Each seed trains the detector, the language model and the captioner anew."""
    rows: dict[str, dict[str, Any]] = {}
    """For each row of the table, its name and the settings that it changes."""
    sweep: Sweep | None = None
    """Makes the job, or a row, the winner of a search."""
    resources: Resources = Resources()
    """Workers, CPUs and GPUs for each kind of stage."""
    smoke: bool = False
    """Runs every stage on a few images and steps, as `--smoke` does."""
