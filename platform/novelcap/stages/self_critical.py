"""Stage: a second training of a captioner, on CIDEr and F1. Its trials share the first."""

import torch

from novelcap.cache.stage import Stage
from novelcap.config import schema
from novelcap.models.saved_captioner import describe_captioner
from novelcap.stages.captioner import CaptionerStage
from novelcap.stages.trained import Session
from novelcap.training.captioning import CaptionerTask
from novelcap.training.loop import Task
from novelcap.training.self_critical import SelfCriticalTask


class SelfCriticalStage(CaptionerStage):
    def __init__(self, first: CaptionerStage, settings: schema.SelfCritical) -> None:
        # It reads the same data, and stands in for `first` in all later stages.
        vars(self).update(vars(first))
        self.first, self.settings = first, settings
        self.training, self.patience = settings, None
        about = f"{first.label.removeprefix(first.name).strip()}, self-critical"
        Stage.__init__(self, first.cache, [first, *first.needs], {"self_critical": settings}, about, first.code)

    def task(self, session: Session) -> Task:
        worker = session.worker
        images = self.image_inputs(worker.device)
        torch.manual_seed(self.seed)
        model = self.first.load(worker.device)
        if worker.leads:
            describe_captioner(model.setup, self.folder)
        data = self.training_data(images, self.features.usable(self.dataset.paired_indices), labelled=True)
        supervised = CaptionerTask(model, data, self.job.train, worker, self.validation(images), self.seed)
        return SelfCriticalTask(supervised, self.settings, self.decoding)
