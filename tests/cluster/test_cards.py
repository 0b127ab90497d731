"""A job on GPUs, as far as a machine without one can show: Ray is told that it has two, and the costs are made up."""

from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

import novelcap
from novelcap.cache.stage import upstream
from novelcap.checks.measure import Card, Cost
from novelcap.checks.rehearsal import Turn
from novelcap.cluster import preflight, train
from novelcap.cluster.resources import Allocation
from novelcap.cluster.scheduler import Cluster
from novelcap.cluster.start import embedded_ray
from novelcap.config.loader import load_job
from novelcap.driver.prepare import prepare
from novelcap.errors import InfrastructureError, UserError
from novelcap.stages.runner import Runner

pytestmark = pytest.mark.ray
CARD = Card("Imagined card", 20 * 10**9)


@pytest.fixture(scope="module", autouse=True)
def ray():
    with embedded_ray(cpus=8, gpus=2):
        yield


@pytest.fixture
def each_step_takes(monkeypatch):
    def set_peak(gigabytes):
        monkeypatch.setattr(preflight, "_costs", {})
        costs = [Cost(CARD, gigabytes * 1e9)]
        monkeypatch.setattr(preflight, "rehearse_on_a_worker", lambda turns, *_: costs * len(turns))

    return set_peak


@pytest.mark.skipif(torch.cuda.device_count() > 1, reason="this machine really has two")
def test_a_gpu_that_cannot_be_used_ends_the_job_before_any_work(project):
    with pytest.raises(UserError, match=r"cannot run this job\. Node 127\.0\.0\.1, GPU \d: .*CUDA"):
        novelcap.run(project.job(), workspace=project.workspace, data=project.data)
    assert not project.manifests()


def test_each_worker_of_a_training_checks_its_own_card(monkeypatch):
    tried = []
    monkeypatch.setattr("novelcap.checks.cuda.cuda_problem", lambda card: tried.append(card) or "It is broken.")
    monkeypatch.setattr(train, "get_device", lambda: torch.device("cuda", 1))
    monkeypatch.setattr("ray.train.get_context", lambda: None)
    with pytest.raises(InfrastructureError, match=r"a GPU that it cannot use\. It is broken"):
        train._work({"stage": train.ray.put(None), "allocation": Allocation(2, 1, 1)})
    assert tried == [1]


def test_two_workers_fine_tune_as_one_does(project):
    """On CPUs, but here, since each worker needs a further one that reads its images."""
    detector = {"finetune": {"from_block": 2, "mirror": False}, "train": {"optimizer": "sgd", "max_steps": 2}}
    plan = project.plan({"detector": detector, "resources.detector": {"workers": 2, "cpus": 1, "gpus": 0}})
    Runner().ensure([stage := plan.captioner.objects[0].detector])
    alone = {name: tensor.clone() for name, tensor in load_file(stage.folder / "weights.safetensors").items()}
    assert stage.entry.remove()
    with Cluster(None) as cluster:
        assert cluster.ensure([(stage, plan.job.resources)]) == {}
    assert stage.manifest().workers == 2
    torch.testing.assert_close(load_file(stage.folder / "weights.safetensors"), alone, atol=1e-5, rtol=1e-4)


def test_a_stage_too_large_for_the_card_is_refused_before_any_work(project, each_step_takes):
    each_step_takes(25)
    plan = project.plan()
    with Cluster(None) as cluster, pytest.raises(UserError, match="does not fit on the Imagined card"):
        cluster.ensure([(plan.captioner, plan.job.resources)])
    assert not project.manifests()


def test_a_worker_rehearses_all_but_the_drivers_first_stages(project):
    stages = upstream([project.plan().captioner])
    costs = preflight.rehearse_on_a_worker([Turn(stage) for stage in stages], timed=False)
    assert {path.parents[1].name for path in project.manifests()} == {"backbone", "vocabulary"}
    assert all(cost.peak > 0 for stage, cost in zip(stages, costs, strict=True) if stage.uses_gpu)


@pytest.mark.parametrize(
    ("gigabytes", "trials", "request_", "gpus", "cpus"),
    [
        (1, 11, {}, 0.25, 1),
        (2.5, 11, {}, 0.3333, 1),
        (8, 11, {}, 1, 4),
        (1, 4, {}, 0.5, 2),
        (1, 2, {}, 1, 4),
        (1, 11, {"cpus": 2}, 0.5, 2),
        (1, 11, {"gpus": 1}, 1, 4),
        (1, 11, {"workers": 2}, 1, 4),
    ],
)
def test_trials_share_a_card_by_their_memory(project, each_step_takes, gigabytes, trials, request_, gpus, cpus):
    each_step_takes(gigabytes)
    job = project.job({"resources.train": request_}, sweep={"space": project.space({"model.lambda": {"grid": [0, 1]}})})
    (sweep,) = prepare(load_job(job), project.cache, project.data).sweeps
    with Cluster(None) as cluster:
        found = cluster.allocate_trial(SimpleNamespace(plan=sweep, at_once=trials))
    assert (found.gpus, found.cpus) == (gpus, cpus)
