"""A sweep's trial as it travels to Ray Tune: its stages, packed without the data that all trials share."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import cloudpickle

from novelcap.cache.stage import Stage
from novelcap.config.schema import Job


@dataclass(frozen=True)
class Trial:
    number: int
    targets: Sequence[Stage]
    judged: Stage  # the training whose epochs decide on an early stop
    job: Job


class TrialSource(Protocol):
    def next_trial(self) -> Trial | None:
        """None if there is none for now. More may follow once a running trial has ended."""

    def should_stop(self, number: int, epoch: int, best: float) -> bool: ...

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
