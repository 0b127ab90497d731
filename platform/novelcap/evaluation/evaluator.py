"""How a job evaluates: its benchmarks and metrics, and the score that picks epochs, trials and the best model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from novelcap.config.schema import Evaluate, Select
from novelcap.data.dataset import Dataset
from novelcap.data.tokens import Tokenizer
from novelcap.errors import UserError, nearest
from novelcap.evaluation.benchmark import Benchmark
from novelcap.evaluation.headings import describe_custom
from novelcap.evaluation.metric import Metric
from novelcap.evaluation.metrics.overlap import Cider
from novelcap.evaluation.predictions import Predictions
from novelcap.evaluation.registry import METRICS, metric_class, source_of
from novelcap.evaluation.run_result import Scores
from novelcap.evaluation.scoring import Scorer, metric_classes
from novelcap.registry import Choice, is_built_in
from novelcap.storage.pickling import Sendable

_EVERY_EPOCH = ("f1", "novel", "accuracy", "repeats", "cider")


class _EpochCider(Cider):
    """CIDEr on the training tokenizer's words, so that `evaluate.scorer` has no bearing on what is trained."""

    def tokenize(self, texts: Sequence[str]) -> list[str]:
        tokenizer = Tokenizer()
        return [" ".join(tokenizer(text)) for text in texts]

    def inputs(self) -> str:
        return "training tokenizer"


class Evaluator(Sendable):
    """Made once for a job, which checks its settings. It holds nothing heavy, so stages can carry it to any worker."""

    def __init__(self, dataset: Dataset, settings: Evaluate, select: Select, data_root: Path) -> None:
        self.dataset, self.settings, self.data_root = dataset, settings, data_root
        self._keys: dict[tuple[str, bytes], dict[str, Any]] = {}
        validation = self.benchmark("val")
        chosen = select.metrics or validation.default_selection
        added = [metric_class(name) for name in (*dataset.rules.metrics, *settings.metrics) if ":" in name]
        wanted = [*settings.metrics, *(name for name in chosen if not source_of(name, added))]
        self.classes = metric_classes(validation, wanted)
        computed = [metric.name for metric in self.classes]
        for name in settings.options:
            if name not in computed:
                raise UserError(f"evaluate.options: this job has no metric '{name}'. {nearest(name, computed)}")
        scorer = Scorer(validation, self.classes, settings, data_root)
        scorer.inputs()
        self.names = scorer.names()
        """Every metric that validation gives."""
        self.notes = scorer.notes()
        """Why validation's values could mislead, whatever the captions."""
        self.selection = [self._value_name(name, "select.metrics") for name in chosen]
        """The metrics whose sum picks the epoch, the trial and the best model."""

    def benchmark(self, split: str, rows: np.ndarray | None = None) -> Benchmark:
        """`rows` are rows of the data set, where not all of the split's images have a caption."""
        dataset = self.dataset
        rows = dataset.evaluation_indices(split) if rows is None else rows
        benchmark = Benchmark(
            dataset.protocol,
            [dataset.photos[row] for row in rows],
            dataset.objects,
            classes=dataset.label_of(rows).tolist() if dataset.classes else None,
            root=(dataset.classes or dataset.captioned).root,
            rules=dataset.rules,
        )
        return benchmark.ready_to_score(self.settings.subsets)

    def scorer(self, split: str, rows: np.ndarray | None = None) -> Scorer:
        return Scorer(self.benchmark(split, rows), self.classes, self.settings, self.data_root)

    def as_scored(self, predictions: Predictions) -> Predictions:
        """The text that the job scores, of each caption."""
        return predictions.first_sentences() if self.settings.first_sentence else predictions

    def score(self, split: str, predictions: Predictions, intervals: bool = True) -> Scores:
        """Images without a caption are left out, and `departures` says so."""
        rows = self.dataset.evaluation_indices(split)
        captioned = rows[[self.dataset.photos[row].id in predictions.captions for row in rows]]
        return self.scorer(split, captioned)(predictions, self.settings.resamples if intervals else 0)

    def departures(self, split: str, predictions: Predictions) -> list[str]:
        """Why the scores of these predictions cannot stand beside published ones."""
        reasons = list(self.dataset.departures)
        skipped = len(self.dataset.evaluation_indices(split)) - len(predictions.captions)
        if skipped and predictions.origin == "references":
            reasons.append(f"{skipped} {split} images with a single reference were skipped")
        elif skipped:
            reasons.append(f"{skipped} unreadable {split} images were skipped")
        return [*reasons, *predictions.caveats]

    def sign(self, name: str) -> int:
        """-1 for a metric that is to be minimised, and otherwise 1."""
        source = source_of(name, self.classes)
        return -1 if source and source.higher_is_better is False else 1

    def selection_score(self, metrics: Mapping[str, float]) -> float:
        """Higher is better."""
        return sum(self.sign(name) * metrics[name] for name in self.selection)

    def objectives(self, names: Sequence[str]) -> list[str]:
        """A sweep's objectives, checked. `sign` says which way each goes."""
        checked = []
        for name in (name.removeprefix("val/") for name in names):
            if name.startswith("test/") and name not in self.names:
                raise UserError(
                    f"sweep.objectives has {name}, but an objective is always a validation metric. Write {name[5:]}."
                )
            checked.append(name if name == "selection" else self._value_name(name, "sweep.objectives"))
        return checked or ["selection"]

    def measures_each_epoch(self, name: str) -> bool:
        """Whether a training's history holds this validation metric."""
        if name == "selection" or name in self.selection:
            return True
        return bool(source_of(name, self._epoch_classes())) and not ("/" in name or name.endswith("_novel"))

    def epoch_scorer(self, rows: np.ndarray) -> Callable[[Sequence[str]], dict[str, float]]:
        """From the captions of these validation rows to an epoch's metrics, with their `selection` score."""
        scorer = Scorer(self.benchmark("val", rows), self._epoch_classes(), self.settings, self.data_root)

        def score(captions: Sequence[str]) -> dict[str, float]:
            values = scorer.values(captions)
            shown = {name: value for name, value in values.items() if self.measures_each_epoch(name)}
            return shown | {"selection": self.selection_score(values)}

        return score

    def scoring_key(self, split: str, rows: np.ndarray) -> dict[str, Any]:
        """All that the scores of these rows depend on, apart from the captions and `code`."""
        known = (split, rows.tobytes())
        if known not in self._keys:
            scorer = self.scorer(split, rows)
            # A new dictionary, since another thread may be pickling the old one.
            self._keys = self._keys | {known: _key_of(scorer)}
        return self._keys[known]

    @cached_property
    def selection_key(self) -> dict[str, Any]:
        """All that decides which epoch is picked, apart from the captions and `selection_code`."""
        benchmark = self.benchmark("val")
        # Subsets that are only reported must not train a model again.
        if not any(name.partition("/")[0] in benchmark.subsets for name in self.selection):
            benchmark = replace(benchmark, subset_fields=())
        scorer = Scorer(benchmark, self._selection_classes(), self.settings, self.data_root)
        return {"selection": self.selection} | _key_of(scorer)

    @property
    def selection_code(self) -> list[str]:
        return _users_modules([type(self.dataset.rules), *self._selection_classes()])

    @property
    def code(self) -> list[str]:
        """The modules of the user's own benchmark and metrics."""
        return _users_modules([type(self.dataset.rules), *self.classes])

    @property
    def custom_metrics(self) -> dict[str, dict[str, Any]]:
        return describe_custom(self.classes)

    def _selection_classes(self) -> list[type[Metric]]:
        return [metric for metric in self._epoch_classes() if any(source_of(name, [metric]) for name in self.selection)]

    def _epoch_classes(self) -> list[type[Metric]]:
        used = [source_of(name, self.classes) for name in self.selection]
        classes = [metric for metric in self.classes if metric in used or metric.name in _EVERY_EPOCH]
        return [_EpochCider if metric is Cider else metric for metric in classes]

    def _value_name(self, name: str, setting: str) -> str:
        value = metric_class(name).name if ":" in name else name
        if value in self.names:
            return value
        source = source_of(value, METRICS.built_in.values())
        if ":" in name or (source and source not in self.classes):
            mend = f"Add {source.name if source else name} to evaluate.metrics, and name one of its values here."
        else:
            mend = nearest(value, self.names)
        raise UserError(f"{setting}: this job has no metric '{name}'. {mend}")


def _key_of(scorer: Scorer) -> dict[str, Any]:
    key = {"benchmark": scorer.benchmark.digest, "metrics": scorer.inputs()}
    rules = scorer.benchmark.rules
    # The digest of its module's source would not tell a user's class from another beside it.
    if not is_built_in(type(rules)):
        key["rules"] = Choice(type(rules).__qualname__, type(rules), rules.settings).identity(None)
    return key


def _users_modules(parts: Sequence[type]) -> list[str]:
    return sorted({part.__module__ for part in parts if not is_built_in(part)})
