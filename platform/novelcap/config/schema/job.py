"""The whole job."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
)

from novelcap.config.schema.base import Settings
from novelcap.config.schema.data import Data
from novelcap.config.schema.evaluation import Evaluate, Select
from novelcap.config.schema.model import Decode, Model
from novelcap.config.schema.resources import Resources
from novelcap.config.schema.sweep import Sweep
from novelcap.config.schema.training import CaptionerTraining, Text
from novelcap.config.schema.vision import Backbone, Classifier, Detector, Lexical

JOB_NAME = r"\w[\w.+-]*"  # safe as a folder's name, and in an MLflow query


class Job(Settings):
    format: Literal[1] = 1
    name: Annotated[str, Field(pattern=f"^{JOB_NAME}$", max_length=100)]
    description: str = ""
    data: Data
    backbone: Backbone = Backbone()
    detector: Detector = Detector()
    classifier: Classifier = Classifier()
    lexical: Lexical = Lexical()
    text: Text = Text()
    model: Model = Model()
    train: CaptionerTraining = CaptionerTraining()
    decode: Decode = Decode()
    select: Select = Select()
    evaluate: Evaluate = Evaluate()
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] = [0]
    rows: dict[str, dict[str, Any]] = {}
    sweep: Sweep | None = None
    resources: Resources = Resources()
    smoke: bool = False

    @property
    def selection(self) -> list[str]:
        """The validation metrics whose sum picks the epoch, the trial and the best model."""
        return list(self.select.metrics or (["accuracy"] if self.data.classes else ["f1_average", "cider"]))
