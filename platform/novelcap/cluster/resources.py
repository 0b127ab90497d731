"""Turns a stage's request into workers, CPUs and GPUs on the cluster at hand."""

import math
from dataclasses import dataclass, replace

from novelcap.cache.stage import Stage
from novelcap.config.schema import Request, Resources
from novelcap.errors import UserError

# More threads than this do not speed up one LSTM. A fast GPU takes more than that many can decode, however.
_MAX_DEFAULT_CPUS, _MAX_DECODING_CPUS = 8, 32
# Of the cluster's GPUs. The others go on with the stages that do not wait for the fine-tuning.
_FINE_TUNING_SHARE = 0.75
# Trials that share a card are given this much of it together, since a trial may be larger than those measured.
_PACKED_MEMORY, _MAX_TRIALS_ON_A_CARD = 0.6, 4


def needs_ray(stage: Stage) -> bool:
    """The other stages are quick and cannot be shared out, so they run in the driver."""
    return bool(stage.resources)


def refuse_idle_workers(stage: Stage, resources: Resources) -> None:
    """The workers of a training split each batch, so one with no row of it would only hold a GPU."""
    workers = getattr(resources, stage.resources).workers or 1
    if stage.trains and workers > stage.most_workers:
        raise UserError(
            f"resources.{stage.resources}.workers is {workers}, but the batch_size of {stage.label} is "
            f"{stage.most_workers}, and each worker needs a row of every batch. Lower `workers`, or raise `batch_size`."
        )


@dataclass(frozen=True)
class Allocation:
    """What a stage gets: its workers, and the CPUs and GPUs of each."""

    workers: int
    cpus: int
    gpus: float
    readers: int = 0  # further CPUs, for all workers together, that decode images for fine-tuning

    @property
    def bundle(self) -> dict[str, float]:
        """One worker's resources, in Ray's form."""
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})

    @property
    def total_cpus(self) -> int:
        return self.workers * self.cpus + self.readers

    @property
    def total_gpus(self) -> float:
        return self.workers * self.gpus


@dataclass(frozen=True)
class Nodes:
    """The sizes of a cluster's nodes, and the default allocations that follow from them."""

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
            if not gpus:
                return math.inf
            # A fraction of a GPU cannot span two cards.
            return cards * int(1 / gpus + 1e-9) if gpus < 1 else cards // gpus

        return int(sum(min(node_cpus // cpus, by_gpu(cards)) for node_cpus, cards in self.sizes))

    def allocate(self, stage: Stage, resources: Resources, shrink: bool = False) -> Allocation:
        """Refuses a request that does not fit. With `shrink`, it first tries fewer workers."""
        allocation = self.for_stage(stage, resources)
        if shrink:
            allocation = self.shrunk(allocation) or allocation
        self.refuse_misfit(allocation, stage.resources)
        return allocation

    def for_stage(self, stage: Stage, resources: Resources) -> Allocation:
        request = getattr(resources, stage.resources)
        if stage.trains:
            if stage.streams_images and not request.workers and self._gpus(request):
                request = request.model_copy(update={"workers": self._fine_tuners(request, stage.most_workers)})
            return self.for_training(request, stage.streams_images)
        return self.for_shards(request if stage.uses_gpu else Request(), stage.most_workers, stage.uses_gpu)

    def for_shards(self, request: Request, shards: int, uses_gpu: bool) -> Allocation:
        gpus = self._gpus(request) if uses_gpu else 0
        # On a GPU the CPUs decode images. Without one, single-threaded workers are the most efficient.
        cpus = request.cpus or (self._cpus_beside(gpus, _MAX_DECODING_CPUS) if gpus else 1)
        return Allocation(min(shards, request.workers or max(1, self.room(cpus, gpus))), cpus, gpus)

    def for_training(self, request: Request, reads_images: bool = False) -> Allocation:
        """On CPUs the threads set the weights' last digits, so only the request and the nodes decide them."""
        workers, gpus = request.workers or 1, self._gpus(request)
        if not gpus and reads_images:
            # The network takes far longer than the decoding, and everything else waits for a fine-tuning.
            return Allocation(workers, request.cpus or self._share(workers, 0, spare=1), 0, readers=1)
        if not gpus:
            # The square root splits a node evenly between threads and trainings that run side by side.
            balanced = max(1, math.isqrt(max((cpus for cpus, _ in self.sizes), default=0)))
            return Allocation(workers, request.cpus or min(balanced, self._share(workers, 0)), 0)
        share = self._cpus_beside(gpus)
        if not reads_images:
            return Allocation(workers, request.cpus or share, gpus)
        cpus = request.cpus or max(1, share // 4)
        return Allocation(workers, cpus, gpus, max(1, workers * (share - cpus)))

    def packed(self, request: Request, together: int, memory_share: float) -> Allocation:
        """For one of `together` trials that each need this share of a card's memory."""
        if request.gpus is None and (request.workers or 1) == 1:
            limits = [_MAX_TRIALS_ON_A_CARD, int(_PACKED_MEMORY / memory_share), math.ceil(together / self.gpus)]
            cpus_of_a_card = min(cpus // cards for cpus, cards in self.sizes if cards)
            on_a_card = max(1, min(*limits, cpus_of_a_card // (request.cpus or 1)))
            # Ray keeps four decimals, and the shares must not add up to more than a card.
            request = request.model_copy(update={"gpus": math.floor(1e4 / on_a_card) / 1e4})
        return self.for_training(request)

    def shrunk(self, allocation: Allocation) -> Allocation | None:
        """With as many of its workers as fit, if any do."""
        workers = min(allocation.workers, self.room(allocation.cpus, allocation.gpus))
        if not workers:
            return None
        return replace(
            allocation, workers=workers, readers=math.ceil(allocation.readers * workers / allocation.workers)
        )

    def refuse_misfit(self, allocation: Allocation, section: str) -> None:
        if allocation.gpus > 1:
            raise UserError(
                f"resources.{section}.gpus is {allocation.gpus:g}, but a worker uses at most one GPU. "
                "Raise `workers` instead."
            )
        if self.room(allocation.cpus, allocation.gpus) < allocation.workers or allocation.total_cpus > self.cpus:
            readers = f", and {allocation.readers} more CPU to read images" if allocation.readers else ""
            nodes = "; ".join(f"{cpus} CPUs and {gpus} GPUs" for cpus, gpus in self.sizes[:6])
            raise UserError(
                f"resources.{section} needs {allocation.workers} workers with {allocation.cpus} CPUs "
                f"and {allocation.gpus:g} GPUs each{readers}, which do not fit "
                f"on the cluster's nodes ({nodes}). "
                "Ask for less, or set resources.wait_minutes if the cluster can grow."
            )

    def _gpus(self, request: Request) -> float:
        return float(self.gpus > 0) if request.gpus is None else request.gpus

    def _fine_tuners(self, request: Request, batch: int) -> int:
        """Its share of the GPUs, less any worker that would not make the largest part of a batch smaller."""
        room = min(self.room(request.cpus or 1, self._gpus(request)), self.cpus // (1 + (request.cpus or 1)))
        images_each = math.ceil(batch / max(1, math.ceil(_FINE_TUNING_SHARE * room)))
        return math.ceil(batch / images_each)

    def _cpus_beside(self, gpus: float, most: int = _MAX_DEFAULT_CPUS) -> int:
        """The CPUs that go with that much of a GPU. Taking more would leave another GPU without any."""
        return self._share(max(1, self.room(1, gpus)), gpus, most=most)

    def _share(self, workers: int, gpus: float, spare: int = 0, most: int = _MAX_DEFAULT_CPUS) -> int:
        """The most CPUs that each of `workers` can have."""
        options = range(most, 1, -1)
        return next(
            (cpus for cpus in options if self.room(cpus, gpus) >= workers and cpus * workers + spare <= self.cpus), 1
        )
