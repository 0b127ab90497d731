"""How much of a step is matrix products, and how fast this machine does nothing else."""

from collections.abc import Callable

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measure import timed
from benchmarks.options import sized
from novelcap.devices import mixed_precision


def product_rate(device: torch.device) -> float:
    """Operations a second in a large square product, at the precision that training uses. The best of ten."""
    side = sized(8192 if device.type == "cuda" else 2048, 256)
    square = torch.randn(side, side, device=device)
    with mixed_precision(device):
        square = square.to((square @ square).dtype)
    return 2 * side**3 / min(timed(lambda: square @ square)[0] for _ in range(10))


class _Calls(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self.count += not operation.is_view
        return operation(*arguments, **(keywords or {}))


def kernel_calls(action: Callable[[], object]) -> int:
    """PyTorch's operators that it calls, apart from views. On a GPU most of them launch a kernel."""
    with _Calls() as calls:
        action()
    return calls.count


def operations(action: Callable[[], object]) -> int:
    """Those of its matrix products."""

    def accumulating(total: torch.Size, left: torch.Size, right: torch.Size, **_: object) -> int:
        return 2 * left[0] * left[1] * right[1]

    counter = FlopCounterMode(display=False, custom_mapping={torch.ops.aten.addmm_: accumulating})
    # The counter cannot see into the fused LSTMs. Without them, PyTorch computes the same by plain products.
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        torch.backends.cudnn.flags(enabled=False),
        counter,
    ):
        action()
    return counter.get_total_flops()
