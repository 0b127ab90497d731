"""From a job to its captioner, trained or not, and to what a table and MLflow say of it."""

from collections.abc import Mapping
from typing import Any

from novelcap.config import dotted
from novelcap.config.schema import Job
from novelcap.models.contract import AnyCaptioner, Captioner
from novelcap.models.settings import own_settings, settings_read_by
from novelcap.registry import Choice, Registry
from novelcap.stages.supplied import Files

_PACKAGES = ["novelcap.models", "novelcap.stages", "novelcap.endpoint"]
CAPTIONERS = Registry(AnyCaptioner, _PACKAGES, "captioner", users_base=Captioner)
_SHOWN_ANYWAY = ("model.kind", "model.words", "model.lambda", "decode.lambda")


def captioner_of(job: Job) -> Choice[AnyCaptioner]:
    if job.predictions:
        return Choice(Files.name, Files, job.predictions)
    part = CAPTIONERS.find(job.model.kind)
    return Choice(job.model.kind, part, own_settings(part, job.model))


def model_params(job: Job) -> dict[str, Any]:
    """The part of the `model` section that bears on the job's captions."""
    captioner = captioner_of(job)
    settings = {} if job.predictions else settings_read_by(captioner.part, job.model)
    return {"kind": captioner.name} | settings


def model_name(job: Job, swept: Mapping[str, Any] | None = None) -> str:
    """Such as `LSTM-C one-hot+GloVe λ=0.2`, followed by whatever else a sweep has set."""
    captioner = captioner_of(job)
    title = captioner.part.title or captioner.name.rpartition(":")[2]
    words = captioner.part.details(captioner.settings)
    if captioner.part.trains or not words:  # one that is not trained goes by its model's name
        words = [title, *words]
    if captioner.part.trains and job.decode.lambda_ is not None:
        words.append(f"re-decoded at λ={job.decode.lambda_:.3g}")
    for path, value in (swept or {}).items():
        if path not in _SHOWN_ANYWAY:
            words.append(dotted.setting_text(path, value))
    return " ".join(words)
