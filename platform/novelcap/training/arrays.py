"""Per-image arrays that stay on disk, shared by every process on a node."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from novelcap.devices import to_device


class Rows:
    """Memory-mapped arrays laid end to end, read by row as float32."""

    def __init__(self, parts: Sequence[np.ndarray], device: torch.device) -> None:
        self.parts, self.device = [np.asarray(part) for part in parts], device
        self.shape = (sum(map(len, parts)), *parts[0].shape[1:])
        self._resident: Tensor | None = None

    def keep_on_device(self) -> "Rows":
        """Copies the rows to the GPU if they take under a quarter of its free memory."""
        if (
            self.device.type == "cuda"
            and sum(part.nbytes for part in self.parts) < torch.cuda.mem_get_info(self.device)[0] / 4
        ):
            chunks = (part[start : start + 4096] for part in self.parts for start in range(0, len(part), 4096))
            self._resident = torch.cat([torch.tensor(chunk, device=self.device) for chunk in chunks])
        return self

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        if self._resident is not None:
            return self._resident[to_device(rows, self.device)].float()
        gathered, start = np.empty((len(rows), *self.shape[1:]), self.parts[0].dtype), 0
        for part in self.parts:
            inside = (rows >= start) & (rows < start + len(part))
            gathered[inside] = part[rows[inside] - start]
            start += len(part)
        return to_device(gathered, self.device).float()

    def sample(self, rows: np.ndarray, at_most: int = 2000) -> Tensor:
        """Evenly spaced rows: enough to estimate a mean and a deviation."""
        return self[rows[:: -(-len(rows) // at_most)]]


class Labels:
    """Each row's set of labels."""

    def __init__(self, sets: dict[int, list[int]], width: int) -> None:
        self.sets, self.width = sets, width

    def dense(self, rows: np.ndarray, device: torch.device) -> Tensor:
        """(rows, width) of 0 and 1."""
        ones = [at * self.width + label for at, row in enumerate(rows.tolist()) for label in self.sets[row]]
        flat = torch.zeros(len(rows) * self.width, device=device)
        return flat.index_fill_(0, to_device(np.array(ones, dtype=np.int64), device), 1).view(len(rows), self.width)

    def shares(self, rows: np.ndarray) -> Tensor:
        """(width,) the smoothed share of `rows` that have each label."""
        labels = np.array([label for row in rows.tolist() for label in self.sets[row]], dtype=np.int64)
        return torch.tensor((np.bincount(labels, minlength=self.width) + 0.5) / (len(rows) + 1), dtype=torch.float32)


def chunks(rows: np.ndarray, size: int = 2048) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))
