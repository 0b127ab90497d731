"""Settings that are each valid, but that a given captioner cannot run with."""

from novelcap.config.schema import Job
from novelcap.errors import UserError
from novelcap.models.contract import Captioner, GeneratingCaptioner
from novelcap.models.section import refuse_undeclared


def refuse_mismatch(job: Job, kind: type[Captioner]) -> None:
    refuse_undeclared(kind)
    name, extras = kind.title or job.model.kind, kind.extra_inputs(job.model)
    if kind.needs_glove(job.model) and not job.data.glove:
        raise UserError(
            f"{name} needs word vectors. "
            "Set data.glove (`novelcap fetch glove` gets them), or use model.words=one_hot "
            "(for DCC, with model.dcc.transfer=none)."
        )
    if job.decode.lambda_ is not None and not kind.has_fixed_lambda(job.model):
        raise UserError("decode.lambda replaces LSTM-C's fixed lambda, and this model has none.")
    if "regions" in extras and not job.backbone.grid:
        raise UserError(f"{name} attends to regions, and backbone.grid is 0, so none are kept. Raise it.")
    for extra in ("pixels", "files"):
        if extra in extras and job.train.imagined:
            raise UserError(f"{name} reads {extra}, which cannot be imagined. Set train.imagined to null.")
    if "pixels" in extras and job.backbone.features:
        raise UserError(f"{name} needs the photos and the backbone, which backbone.features replaces. Drop one.")
    if job.self_critical and kind.finished is not Captioner.finished:
        raise UserError(f"{name} is put together after each epoch, which self_critical would undo. Set it to null.")
    if issubclass(kind, GeneratingCaptioner) and (job.self_critical or job.decode.method == "constrained"):
        setting = "self_critical" if job.self_critical else "decode.method=constrained"
        raise UserError(f"{name} generates its own captions, and {setting} needs `start` and `step`.")
