"""The time that a stage has left, from how its progress has moved."""

from dataclasses import dataclass

_LONG_ENOUGH = 60  # seconds of movement that give an estimate, however slow the start was


@dataclass
class Pace:
    began: float
    first: tuple[float, int] | None = None  # when it first moved, which is after its workers' start, and how far it was
    last: tuple[float, int] | None = None  # the same for its latest move

    def seconds_left(self, now: float, done: int, total: int) -> float | None:
        """Notes this reading. None until there is enough to go on."""
        if self.last is None:
            self.last = now, done
        elif done != self.last[1]:
            self.first, self.last = self.first or (now, done), (now, done)
        if self.first is None:
            return None
        seconds, steps = self.last[0] - self.first[0], done - self.first[1]
        # Workers that start together finish together, so a span shorter than their first round is far too fast.
        if steps <= 0.03 * total or seconds < min(self.first[0] - self.began, _LONG_ENOUGH):
            return None
        return max(1, (total - done) * seconds / steps - (now - self.last[0]))
