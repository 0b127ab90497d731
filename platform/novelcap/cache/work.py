"""What a stage says of its own cost, after a rehearsal. `checks/rehearsal.py` times it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Step(NamedTuple):
    """A piece of a stage's real code, ready to run again and again, and how often one worker would run it."""

    run: Callable[[], object]
    times: float


@dataclass(frozen=True)
class Work:
    """All that one stage has to do, such as `Work("500 requests", note="its time depends on the server")`."""

    amount: str = ""  # in the user's words
    steps: Sequence[Step] = ()
    seconds: float = 0.0  # beyond the steps
    disk: float = 0.0  # bytes
    note: str = ""  # what the figures leave out
    metadata: dict[str, Any] = field(default_factory=dict)  # of the stand-in output, as far as later stages read it

    def scaled(self, factor: float, amount: str) -> "Work":
        """The whole of which this work is a sample."""
        return replace(self, amount=amount, seconds=factor * self.seconds, disk=factor * self.disk)
