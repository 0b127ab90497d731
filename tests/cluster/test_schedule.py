"""Drives the real scheduler through simulated time, on nodes that place workers as Ray does."""

from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from helpers import TINY_JOB
from novelcap.cache.manifest import Manifest
from novelcap.cache.stage import Sharded, Stage, upstream
from novelcap.cluster.resources import Nodes
from novelcap.cluster.schedule import Schedule
from novelcap.cluster.trial import Trial
from novelcap.config import dotted
from novelcap.config.loader import load_job
from novelcap.config.schema import Resources
from novelcap.driver.prepare import prepare
from novelcap.stages.trained import Trained
from novelcap.storage.workspace import Workspace
from novelcap.sweeps.trials import Trials


class Stated:
    """A stage of a stated length, in minutes of one worker."""

    done = False

    def __init__(self, name, minutes, *needs, **attributes):
        vars(self).update(name=name, minutes=minutes, needs=needs, key=f"{name}-{id(self)}", **attributes)


class InDriver(Stated, Stage):
    pass


class Training(Stated, Trained):
    most_workers = 16


class Extraction(Stated, Sharded):
    shards = 480


@dataclass
class Node:
    cpus: int
    gpus: float

    def holds(self, cpus, gpus):
        return cpus <= self.cpus and gpus <= self.gpus


class Simulation:
    """Each step is a minute. Workers wait in Ray's queue until a node has room, and a training's begin together."""

    def __init__(self, targets, sizes, sweeps=(), minutes_of=lambda stage: stage.minutes, on_end=lambda stage: None):
        cluster, self.minutes_of, self.on_end = Nodes(sizes), minutes_of, on_end
        self.schedule = Schedule(
            [(stage, Resources()) for stage in targets],
            cluster.for_stage,
            lambda: cluster,
            sweeps,
            lambda sweep: cluster.for_stage(sweep.plan.main_stage, Resources()),
        )
        self.free, self.gpus = [Node(*size) for size in sizes], cluster.gpus
        self.left, self.queue, self.placed = {}, [], []
        self.minute, self.gpu_minutes, self.started, self.ended = 0, 0, {}, set()

    @property
    def busy(self):
        return self.gpu_minutes / (self.gpus * self.minute)

    def run(self):
        while True:
            for work, allocation in self.schedule.start():
                self.start(work, allocation)
            if not self.left:
                return self
            self.place()
            self.assert_nothing_waits_beside_free_gpus()
            self.work()

    def stages_of(self, work):
        return upstream(work.targets, only_missing=True) if isinstance(work, Trial) else [work]

    def start(self, work, allocation):
        stages = self.stages_of(work)
        known = self.ended | {stage.key for stage in stages}
        assert all(need.key in known for stage in stages for need in stage.needs)
        self.left[work], self.started[work] = sum(map(self.minutes_of, stages)), self.minute
        if allocation:
            self.gpu_minutes += self.left[work] * allocation.gpus
            cpus = allocation.total_cpus // allocation.workers
            self.queue += [(work, cpus, allocation.gpus)] * allocation.workers

    def place(self):
        for worker in list(self.queue):
            if node := next((node for node in self.free if node.holds(*worker[1:])), None):
                node.cpus, node.gpus = node.cpus - worker[1], node.gpus - worker[2]
                self.queue.remove(worker)
                self.placed.append((*worker, node))

    def assert_nothing_waits_beside_free_gpus(self):
        for stage in self.schedule.ready():
            if (allocation := self.schedule.allocation(stage)) and allocation.gpus:
                wanted = allocation.total_gpus if stage.trains else allocation.gpus
                assert sum(node.gpus for node in self.free) < wanted, (self.minute, stage.name)

    def speed_of(self, work):
        """In minutes of one worker. A training waits for the worker with the largest part of its batch."""
        workers = sum(worker[0] is work for worker in self.placed)
        if isinstance(work, Trained):
            return (
                0
                if any(worker[0] is work for worker in self.queue)
                else work.most_workers / -(-work.most_workers // workers)
            )
        return workers if isinstance(work, Trial) or work.resources else 1

    def work(self):
        self.minute += 1
        for work in list(self.left):
            self.left[work] -= self.speed_of(work)
            if self.left[work] <= 1e-9:
                self.end(work)

    def end(self, work):
        for _, cpus, gpus, node in (worker for worker in self.placed if worker[0] is work):
            node.cpus, node.gpus = node.cpus + cpus, node.gpus + gpus
        self.placed = [worker for worker in self.placed if worker[0] is not work]
        self.queue = [worker for worker in self.queue if worker[0] is not work]
        del self.left[work]
        for stage in self.stages_of(work):
            self.ended.add(stage.key)
            self.on_end(stage)
        self.schedule.end_trial(work) if isinstance(work, Trial) else self.schedule.end(work)


def one_gpu_nodes(count):
    return [(0, 0)] + [(8, 1)] * count


def assumed_minutes(stage):
    """On one GPU, as docs/cluster.md states them."""
    if stage.name == "detector":
        return 240 if stage.streams_images else 5
    if stage.name == "objects":
        return 40 if stage.detector.streams_images else 1
    return {"features": 20, "language": 15, "captioner": 60, "vocabulary": 2}.get(stage.name, 1)


def simulated_job(project, monkeypatch, name, gpus):
    """The shipped job's own plan, schedule and studies, on small data. Only the stages' work is made up."""
    lists = {"val": "val.txt", "test": "test.txt"}
    dataset = project.plan().captioner.dataset
    for split, path in lists.items():
        ids = [dataset.photos[row].id for row in dataset.captioned_indices(split)]
        (project.data / path).write_text("\n".join(ids))
    small = {
        "backbone.weights": "random",
        "data": TINY_JOB["data"],
        "data.paired.splits": lists,
        "lexical.concepts": None,
    }
    file = project.root / "shipped.yaml"
    file.write_text(yaml.safe_dump(dotted.apply({"extends": f"{name}.yaml"}, small)))
    # The detections of COCO's size have shards for every GPU.
    monkeypatch.setattr("novelcap.stages.image_arrays.ImageArrays.shards", 480)
    job, workspace = prepare(load_job(file), project.cache, project.data), Workspace(project.workspace).create()
    sweeps = [Trials(plan, workspace, Mock(), Mock(), Mock()) for plan in job.sweeps]
    targets = [run.plan.scores["val"] for run in job.fixed]
    targets += [stage for plan in job.sweeps for stage in plan.shared_stages()]
    scores = {"selection": 0, "metrics": {"f1_average": 0, "cider": 0}}

    def mark_done(stage):
        stage.cache.verified[stage.key] = Manifest(stage.label, "simulated", {}, {}, scores)

    simulation = Simulation(targets, one_gpu_nodes(gpus), sweeps, assumed_minutes, mark_done).run()
    assert [run.status for sweep in sweeps for run in sweep.runs()] == ["finished"] * 11
    return simulation


@pytest.mark.parametrize(("gpus", "least"), [(4, 0.75), (16, 0.55)])
@pytest.mark.parametrize("name", ["coco-figure4", "coco-table1"])
def test_the_papers_jobs_keep_the_gpus_as_busy_as_the_manual_says(project, monkeypatch, name, gpus, least):
    found = simulated_job(project, monkeypatch, name, gpus)
    assert found.busy >= least
    manual = (Path(__file__).parents[2] / "docs" / "cluster.md").read_text()
    assert f"| `{name}` | {gpus} | {found.minute / 60:.1f} | {found.busy:.0%} |" in manual


def test_trials_run_beside_the_rows_and_leave_scoring_and_a_rows_own_model_alone(project, monkeypatch):
    started = simulated_job(project, monkeypatch, "coco-table1", 16).started
    trials = {work: minute for work, minute in started.items() if isinstance(work, Trial)}
    rows = [minute for work, minute in started.items() if isinstance(work, Stage) and work.name == "captioner"]
    assert min(trials.values()) < max(rows) + 60
    assert sorted(trial.job.model.lambda_ for trial in trials) == pytest.approx(
        [0, 0.1, *(n / 10 for n in range(3, 11))]
    )
    assert {stage.name for trial in trials for stage in trial.targets} == {"captioner", "captions"}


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
