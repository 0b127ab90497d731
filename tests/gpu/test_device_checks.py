"""What `doctor` and the estimate do on a device."""

import itertools
import math
import re

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from novelcap.cache.entries import Cache
from novelcap.cache.stage import Stage
from novelcap.cache.work import Step, Work
from novelcap.checks import agreement, cuda
from novelcap.checks.node import check_devices
from novelcap.checks.rehearsal import Turn, rehearse
from novelcap.models.registry import kinds_without_download

KINDS = kinds_without_download()
HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="no GPU")
MB = 2**20


def test_every_captioner_passes_on_every_device(monkeypatch):
    # Each device draws its own random numbers, so no result may depend on them.
    seeds, stepper = itertools.count(), agreement.stepper
    monkeypatch.setattr(agreement, "stepper", lambda *arguments: torch.manual_seed(next(seeds)) and stepper(*arguments))
    findings = check_devices(torch.cuda.device_count(), KINDS)
    assert [each for each in findings if each.status != "ok"] == []
    assert {each.check.rpartition(", ")[2] for each in findings} >= set(KINDS)
    assert HAS_GPU or all("update by 0.00%" in finding.detail for finding in findings)


def in_first_step(monkeypatch, context):
    """Of each pair of steps the first is the device's, so this makes the CPU stand in for another device."""
    contexts, real_step = iter([context, torch.autocast("cpu", enabled=False)] * len(KINDS)), agreement._step

    def step(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr("novelcap.training.loop.mixed_precision", lambda device: next(contexts))
            return real_step(*arguments)

    monkeypatch.setattr(agreement, "_step", step)


def test_the_rounding_of_bf16_passes(monkeypatch):
    in_first_step(monkeypatch, torch.autocast("cpu", torch.bfloat16))
    findings = check_devices(0, KINDS)
    assert [each.status for each in findings] == ["ok"] * len(KINDS)
    assert not any("update by 0.00%" in each.detail for each in findings)


class Faulty(TorchDispatchMode):
    def __init__(self, spoil):
        super().__init__()
        self.spoil = spoil

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **(keywords or {}))
        return self.spoil(result) if operation.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm) else result


def fail(result):
    raise RuntimeError("cuDNN version incompatibility")


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda result: result.roll(1, 1), "computes wrongly"),
        (lambda result: result * math.nan, "nan"),
        (fail, "cuDNN"),
    ],
)
def test_a_device_with_faulty_matrix_products_fails(monkeypatch, spoil, said):
    in_first_step(monkeypatch, Faulty(spoil))
    (finding,) = check_devices(0, ["lstm_c"])
    assert finding.status == "failed"
    assert said in finding.detail


def test_a_gpu_that_is_not_there_fails_by_its_number():
    count = torch.cuda.device_count()
    finding = check_devices(count + 1, [])[-1]
    assert (finding.check, finding.status) == (f"GPU {count}", "failed")
    assert "CUDA" in finding.detail


@pytest.mark.parametrize(
    ("error", "mend"),
    [
        ("The NVIDIA driver on your system is too old (found version 12040). Please update", "driver 580 or later"),
        ("CUDA error: no kernel image is available for execution on the device\nSearch for", "V100.*CUDA 12.6 build"),
        ("Found no NVIDIA driver on your system. Please check", "driver 580 or later; in a container"),
        ("Torch not compiled with CUDA enabled", "Install the CUDA build"),
        ("CUDA error: system not yet initialized\nmore", "system not yet initialized. Check that `nvidia-smi`"),
    ],
)
def test_pytorchs_errors_get_their_mends(monkeypatch, tmp_path, error, mend):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(cuda, "GKE_LIBRARIES", tmp_path)
    assert re.search(mend, cuda.explain(error))


def test_a_driver_that_is_mounted_but_off_the_library_path_is_named(monkeypatch, tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    monkeypatch.setattr(cuda, "GKE_LIBRARIES", tmp_path)
    assert f"Add {tmp_path} to LD_LIBRARY_PATH" in cuda.explain("Found no NVIDIA driver on your system.")


class Allocating(Stage):
    """Holds 16 MB of weights, and twice makes and drops a tensor of `megabytes`."""

    name = "allocating"

    def __init__(self, folder, megabytes):
        self.megabytes = megabytes
        super().__init__(Cache(folder), [], {"megabytes": megabytes})

    def rehearse(self, worker):
        weights = torch.empty(16 * MB // 4, device=worker.device)
        for _ in range(2):
            torch.empty(self.megabytes * MB // 4, device=worker.device)
        return Work(steps=[Step(weights.zero_, 1)])


@pytest.mark.parametrize("gpus", [0, pytest.param(1, marks=needs_gpu)])
def test_the_memory_of_a_stage_is_its_peak(tmp_path, gpus):
    small, large = rehearse([Turn(Allocating(tmp_path, megabytes), gpus=gpus) for megabytes in (64, 192)], timed=False)
    assert large.peak - small.peak == pytest.approx(128 * MB, abs=4 * MB)
    if not gpus:
        assert (small.peak, small.card) == (80 * MB, None)


@needs_gpu
def test_a_stage_that_exhausts_the_card_has_an_infinite_peak(tmp_path):
    huge, small = rehearse([Turn(Allocating(tmp_path, megabytes), gpus=1) for megabytes in (10**6, 1)])
    assert (huge.peak, huge.card.name) == (math.inf, torch.cuda.get_device_name())
    assert small.seconds > 0
