from types import SimpleNamespace

import pytest

from novelcap.cluster.resources import Allocation, Nodes
from novelcap.cluster.scheduler import Cluster
from novelcap.config.schema import Request, Resources
from novelcap.errors import UserError

LAPTOP, GPUS = Nodes([(2, 0)]), Nodes([(4, 0), (16, 4), (16, 4)])


def test_defaults_use_what_the_cluster_has():
    assert LAPTOP.for_shards(Request(), 30, uses_gpu=True) == Allocation(2, 1, 0)
    assert GPUS.for_shards(Request(), 30, uses_gpu=True) == Allocation(8, 4, 1)
    assert GPUS.for_shards(Request(), 30, uses_gpu=False) == Allocation(30, 1, 0)
    assert [Nodes([(cpus, 0)]).for_training(Request()).cpus for cpus in (1, 2, 4, 16, 128)] == [1, 1, 2, 4, 8]
    assert Nodes([(16, 0)]).for_training(Request(workers=8)).cpus == 2
    assert GPUS.for_training(Request(gpus=0.25)) == Allocation(1, 1, 0.25)


def test_a_lone_training_leaves_the_other_gpus_their_cpus():
    assert GPUS.for_training(Request()) == Allocation(1, 4, 1)


def test_fine_tuning_on_a_gpu_gives_most_of_its_cpus_to_the_readers():
    nodes = Nodes([(0, 0)] + [(8, 1)] * 4)
    assert nodes.for_training(Request(), reads_images=True) == Allocation(1, 2, 1, readers=6)
    assert (whole := nodes.for_training(Request(workers=4), reads_images=True)).total_cpus == nodes.cpus
    assert Nodes([(8, 1)] * 3).shrunk(whole) == Allocation(3, 2, 1, readers=18)
    assert LAPTOP.for_training(Request(), reads_images=True) == Allocation(1, 1, 0, readers=1)


@pytest.mark.parametrize(("gpus", "workers"), [(0, 1), (1, 1), (2, 2), (4, 3), (8, 6), (16, 8), (64, 16)])
def test_a_fine_tunings_workers_follow_from_the_cluster(gpus, workers):
    stage = SimpleNamespace(resources="detector", trains=True, streams_images=True, most_workers=16)
    nodes = Nodes([(8, 1)] * gpus or [(16, 0)])
    assert nodes.allocate(stage, Resources()).workers == workers
    assert nodes.allocate(stage, Resources(detector={"workers": 1})).workers == 1


def test_extraction_takes_more_cpus_beside_a_card_than_a_training():
    node = Nodes([(48, 2)])
    assert (node.for_shards(Request(), 30, uses_gpu=True).cpus, node.for_training(Request()).cpus) == (24, 8)


def test_fractions_do_not_span_cards():
    assert GPUS.room(1, 0.4) == 16


@pytest.mark.parametrize("allocation", [Allocation(3, 1, 0), Allocation(1, 1, 0.5), Allocation(2, 1, 0, readers=1)])
def test_a_request_that_cannot_fit_is_refused(allocation):
    with pytest.raises(UserError, match=r"resources\.train needs .* \(2 CPUs and 0 GPUs\)"):
        LAPTOP.refuse_misfit(allocation, "train")


def test_more_workers_than_a_batch_has_rows_are_refused(project):
    plan = project.plan({"resources.detector.workers": 2, "detector.train.batch_size": 1})
    with pytest.raises(UserError, match=r"resources\.detector\.workers is 2, but the batch_size of detector mil is 1"):
        Cluster(None).allocate(plan.captioner.objects[0].detector, plan.job.resources)
