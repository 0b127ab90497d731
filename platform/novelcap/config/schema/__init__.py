"""Every setting of a job, a file for each part."""

from novelcap.config.schema.base import Fraction, Settings, Share, Split
from novelcap.config.schema.data import Classes, Corpus, Data, Paired
from novelcap.config.schema.evaluation import Evaluate, Select
from novelcap.config.schema.job import JOB_NAME, Job
from novelcap.config.schema.model import Constraints, Decode, Model
from novelcap.config.schema.resources import Request, Resources
from novelcap.config.schema.sweep import Asha, Sweep
from novelcap.config.schema.training import CaptionerTraining, Imagined, SelfCritical, Text, Training
from novelcap.config.schema.vision import Backbone, Classifier, Detector, Finetune, Head, Lexical, Names

__all__ = [
    "JOB_NAME",
    "Asha",
    "Backbone",
    "CaptionerTraining",
    "Classes",
    "Classifier",
    "Constraints",
    "Corpus",
    "Data",
    "Decode",
    "Detector",
    "Evaluate",
    "Finetune",
    "Fraction",
    "Head",
    "Imagined",
    "Job",
    "Lexical",
    "Model",
    "Names",
    "Paired",
    "Request",
    "Resources",
    "Select",
    "SelfCritical",
    "Settings",
    "Share",
    "Split",
    "Sweep",
    "Text",
    "Training",
]
