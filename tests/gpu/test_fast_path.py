"""The GPU's path. What a CPU can show of it runs there too.

`make test-gpu` runs this folder without tests/conftest.py and helpers.py, on machines that have neither Ray nor MLflow.
"""

import copy
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from novelcap.checks import generated
from novelcap.checks.steps import training_step
from novelcap.config import schema
from novelcap.decoding.decode import decode
from novelcap.models.registry import KINDS
from novelcap.training.loop import Observer, fit
from novelcap.training.self_critical import SelfCriticalTask
from novelcap.vision.detectors import HEADS, Detector
from novelcap.vision.extraction import extract

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = [CPU, pytest.param(CUDA, marks=needs_gpu)]
CAPTIONERS = [{"kind": kind} for kind in KINDS] + [{"kind": "lstm_c", "gate": "learnt"}]
SETTINGS = schema.CaptionerTraining(epochs=2, batch_size=4, text_batch_size=4, image_batch_size=2, clip=1)
SHAPES = generated.Shapes()


@pytest.fixture(params=[*CAPTIONERS, *HEADS], ids=lambda each: each if each in list(HEADS) else "-".join(each.values()))
def task_on(request):
    """Makes the same captioner's or detector's task on any device."""

    def make(device):
        if isinstance(request.param, dict):
            return generated.captioner_task(small_model(**request.param), SETTINGS, SHAPES, device)
        kind = HEADS[request.param]
        head = kind(kind.settings_class(dropout=0, train={"batch_size": 6}), 5, ["dog", "cat", "zebra"])
        return generated.detector_task(randomized(Detector(head)), (4, 5) if kind.reads_regions else (5,), device)

    return make


def small_model(**settings):
    without_dropout = {"dropout": 0, "noc": {"image_dropout": 0}}
    without_dropout["transformer"] = {"width": 8, "heads": 2, "dropout": 0, "image_dropout": 0}
    return randomized(generated.captioner(schema.Model(embedding=8, hidden=16, **without_dropout | settings), SHAPES))


def randomized(model):
    """So that no term can hide behind a weight that starts at zero."""
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model


def stepper(task):
    return training_step(task, SETTINGS, task.worker.device).run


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
    step = stepper(task_on(device))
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
        losses = stepper(task)()
        return losses.cpu(), torch.cat([each.grad.flatten() for each in task.model.parameters() if each.requires_grad])

    losses, gradient = outcome(task_on(CPU))
    monkeypatch.setattr("novelcap.training.loop.mixed_precision", lambda on: torch.autocast(on.type, torch.bfloat16))
    rounded_losses, rounded_gradient = outcome(task_on(device))
    torch.testing.assert_close(rounded_losses, losses, rtol=0.02, atol=0)
    assert 0 < (rounded_gradient.cpu() - gradient).norm() < 0.05 * gradient.norm()


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "transformer"])
def test_an_lstm_stays_in_float32(kind, device):
    task, seen = generated.captioner_task(small_model(kind=kind), SETTINGS, SHAPES, device), set()
    for module in task.model.modules():
        if isinstance(module, torch.nn.LSTM):
            module.register_forward_hook(lambda module, inputs, outputs: seen.add(outputs[0].dtype))
    with torch.autocast(device.type, torch.bfloat16):
        task.losses(next(task.batches(np.random.default_rng(0))))
    assert seen == {torch.float32}


@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize("kind", ["lstm_c", "transformer"])
@pytest.mark.parametrize("loss", ["imagined_loss", "policy_loss"])
def test_imagined_and_self_critical_losses_reach_the_image_weights_in_bfloat16(kind, loss, device):
    settings = SETTINGS.model_copy(update={"imagined": schema.Imagined(batch_size=4)})
    task = generated.captioner_task(model := small_model(kind=kind), settings, SHAPES, device)
    if loss == "policy_loss":
        task = SelfCriticalTask(task, schema.SelfCritical(), schema.Decode(max_words=6))
    with torch.autocast(device.type, torch.bfloat16):
        losses = task.losses(next(task.batches(np.random.default_rng(0))))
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
def test_a_batch_decodes_as_each_image_does_alone_on_the_cpu(kind, method, device):
    def captions(rows, device):
        images = generated.ImageInputs(4, SHAPES, device)(np.array(rows))
        detected = torch.tensor([[0.9, 0.0]] * len(rows), device=device)
        return [each.text for each in decode(model.to(device), images, settings, detected)]

    model, settings = small_model(kind=kind), schema.Decode(method=method, max_words=6)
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
