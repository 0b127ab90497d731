"""A sweep's trial as it travels to Ray Tune: its stages, packed without the data that all trials share."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import cloudpickle

from novelcap.cache.stage import Stage
from novelcap.config.schema import Job


@dataclass(eq=False)
class Trial:
    """One point of a sweep, which computes and scores a model for each seed."""

    number: int
    scores: Sequence[Stage]  # on validation
    judged: Stage  # the training whose epochs decide on an early stop
    job: Job
    targets: Sequence[Stage] = ()  # what its actor computes. The schedule leaves the rest to the driver


class TrialStages(Protocol):
    """What can be known of a sweep's trials beforehand."""

    job: Job

    @property
    def main_stage(self) -> Stage: ...

    def trial_stages(self) -> list[Stage]: ...

    def shared_objects(self) -> list[object]: ...


class TrialSource(Protocol):
    """A sweep, as the schedule sees it."""

    @property
    def plan(self) -> TrialStages: ...

    @property
    def first_stages(self) -> Sequence[Stage]:
        """Those that all of its trials need. None is drawn before they are done."""

    @property
    def at_once(self) -> int:
        """The most trials that it could run together, on a cluster of any size."""

    def next_trial(self) -> Trial | None:
        """None if there is none for now. More may follow once a running trial has ended."""

    def trial_started(self, trial: Trial, at_once: int) -> None:
        """`at_once` is how many of its trials can run together on this cluster."""

    def should_stop(self, number: int) -> bool:
        """Asked after each epoch."""

    def trial_ended(self, number: int, error: str | None, permanent: bool) -> None:
        """`permanent` says that running the trial again would fail again."""


class PackedTrial:
    """Each of the `shared` objects is stored as its number. A data set takes seconds to pickle, so it travels once."""

    def __init__(self, trial: Trial, shared: Sequence[object]) -> None:
        numbers = {_identity(value): number for number, value in enumerate(shared)}

        class Packer(cloudpickle.Pickler):
            def persistent_id(self, value: object) -> int | None:
                return numbers.get(_identity(value))

        buffer = io.BytesIO()
        Packer(buffer).dump(trial)
        self.number, self.content = trial.number, buffer.getvalue()

    def __repr__(self) -> str:
        return f"trial {self.number}"

    def unpack(self, shared: Sequence[object]) -> Trial:
        class Unpacker(pickle.Unpickler):
            def persistent_load(self, number: Any) -> object:
                return shared[number]

        trial: Trial = Unpacker(io.BytesIO(self.content)).load()
        return trial


def _identity(value: object) -> object:
    # Trials that share a stage have each planned an object of their own for it.
    return value.key if isinstance(value, Stage) else id(value)
