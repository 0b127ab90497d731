"""Stage: the backbone's weights. It runs on the driver, so that only the driver needs the internet."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from novelcap.cache.entries import Cache
from novelcap.cache.hub_commits import commit_of, repository_of
from novelcap.cache.source import write_user_modules
from novelcap.cache.stage import Source, Stage
from novelcap.cache.work import Work
from novelcap.config import schema
from novelcap.errors import UserError
from novelcap.registry import SOURCE, is_built_in
from novelcap.storage.digests import content_digest, refuse_changed
from novelcap.storage.paths import within
from novelcap.storage.places import is_remote
from novelcap.storage.transfer import copy
from novelcap.training.workers import Worker
from novelcap.vision.backbones import build, family_of, preprocessing_of
from novelcap.vision.families import chosen_family
from novelcap.vision.saved_backbone import defining_settings, load_backbone, save_backbone


class BackboneStage(Stage):
    """Its key holds the content of a weights file, or the commit of weights from the Hub."""

    name = "backbone"
    version = 2  # raise it with the version of any family of backbones
    scratch = ("download-*",)

    def __init__(self, cache: Cache, settings: schema.Backbone, data_root: Path) -> None:
        self.settings, self.family = settings, chosen_family(settings)
        built_in = is_built_in(self.family.part)
        self.file: Path | None = None
        self.commit: str | None = None
        self.weights_identity = settings.weights
        if settings.weights == "pretrained":
            repository = repository_of(cache, settings.name, self._repository) if built_in else self._repository()
            if repository:
                self.commit = commit_of(cache, repository, settings.revision)
                self.weights_identity = f"{repository}@{self.commit}"
            elif settings.revision:
                raise UserError(f"The weights of {settings.name} are not on the Hub, so set backbone.revision to null.")
        elif settings.weights != "random":
            self.file = within(data_root, settings.weights)
            if not self.file.is_file():
                raise UserError(f"backbone.weights must be pretrained, random or a file, and there is no {self.file}.")
            self.weights_identity = content_digest(self.file, memory=cache.digests)
        # The stage's own version answers for the built-in families.
        self.users_family = {} if built_in else {"family": self.family.identity(cache.digests)}
        inputs = defining_settings(settings) | {"weights": self.weights_identity} | self.users_family
        super().__init__(cache, [], inputs, settings.name, [] if built_in else self.family.modules)

    def check(self) -> None:
        preprocessing_of(self.settings)

    def sources(self) -> list[Source]:
        return [Source(f"the weights {self.settings.weights}", self.weights_identity)] if self.file else []

    def rehearse(self, worker: Worker) -> Work:
        """With random weights, so that nothing is downloaded."""
        save_backbone(build(self.settings), self.settings, self.folder)
        return Work(disk=self.entry.size())

    def finish(self) -> dict[str, Any]:
        torch.manual_seed(0)
        weights = self.file or self.settings.weights
        if self.file and is_remote(self.file):
            weights = self.folder / f"download-{self.file.name}"
            copy(self.file, weights)
        backbone = build(self.settings, weights, self.commit)
        save_backbone(backbone, self.settings, self.folder)
        write_user_modules(self.code, self.folder / SOURCE)
        if self.file:
            refuse_changed(self.file, self.weights_identity, memory=self.cache.digests)
        # Not the commit, which would make another build of the same weights, and so other features.
        return {"family_version": family_of(self.settings).checkpoint_version} | self.users_family

    def network(self) -> nn.Module:
        return load_backbone(self.folder, self.settings.fit, self.settings.grid).requires_grad_(False)

    def _repository(self) -> str | None:
        return family_of(self.settings).repository
