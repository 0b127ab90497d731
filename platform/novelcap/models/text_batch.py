"""From padded sentences to the `Text` that a captioner reads."""

import numpy as np
import torch

from novelcap.data.vocabulary import START
from novelcap.devices import to_device
from novelcap.models.contract import Text


def text_batch(words: np.ndarray, real: np.ndarray, device: torch.device, start: int = START) -> Text:
    """Indexes are made on the host, so that the step itself never waits for the device."""
    inputs = np.concatenate([np.full((len(words), 1), start), words[:, :-1]], axis=1)
    positions = np.flatnonzero(real)
    return Text(*(to_device(part, device) for part in (inputs, words[real], positions, positions // real.shape[1])))
