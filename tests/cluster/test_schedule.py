"""Drives the real scheduler through simulated time, on nodes that place workers as Ray does."""

from dataclasses import dataclass

import yaml
from hypothesis import given
from hypothesis import strategies as st

from helpers import TINY_JOB
from novelcap.cache.stage import Sharded, Stage
from novelcap.cluster.resources import Nodes
from novelcap.cluster.schedule import Schedule
from novelcap.config import dotted
from novelcap.config.loader import load_job
from novelcap.config.schema import Resources
from novelcap.driver.prepare import prepare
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
        self.free = [Node(*size) for size in sizes]
        self.left, self.queue, self.placed = {}, [], []
        self.minute, self.started = 0, {}

    def run(self):
        while self.schedule.waiting or self.schedule.running:
            for stage, allocation in self.schedule.start():
                ended = {earlier.key for earlier in self.started if earlier not in self.left}
                assert all(need.key in ended for need in stage.needs)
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
        for stage in list(self.left):
            self.left[stage] -= sum(worker[0] is stage for worker in self.placed) if stage.resources else 1
            if self.left[stage] <= 0:
                for _, cpus, gpus, node in (each for each in self.placed if each[0] is stage):
                    node.cpus, node.gpus = node.cpus + cpus, node.gpus + gpus
                self.placed = [each for each in self.placed if each[0] is not stage]
                self.queue = [each for each in self.queue if each[0] is not stage]
                del self.left[stage]
                self.schedule.end(stage)


def one_gpu_nodes(count):
    return [(0, 0)] + [(8, 1)] * count


def test_in_figure_4_the_language_model_trains_beside_the_fine_tuning_and_the_trials_are_left_to_tune(project):
    """The shipped job, on small data."""
    lists = {"val": "val.txt", "test": "test.txt"}
    dataset = project.plan().captioner.dataset
    for split, name in lists.items():
        (project.data / name).write_text(
            "".join(f"{dataset.photos[row].id}\n" for row in dataset.captioned_indices(split))
        )
    small = {"backbone": TINY_JOB["backbone"], "data": TINY_JOB["data"], "data.paired.splits": lists}
    file = project.root / "figure4.yaml"
    file.write_text(yaml.safe_dump(dotted.apply({"extends": "coco-figure4.yaml"}, small)))
    job = prepare(load_job(file), project.cache, project.data)
    (sweep,) = job.sweeps
    shared = sweep.shared_stages()
    for stage in shared:
        stage.minutes = 30 if stage.trains else 1
    simulation = Simulation(shared, one_gpu_nodes(2)).run()
    started = {stage.name: minute for stage, minute in simulation.started.items()}
    assert [stage.name for stage in shared if stage.streams_images] == ["detector"]
    assert abs(started["language"] - started["detector"]) < 30
    assert job.fixed == [] and "captioner" not in started
    assert {stage.name for stage in sweep.trial_stages()} == {"captioner", "captions"}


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
