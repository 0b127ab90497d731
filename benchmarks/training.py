"""An LSTM-C training step at the paper's sizes, with the text loss. On a GPU, a whole epoch of held-out COCO's size.

It needs neither Ray nor MLflow.
"""

from itertools import islice

import numpy as np
import torch
from torch import Tensor

from benchmarks import generated
from benchmarks.arithmetic import kernel_calls, operations, product_rate
from benchmarks.measure import report, report_rates, timed
from benchmarks.options import sized
from benchmarks.paper_model import COPIED, FEATURES, WORDS, Plain, paper_model
from novelcap.config.schema import CaptionerTraining
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import SPECIAL
from novelcap.models.contract import Images
from novelcap.training.arrays import Labels, Rows
from novelcap.training.batches import TextMix
from novelcap.training.captioner_data import CaptionerData
from novelcap.training.captioning import CaptionerTask
from novelcap.training.loop import make_optimizer, train_step
from novelcap.training.workers import Worker


def main() -> None:
    worker, rng = Worker(), np.random.default_rng(0)
    device, on_gpu = worker.device, worker.device.type == "cuda"
    count, size, plain_steps = sized((351_000, 1024, 20) if on_gpu else (1024, 1024, 1), (64, 16, 1))
    captions = Sentences.of((each + len(SPECIAL) for each in generated.sentences(count, WORDS - 3, rng)), 20)
    arrays = [rng.random((count // 5 + 1, width), np.float32).astype(np.float16) for width in (FEATURES, COPIED)]
    features, objects = (Rows([array], device).keep_on_device() for array in arrays)
    rows, everything = np.arange(count) // 5, np.arange(count)
    data = CaptionerData(
        lambda at: Images(features[at], objects[at]),
        captions,
        rows,
        everything,
        TextMix([captions], [1.0]),
        everything[:0],
        Labels({}, 0),
    )
    settings = CaptionerTraining(batch_size=size, text_batch_size=size)

    def task_of(dropout: float) -> CaptionerTask:
        return CaptionerTask(paper_model(device, dropout), data, settings, worker, lambda model: dict)

    def padded(chosen: np.ndarray) -> Tensor:
        words, real = captions.padded(chosen)
        return torch.from_numpy(np.where(real, words, -100)).to(device)

    def plain_loss(model: Plain, pairs: np.ndarray, text: np.ndarray) -> Tensor:
        images = (torch.from_numpy(array[rows[pairs]]).to(device).float() for array in arrays)
        return (model.pair_loss(*images, padded(pairs)) + model.text_loss(padded(text))) / len(pairs)

    task, few = task_of(0.0), everything[:16]
    losses = [sum(task.losses({"pair_loss": few, "text_loss": few}).values()), plain_loss(Plain(task.model), few, few)]
    weights = [weight for weight in task.model.parameters() if weight.requires_grad]
    torch.testing.assert_close(*losses, rtol=1e-3, atol=0)
    for ours, plain in zip(*(torch.autograd.grad(loss, weights) for loss in losses), strict=True):
        assert torch.cosine_similarity(ours.flatten(), plain.flatten(), dim=0) > 0.999

    task = task_of(0.5)
    moving = {name: each for name, each in task.model.named_parameters() if each.requires_grad}
    optimizer = make_optimizer(moving, settings)

    def epoch(steps: int | None = None) -> None:
        for batch in islice(task.batches(rng), steps):
            train_step(task, batch, optimizer, settings, worker)

    # Counting is slow, so on a GPU a part of the epoch stands for the whole. It also warms up.
    counted = min(task.steps_per_epoch, 64)
    products = operations(lambda: epoch(counted)) / counted
    calls = kernel_calls(lambda: epoch(1))
    report("a step", f"{products / 1e9:,.0f} GFLOP of matrix products, in {calls} kernel calls")
    seconds, _ = timed(epoch)
    rate = products * task.steps_per_epoch / seconds
    ceiling = product_rate(device)

    plain = Plain(paper_model(device, 0.5))
    adam = torch.optim.Adam(plain.parameters(), settings.rate)

    def plain_epoch(steps: int) -> None:
        for _ in range(steps):
            adam.zero_grad()
            plain_loss(plain, *(rng.choice(count, size, replace=False) for _ in range(2))).backward()
            torch.nn.utils.clip_grad_norm_(plain.parameters(), 10)
            adam.step()

    if on_gpu:
        plain_epoch(1)
    baseline = plain_steps * size / timed(lambda: plain_epoch(plain_steps))[0]
    report_rates(f"training, batch {size}, {device.type}", "captions/s", count / seconds, baseline, 3)
    figures = f"{rate / 1e9:,.0f} against {ceiling / 1e9:,.0f} GFLOP/s"
    report("its share of the matrix-product rate", figures, f"{rate / ceiling:.0%}")
    if on_gpu:
        report(f"an epoch on {torch.cuda.get_device_name()}", f"{seconds:.1f} s", "", "4 s on an H100", seconds <= 4)


if __name__ == "__main__":
    main()
