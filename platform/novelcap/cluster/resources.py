"""Turns a stage's request into workers, CPUs and GPUs on the cluster at hand."""

import math
from dataclasses import dataclass, replace

from novelcap.config.schema import Request
from novelcap.errors import UserError

# More threads than this do not speed up one LSTM or one image batch.
_MAX_DEFAULT_CPUS = 8


@dataclass(frozen=True)
class Allocation:
    workers: int
    cpus: int
    gpus: float

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})


@dataclass(frozen=True)
class Nodes:
    sizes: list[tuple[int, int]]  # CPUs and GPUs of each

    @property
    def cpus(self) -> int:
        return sum(cpus for cpus, _ in self.sizes)

    @property
    def gpus(self) -> int:
        return sum(gpus for _, gpus in self.sizes)

    def room(self, cpus: int, gpus: float) -> int:
        """How many such workers fit at once."""

        def by_gpu(cards: int) -> float:
            # A fraction of a GPU cannot span two cards.
            return math.inf if not gpus else cards * int(1 / gpus + 1e-9) if gpus < 1 else cards // gpus

        return int(sum(min(node_cpus // cpus, by_gpu(cards)) for node_cpus, cards in self.sizes))

    def for_shards(self, request: Request, shards: int, uses_gpu: bool) -> Allocation:
        gpus = self._gpus(request) if uses_gpu else 0
        # On a GPU the CPUs decode images. Without one, single-threaded workers are the most efficient.
        cpus = request.cpus or (self._share(self.room(1, gpus), gpus) if gpus else 1)
        return Allocation(min(shards, request.workers or max(1, self.room(cpus, gpus))), cpus, gpus)

    def for_training(self, request: Request, together: int, spare_cpus: int = 0) -> Allocation:
        """`together` trainings could run at once; `spare_cpus` are left for Ray Data's reads."""
        workers, gpus = request.workers or 1, self._gpus(request)
        wanted = min(workers * together, max(1, self.room(1, gpus)))
        return Allocation(workers, request.cpus or self._share(wanted, gpus, spare_cpus), gpus)

    def shrunk(self, allocation: Allocation) -> Allocation | None:
        """With as many of its workers as fit, if any do."""
        room = self.room(allocation.cpus, allocation.gpus)
        return replace(allocation, workers=min(allocation.workers, room)) if room else None

    def refuse_misfit(self, allocation: Allocation, section: str, spare_cpus: int = 0) -> None:
        if allocation.gpus > 1:
            raise UserError(
                f"resources.{section}.gpus is {allocation.gpus:g}, but a worker uses at most one GPU. "
                "Raise `workers` instead."
            )
        needed = allocation.workers * allocation.cpus + spare_cpus
        if self.room(allocation.cpus, allocation.gpus) < allocation.workers or needed > self.cpus:
            spare = f", and {spare_cpus} more CPU to read images" if spare_cpus else ""
            nodes = "; ".join(f"{cpus} CPUs and {gpus} GPUs" for cpus, gpus in self.sizes[:6])
            raise UserError(
                f"resources.{section} needs {allocation.workers} workers with {allocation.cpus} CPUs "
                f"and {allocation.gpus:g} GPUs each{spare}, which do not fit "
                f"on the cluster's nodes ({nodes}). "
                "Ask for less, or set resources.wait_minutes if the cluster can grow."
            )

    def _gpus(self, request: Request) -> float:
        return float(self.gpus > 0) if request.gpus is None else request.gpus

    def _share(self, workers: int, gpus: float, spare: int = 0) -> int:
        """The most CPUs that each of `workers` can have."""
        options = range(_MAX_DEFAULT_CPUS, 1, -1)
        return next(
            (cpus for cpus in options if self.room(cpus, gpus) >= workers and cpus * workers + spare <= self.cpus), 1
        )
