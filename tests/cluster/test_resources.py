import pytest

from novelcap.cluster.resources import Allocation, Nodes
from novelcap.config.schema import Request
from novelcap.errors import UserError

LAPTOP, GPUS = Nodes([(2, 0)]), Nodes([(4, 0), (16, 4), (16, 4)])


def test_defaults_use_what_the_cluster_has():
    assert LAPTOP.for_shards(Request(), 30, uses_gpu=True) == Allocation(2, 1, 0)
    assert GPUS.for_shards(Request(), 30, uses_gpu=True) == Allocation(8, 4, 1)
    assert GPUS.for_shards(Request(), 30, uses_gpu=False) == Allocation(30, 1, 0)
    assert [LAPTOP.for_training(Request(), together).cpus for together in (1, 11)] == [2, 1]
    assert LAPTOP.for_training(Request(), 1, spare_cpus=1).cpus == 1
    assert GPUS.for_training(Request(gpus=0.25), 100) == Allocation(1, 1, 0.25)


def test_fractions_do_not_span_cards():
    assert GPUS.room(1, 0.4) == 16


@pytest.mark.parametrize(
    ("allocation", "spare"), [(Allocation(3, 1, 0), 0), (Allocation(1, 1, 0.5), 0), (Allocation(2, 1, 0), 1)]
)
def test_a_request_that_cannot_fit_is_refused(allocation, spare):
    with pytest.raises(UserError, match=r"resources\.train needs .* \(2 CPUs and 0 GPUs\)"):
        LAPTOP.refuse_misfit(allocation, "train", spare)
