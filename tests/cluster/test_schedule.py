"""Drives the real scheduler through simulated time, on nodes that place workers as Ray does."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from novelcap.cache.stage import Sharded, Stage
from novelcap.cluster.resources import Nodes
from novelcap.cluster.schedule import Schedule
from novelcap.config.schema import Resources
from novelcap.stages.trained import Trained


class Stated:
    """A stage of a stated length, in minutes of one worker."""

    done = False

    def __init__(self, name, minutes, *needs, **attributes):
        vars(self).update(name=name, minutes=minutes, needs=needs, key=f"{name}-{id(self)}", **attributes)


class InDriver(Stated, Stage):
    pass


class Training(Stated, Trained):
    pass


class Extraction(Stated, Sharded):
    shards = 480


@dataclass
class Node:
    cpus: int
    gpus: float

    def holds(self, cpus, gpus):
        return cpus <= self.cpus and gpus <= self.gpus


class Simulation:
    """Each step is a minute. A sharded stage's workers wait in Ray's queue until a node has room."""

    def __init__(self, targets, sizes, resources=None):
        cluster = Nodes(sizes)
        self.schedule = Schedule(
            [(each, resources or Resources()) for each in targets], cluster.for_stage, lambda: cluster
        )
        self.free, self.gpus = [Node(*size) for size in sizes], cluster.gpus
        self.left, self.queue, self.placed = {}, [], []
        self.minute, self.gpu_minutes, self.started = 0, 0, {}

    def run(self):
        while self.schedule.waiting or self.schedule.running:
            for stage, allocation in self.schedule.start():
                assert not any(need in self.left or need not in self.started for need in stage.needs)
                self.left[stage], self.started[stage] = stage.minutes, self.minute
                if allocation:
                    self.queue += [(stage, allocation.cpus + allocation.readers, allocation.gpus)] * allocation.workers
            self.place()
            self.assert_nothing_waits_beside_a_free_gpu()
            self.work()
        return self

    def place(self):
        for worker in list(self.queue):
            if node := next((node for node in self.free if node.holds(*worker[1:])), None):
                node.cpus, node.gpus = node.cpus - worker[1], node.gpus - worker[2]
                self.queue.remove(worker)
                self.placed.append((*worker, node))

    def assert_nothing_waits_beside_a_free_gpu(self):
        for stage in self.schedule.ready():
            if (allocation := self.schedule.allocation(stage)) and allocation.gpus:
                assert not any(node.gpus >= allocation.gpus for node in self.free), (self.minute, stage.name)

    def work(self):
        self.minute += 1
        self.gpu_minutes += sum(gpus for _, _, gpus, _ in self.placed)
        for stage in list(self.left):
            self.left[stage] -= 1 if isinstance(stage, InDriver) else sum(each[0] is stage for each in self.placed)
            if self.left[stage] <= 0:
                for _, cpus, gpus, node in (each for each in self.placed if each[0] is stage):
                    node.cpus, node.gpus = node.cpus + cpus, node.gpus + gpus
                self.placed = [each for each in self.placed if each[0] is not stage]
                self.queue = [each for each in self.queue if each[0] is not stage]
                del self.left[stage]
                self.schedule.end(stage)

    @property
    def busy(self):
        return self.gpu_minutes / (self.gpus * self.minute)


def figure4():
    """coco-figure4's stages, with the lengths that docs/cluster.md states."""
    backbone, resized, vocabulary = InDriver("backbone", 1), InDriver("backbone", 1), InDriver("vocabulary", 2)
    features, language = Extraction("features", 20, backbone), Training("language", 15, vocabulary)
    detector = Training("detector", 240, features, resized, resources="detector", streams_images=True)
    objects = Extraction("objects", 40, detector, features)
    return [Training("captioner", 60, vocabulary, features, objects, language) for _ in range(11)]


def one_gpu_nodes(count):
    return [(0, 0)] + [(8, 1)] * count


@pytest.mark.parametrize("gpus", [4, 16])
def test_the_documented_busy_share_of_figure_4(gpus):
    found = Simulation(figure4(), one_gpu_nodes(gpus)).run()
    manual = (Path(__file__).parents[2] / "docs" / "cluster.md").read_text()
    assert f"| {gpus} | {found.minute / 60:.1f} | {found.busy:.0%} |" in manual


def test_the_language_model_trains_beside_the_fine_tuning():
    started = {stage.name: minute for stage, minute in Simulation(figure4(), one_gpu_nodes(2)).run().started.items()}
    assert started["language"] == started["detector"]


@st.composite
def pipelines(draw):
    stages = []
    for name, kind, attributes in [
        ("vocabulary", InDriver, {}),
        ("features", Extraction, {}),
        ("detector", Training, {"resources": "detector", "streams_images": True}),
        ("objects", Extraction, {}),
        ("language", Training, {}),
        ("captioner", Training, {}),
    ]:
        earlier = st.lists(st.sampled_from(list(stages)), max_size=2) if stages else st.just([])
        for _ in range(draw(st.integers(1, 4))):
            stages.append(kind(name, draw(st.integers(1, 30)), *draw(earlier), **attributes))
    return stages


@given(pipelines(), st.integers(1, 4), st.sampled_from([(8, 1), (16, 4), (64, 8), (4, 2)]))
def test_no_gpu_is_idle_while_a_stage_that_fits_it_is_ready(stages, count, node):
    assert set(Simulation(stages, [node] * count).run().started) == set(stages)


def test_a_stage_that_needs_every_gpu_holds_up_none_that_needs_one():
    first, wide, last = Training("detector", 9), Training("detector", 9, resources="detector"), Training("language", 9)
    cluster, resources = Nodes(one_gpu_nodes(2)), Resources(detector={"workers": 2})
    schedule = Schedule([(each, resources) for each in (first, wide, last)], cluster.for_stage, lambda: cluster)
    assert [stage for stage, _ in schedule.start()] == [first, last]


def test_a_failure_reaches_only_what_needs_that_stage():
    language, other = Training("language", 1), Training("captioner", 1)
    captions = InDriver("captions", 1, captioner := Training("captioner", 1, language))
    laptop = Nodes([(2, 0)])
    schedule = Schedule([(captions, Resources()), (other, Resources())], laptop.for_stage, lambda: laptop)
    schedule.start()
    schedule.end(language, error := ValueError())
    assert schedule.errors == dict.fromkeys([language.key, captioner.key, captions.key], error)
    assert (schedule.waiting, list(schedule.running)) == ([], [other.key])


def test_a_trainings_threads_do_not_depend_on_what_is_cached_or_runs_beside_it():
    machine = Nodes([(4, 0)])

    def threads_of_the_first(rows, cached):
        captioners = [Training("captioner", 1, done=number in cached) for number in range(rows)]
        schedule = Schedule([(stage, Resources()) for stage in captioners], machine.for_stage, lambda: machine)
        return schedule.allocation(captioners[0]).cpus

    assert threads_of_the_first(4, []) == threads_of_the_first(4, [1, 2, 3]) == threads_of_the_first(1, []) == 2
