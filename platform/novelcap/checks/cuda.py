"""Whether PyTorch can use a GPU here, and what to do if it cannot.

Ray counts GPUs through NVIDIA's management library, which says nothing of PyTorch. Only running a kernel proves one.
"""

import os
from pathlib import Path

import torch

# Where GKE mounts the driver. NVIDIA's own images have it on their library path, and a plain image does not.
GKE_LIBRARIES = Path("/usr/local/nvidia/lib64")
# The oldest Linux driver for each major version of CUDA.
_DRIVERS = {"12": 525, "13": 580}
_OLDER_BUILD = "install the CUDA 12.6 build of this torch and torchvision (https://pytorch.org/get-started/locally)"


def card_count() -> int:
    """The GPUs that this process is meant to have, whether or not CUDA works."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return torch.cuda.device_count()
    # Without the driver's libraries PyTorch counts none, but the device files are still there.
    return torch.cuda.device_count() or len(list(Path("/dev").glob("nvidia[0-9]*")))


def cuda_problem(card: int = 0) -> str | None:
    """The cause and the mend, or None if a kernel runs on that card."""
    try:
        torch.ones(1, device=f"cuda:{card}").add(1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return explain(str(error))
    return None


def explain(message: str) -> str:
    """From the words of PyTorch's error to its cause and mend."""
    built = torch.version.cuda or ""
    oldest = _DRIVERS.get(built.partition(".")[0])
    driver = f"NVIDIA driver {oldest} or later" if oldest else "a current NVIDIA driver"
    if "not compiled with CUDA" in message:
        return "This build of PyTorch has no CUDA. Install the CUDA build of the same torch and torchvision."
    if "driver on your system is too old" in message:
        return f"The NVIDIA driver is too old for PyTorch's CUDA {built}. Install {driver}, or {_OLDER_BUILD}."
    if "no kernel image" in message:
        return f"PyTorch's CUDA {built} build has no code for this card. For a V100 or a P100, {_OLDER_BUILD}."
    if "Found no NVIDIA driver" in message:
        if (GKE_LIBRARIES / "libcuda.so.1").exists():
            return f"CUDA cannot find the driver's libraries. Add {GKE_LIBRARIES} to LD_LIBRARY_PATH, as GKE needs."
        return f"CUDA finds no NVIDIA driver. Install {driver}; in a container, pass the GPUs in (--gpus all)."
    if "out of memory" in message or "busy or unavailable" in message:
        return "CUDA finds the card full, or held by another program. See what `nvidia-smi` lists on it."
    if "No CUDA GPUs" in message or "invalid device ordinal" in message:
        return "CUDA does not see this GPU. Check CUDA_VISIBLE_DEVICES, and the --num-gpus that Ray was started with."
    first_line = message.strip().partition("\n")[0]
    return f"CUDA fails: {first_line.rstrip('.')}. Check that `nvidia-smi` works there and shows {driver}."
