"""The GPU's path. What a CPU can show of it runs there too. This folder needs neither Ray nor MLflow."""

import copy
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from helpers import CPU, PAIRED, small_batch, small_model
from novelcap.config import schema
from novelcap.data.sentences import Sentences
from novelcap.decoding.decode import decode
from novelcap.models.contract import Images
from novelcap.models.registry import KINDS
from novelcap.training.arrays import Labels, Rows
from novelcap.training.batches import TextMix
from novelcap.training.captioning import CaptionerData, CaptionerTask
from novelcap.training.detection import DetectorData, DetectorTask
from novelcap.training.loop import Observer, fit, make_optimizer, train_step
from novelcap.training.workers import Worker
from novelcap.vision.detectors import HEADS, Detector
from novelcap.vision.extraction import extract

CUDA = torch.device("cuda")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DEVICES = [CPU, pytest.param(CUDA, marks=needs_gpu)]
CAPTIONERS = [{"kind": kind} for kind in KINDS] + [{"kind": "lstm_c", "gate": "learnt"}]
SETTINGS = schema.CaptionerTraining(epochs=2, batch_size=4, text_batch_size=4, image_batch_size=2, clip=1)


@pytest.fixture(params=[*CAPTIONERS, *HEADS], ids=lambda each: each if each in list(HEADS) else "-".join(each.values()))
def task_on(request, tmp_path):
    """Makes the same captioner's or detector's task on any device."""

    def make(device):
        torch.manual_seed(0)
        if isinstance(request.param, dict):
            return captioner_task(small_model(tmp_path, **request.param), device)
        return detector_task(HEADS[request.param], device)

    return make


def random_rows(device, *shape):
    return Rows([np.random.default_rng(0).random((6, *shape)).astype(np.float16)], device).keep_on_device()


def captioner_task(model, device):
    model.begin_paired_training()
    setup, pairs = model.setup, np.arange(len(PAIRED))
    features, objects = random_rows(device, setup.feature_width), random_rows(device, len(setup.detected_words))
    captions = Sentences.of(map(setup.vocabulary.encode, PAIRED), 20)
    data = CaptionerData(
        lambda rows: Images(features[rows], objects[rows]),
        captions,
        pairs,
        pairs,
        TextMix([captions], [1.0]),
        np.array([4, 5]),
        Labels({row: [row + 3] for row in range(6)}, len(setup.vocabulary)),
    )
    return CaptionerTask(model.to(device).train(), data, SETTINGS, Worker(device=device), lambda model: {})


def detector_task(kind, device):
    head = kind(kind.settings_class(dropout=0), 5, ["dog", "cat", "zebra"])
    torch.nn.init.normal_(head.output.weight)
    features, rows = random_rows(device, *[4] * kind.reads_regions, 5), np.arange(6)
    labels = Labels({row: [row % 3] for row in range(6)}, 3)
    data = DetectorData(rows, labels, lambda batches: (features[each] for each in batches), [2], rows[:0])
    return DetectorTask(Detector(head).to(device), data, Worker(device=device))


def stepper(task):
    optimizer = make_optimizer(
        {name: each for name, each in task.model.named_parameters() if each.requires_grad}, SETTINGS
    )
    return lambda: train_step(task, next(task.batches(np.random.default_rng(0))), optimizer, SETTINGS, task.worker)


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
@pytest.mark.parametrize("kind", KINDS)
def test_an_lstm_stays_in_float32(tmp_path, kind, device):
    task, seen = captioner_task(small_model(tmp_path, kind=kind), device), set()
    for module in task.model.modules():
        if isinstance(module, torch.nn.LSTM):
            module.register_forward_hook(lambda module, inputs, outputs: seen.add(outputs[0].dtype))
    with torch.autocast(device.type, torch.bfloat16):
        task.losses(next(task.batches(np.random.default_rng(0))))
    assert seen == {torch.float32}


@needs_gpu
def test_a_training_on_the_gpu_resumes_on_the_cpu(task_on, tmp_path):
    task = task_on(CUDA)
    begun = fit(task, SETTINGS, tmp_path, 0, task.worker, Observer())
    task = task_on(CPU)
    history = fit(task, SETTINGS.model_copy(update={"epochs": 3}), tmp_path, 0, task.worker, Observer())
    assert (history[:2], len(history)) == (begun, 3)


@needs_gpu
@pytest.mark.parametrize("method", ["greedy", "beam", "constrained"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_gpu_decodes_as_the_cpu_does(tmp_path, kind, method):
    model, settings = small_model(tmp_path, kind=kind), schema.Decode(method=method, max_words=6)
    images, detected = small_batch(model)[0], torch.tensor([[0.9, 0.0]] * 4)
    expected = decode(model, images, settings, detected)
    found = decode(model.to(CUDA), Images(*(part.to(CUDA) for part in images)), settings, detected.to(CUDA))
    assert [each.text for each in found] == [each.text for each in expected]


@needs_gpu
def test_the_gpu_extracts_the_cpus_features(tmp_path):
    from novelcap.vision.backbones import build
    from novelcap.vision.saved_backbone import for_inference

    paths, rng = [tmp_path / f"{number}.png" for number in range(5)], np.random.default_rng(0)
    for path in paths:
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(path)
    backbone = build(schema.Backbone(name="timm/test_resnet", image_size=64, grid=2))
    expected, found = (
        extract(for_inference(copy.deepcopy(backbone), device), backbone.preprocessing, paths, device)[0]
        for device in (CPU, CUDA)
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert np.linalg.norm(ours.astype(float) - theirs) < 0.05 * np.linalg.norm(theirs.astype(float))
