"""The GPU's path. What a CPU can show of it runs there too.

`make test-gpu` runs this folder without tests/conftest.py and helpers.py, on machines that have neither Ray nor MLflow.
"""

import copy
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from novelcap.checks.agreement import small_captioner
from novelcap.config import dotted, schema
from novelcap.decoding.decode import decode
from novelcap.models.registry import kinds_without_download
from novelcap.stages.trained import Session, stepper
from novelcap.training.loop import Observer, fit
from novelcap.training.self_critical import SelfCriticalTask
from novelcap.training.workers import Worker
from novelcap.vision.extraction import extract

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = [CPU, pytest.param(CUDA, marks=needs_gpu)]
KINDS = kinds_without_download()
SETTINGS = schema.Training(epochs=2, clip=1)
WITHOUT_DROPOUT = {
    "model": {"embedding": 8, "hidden": 16, "noc": {"image_dropout": 0}},
    "model.transformer": {"width": 8, "heads": 2, "dropout": 0, "image_dropout": 0},
    "train.batch_size": 64,
    **{f"{section}.dropout": 0 for section in ("detector", "lexical", "classifier")},
}
CAPTIONERS = {kind: {"model.kind": kind} for kind in KINDS} | {"learnt gate": {"model.gate": "learnt"}}
DETECTORS = {
    "mil": {},
    "lexical": {"model.kind": "dcc"},
    "softmax": {"data.held_out": None, "data.classes": {"root": "classes"}, "classifier.train.epochs": 1},
}


@pytest.fixture(scope="module")
def captioner(tmp_path_factory):
    """Gives the captioner's stage of a small job with these settings."""
    folder, rng = tmp_path_factory.mktemp("small"), np.random.default_rng(0)
    for name in ("crab", "wombat"):
        (folder / "classes" / name).mkdir(parents=True)
        for number in range(12):
            Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(folder / "classes" / name / f"{number}.png")
    return lambda changes: small_captioner(folder, dotted.flatten(WITHOUT_DROPOUT) | changes)


@pytest.fixture(params=[*CAPTIONERS, *DETECTORS])
def task_on(request, captioner):
    """Makes the same captioner's or detector's task on any device."""
    if request.param in CAPTIONERS:
        return partial(task_of, captioner(CAPTIONERS[request.param]))
    return partial(task_of, captioner(DETECTORS[request.param]).objects[-1].detector)


def task_of(stage, device):
    """With random weights, so that no term can hide behind a weight that starts at zero."""
    task = stage.task(Session(Worker(device=device)))
    torch.manual_seed(0)
    for parameter in task.model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    task.model.to(device)
    return task


def first_batch(task):
    return next(iter(task.batches(np.random.default_rng(0))))


def step_of(task):
    take_step = stepper(task, SETTINGS, task.worker)
    return lambda: take_step(first_batch(task))


class NoReading(TorchDispatchMode):
    """Refuses the operations whose result or shape the host would have to wait for."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if operation.overloadpacket in (torch.ops.aten.index, torch.ops.aten.index_put, torch.ops.aten.index_put_):
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        if waits:
            raise RuntimeError(f"{operation} is a synchronizing operation")
        return operation(*arguments, **(keywords or {}))


@contextmanager
def no_waiting(device):
    if device == CPU:
        with NoReading():
            yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_a_step_never_waits_for_the_device(task_on, device):
    step = step_of(task_on(device))
    first = step()
    with no_waiting(device):
        second = step()
        for reading in (lambda: second.sum().item(), lambda: second[second > 0]):
            with pytest.raises(RuntimeError, match="synchronizing"):
                reading()
    assert second.sum() < first.sum()


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_a_step_in_bf16_has_the_losses_and_gradients_of_float32(task_on, device, monkeypatch):
    def outcome(task):
        losses = step_of(task)()
        return losses.cpu(), torch.cat([each.grad.flatten() for each in task.model.parameters() if each.requires_grad])

    losses, gradient = outcome(task_on(CPU))
    monkeypatch.setattr("novelcap.training.loop.mixed_precision", lambda on: torch.autocast(on.type, torch.bfloat16))
    rounded_losses, rounded_gradient = outcome(task_on(device))
    torch.testing.assert_close(rounded_losses, losses, rtol=0.02, atol=0)
    assert 0 < (rounded_gradient.cpu() - gradient).norm() < 0.05 * gradient.norm()


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "transformer"])
def test_an_lstm_stays_in_float32(captioner, kind, device):
    task, seen = task_of(captioner({"model.kind": kind}), device), set()
    for module in task.model.modules():
        if isinstance(module, torch.nn.LSTM):
            module.register_forward_hook(lambda module, inputs, outputs: seen.add(outputs[0].dtype))
    with torch.autocast(device.type, torch.bfloat16):
        task.losses(first_batch(task))
    assert seen == {torch.float32}


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize("kind", ["lstm_c", "transformer"])
@pytest.mark.parametrize("loss", ["imagined_loss", "policy_loss"])
def test_imagined_and_self_critical_losses_reach_the_image_weights_in_bfloat16(captioner, kind, loss, device):
    task = task_of(captioner({"model.kind": kind, "train.imagined": {"batch_size": 4}}), device)
    model = task.model
    if loss == "policy_loss":
        task = SelfCriticalTask(task, schema.SelfCritical(), schema.Decode(max_words=6))
    with torch.autocast(device.type, torch.bfloat16):
        losses = task.losses(first_batch(task))
    losses[loss].backward()
    gradient = (model.image_input if kind == "lstm_c" else model.pooled).weight.grad
    assert gradient.isfinite().all() and gradient.any()


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_a_training_resumes_on_the_cpu(task_on, tmp_path, device):
    task = task_on(device)
    begun = fit(task, SETTINGS, tmp_path, 0, task.worker, Observer())
    task = task_on(CPU)
    history = fit(task, SETTINGS.model_copy(update={"epochs": 3}), tmp_path, 0, task.worker, Observer())
    assert (history[:2], len(history)) == (begun, 3)


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize("method", ["greedy", "beam", "constrained"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_decodes_as_each_image_does_alone_on_the_cpu(captioner, kind, method, device):
    def captions(rows, device):
        images = stage.image_inputs(device)(np.array(rows))
        detected = torch.tensor([[0.9]] * len(rows), device=device)
        return [caption.text for caption in decode(model.to(device), images, settings, detected)]

    stage = captioner({"model.kind": kind})
    model, settings = task_of(stage, CPU).model, schema.Decode(method=method, max_words=6)
    assert captions(range(4), device) == [captions([row], CPU)[0] for row in range(4)]


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_a_backbone_made_ready_for_a_device_gives_the_plain_ones_features(tmp_path, device):
    from novelcap.vision.backbones import build
    from novelcap.vision.saved_backbone import for_inference

    paths, rng = [tmp_path / f"{number}.png" for number in range(5)], np.random.default_rng(0)
    for path in paths:
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(path)
    backbone = build(schema.Backbone(name="timm/test_resnet", image_size=64, grid=2))
    expected = extract(backbone, backbone.preprocessing, paths, CPU)[0]
    found = extract(for_inference(copy.deepcopy(backbone), device), backbone.preprocessing, paths, device)[0]
    for ours, theirs in zip(found, expected, strict=True):
        assert np.linalg.norm(ours.astype(float) - theirs) < 0.05 * np.linalg.norm(theirs.astype(float))
