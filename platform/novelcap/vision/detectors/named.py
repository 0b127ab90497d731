"""A detector that needs only a word's name, alone or joined with the MIL detector.

An image's match with a name is the cosine of their SigLIP vectors. Some names match every image better than others do,
so the match is counted in standard deviations above the training images' mean for that name.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from novelcap.config import schema
from novelcap.config.schema.vision import NamedSettings
from novelcap.data.english import looks_plural
from novelcap.errors import UserError
from novelcap.vision.detectors.contract import Detector, DetectorSetup, Input, JobData, Material
from novelcap.vision.detectors.mil import Mil
from novelcap.vision.name_vectors import name_vectors

_SAMPLE = 10_000  # training images that set each name's usual match
_AT_ONCE = 32
_LIKE = 8


class Named(Detector):
    """`named` are those of its `words` that have a name's vector. The others are the MIL detector's alone."""

    name = "named"
    settings_class = NamedSettings
    track = "open"
    columns: Tensor  # (named,) where each stands in `words`
    vectors: Tensor  # (named, width)
    usual: Tensor  # (2, named) the mean and the deviation of each name's match
    bias: Tensor  # (named,)

    def __init__(self, setup: DetectorSetup) -> None:
        super().__init__(setup)
        self.names: schema.Names = setup.settings.names
        self.named: list[str] = setup.details["named"]
        self.trained = Mil(setup) if self.names.share < 1 else None
        count = len(self.named)
        self.register_buffer("columns", torch.tensor(list(map(self.words.index, self.named))), persistent=False)
        self.register_buffer("vectors", torch.zeros(count, setup.widths["pooled"]))
        self.register_buffer("usual", torch.zeros(2, count))
        self.register_buffer("bias", torch.full((count,), -self.names.slope * self.names.threshold))

    @classmethod
    def chosen_by(cls, section: schema.Detector) -> bool:
        return section.names is not None

    @classmethod
    def asks_for_names(cls, settings: NamedSettings) -> schema.Names | None:
        return settings.names

    @classmethod
    def builds_on(cls, settings: NamedSettings) -> str | None:
        return None if settings.names and settings.names.share == 1 else Mil.name

    @classmethod
    def inputs(cls, settings: NamedSettings) -> tuple[Input, ...]:
        return ("pooled", "regions") if cls.builds_on(settings) else ("pooled",)

    @classmethod
    def choose_words(cls, settings: NamedSettings, data: JobData) -> list[str]:
        if cls.builds_on(settings):
            return data.usual_words
        return list(data.image_words.names_of([*data.usual_words, *data.image_words.class_words]))

    @classmethod
    def prepared(cls, setup: DetectorSetup, material: Material) -> Self:
        """Measures the names' usual matches, and takes in the MIL detector."""
        assert material.names
        source, named, vectors = material.names
        if vectors.shape[1] != setup.widths["pooled"]:
            raise UserError(
                f"{source} gives names {vectors.shape[1]} numbers, and the backbone gives images "
                f"{setup.widths['pooled']}. detector.names.model must be the backbone's own SigLIP."
            )
        detector = cls(replace(setup, details={"source": source, "named": named})).eval()
        rows = material.rows[:: math.ceil(len(material.rows) / _SAMPLE)]
        matches = normalize(material.features("pooled", rows)) @ vectors.T
        detector.vectors.copy_(vectors)
        detector.usual.copy_(torch.stack([matches.mean(0), matches.std(0, correction=0) + 1e-6]))
        if detector.trained and material.trained:
            detector.trained.load_state_dict(material.trained.state_dict())
            log_odds = [
                detector.log_odds(material.features("pooled", batch), material.features("regions", batch))
                for batch in np.split(rows, range(_AT_ONCE, len(rows), _AT_ONCE))
            ]
            detector.shift_to(material.shares(rows), torch.cat(log_odds))
        return detector

    def forward(self, pooled: Tensor, regions: Tensor | None = None) -> Tensor:
        return self.log_odds(pooled, regions).sigmoid()

    def log_odds(self, pooled: Tensor, regions: Tensor | None = None) -> Tensor:
        mean, deviation = self.usual
        standard_match = (normalize(pooled) @ self.vectors.T - mean) / deviation
        by_name = self.names.share * self.names.slope * standard_match + self.bias
        if self.trained is None or regions is None:
            return by_name
        log_odds = self.trained.logits(regions)
        return log_odds.index_copy(1, self.columns, by_name + (1 - self.names.share) * log_odds[:, self.columns])

    def shift_to(self, shares: Tensor, log_odds: Tensor) -> None:
        """Shifts each named word until its mean probability over `log_odds` (images, words) is its share (words,)."""
        log_odds, shares = log_odds[:, self.columns], shares[self.columns]
        low, high = torch.full_like(shares, -50.0), torch.full_like(shares, 50.0)
        for _ in range(30):
            middle = (low + high) / 2
            too_high = (log_odds + middle).sigmoid().mean(0) > shares
            low, high = low.where(too_high, middle), middle.where(too_high, high)
        self.bias += low

    def look_for(self, names: Sequence[str]) -> list[tuple[Tensor, list[str]]]:
        vectors = name_vectors(self.setup.details["source"], names, self.names.prompts)
        return [(vector, self._nouns_like(vector)) for vector in vectors]

    def _nouns_like(self, vector: Tensor) -> list[str]:
        """Its singular nouns whose names are nearest. What all prompts share is taken out first."""
        centre = self.vectors.mean(0)
        cosines = (normalize(self.vectors - centre) @ normalize(vector - centre, dim=0)).tolist()
        ranked = sorted(zip(cosines, self.named, strict=True), reverse=True)
        ranked = [(cosine, noun) for cosine, noun in ranked if not looks_plural(noun)] or ranked
        best, _ = ranked[0]
        return [noun for cosine, noun in ranked[:_LIKE] if cosine >= min(best, 0.5 * best)]
