"""The words that no decoder may choose."""

import numpy as np
import torch
from torch import Tensor

from novelcap.config.schema import Decode
from novelcap.data.vocabulary import END, START, UNKNOWN
from novelcap.models.contract import Images, Setup

# A form counts as used if the text has it this often, as a share of the object's commonest form.
_USED_SHARE = 0.02


class Rules:
    def __init__(self, settings: Decode, setup: Setup, device: torch.device) -> None:
        self.settings, vocabulary = settings, setup.vocabulary
        self.count = len(vocabulary.objects)
        # (vocabulary,) the novel object that a word is a form of. Other words get one past the last object.
        self.object_of = torch.full((len(vocabulary),), self.count, device=device)
        # (vocabulary,) the forms that constrained search may force, and those that it never uses.
        self.is_mention = torch.zeros(len(vocabulary), dtype=torch.bool, device=device)
        self.is_unused = torch.zeros_like(self.is_mention)
        counts = np.maximum(vocabulary.text_counts, vocabulary.paired_counts)
        for number, (name, forms) in enumerate(vocabulary.objects.items()):
            self.object_of[forms] = number
            mentions = vocabulary.mentions[name]
            floor = max(1, _USED_SHARE * counts[mentions].max())
            used = [form for form in mentions if counts[form] >= floor] or mentions[:1]
            self.is_mention[used] = True
            if settings.method == "constrained":
                self.is_unused[[form for form in mentions if form not in used]] = True
        self.novel = torch.tensor(vocabulary.novel, dtype=torch.long, device=device)
        self.and_, self.a = (vocabulary.index.get(word, -1) for word in ("and", "a"))

    def nothing_closed(self, images: Images) -> Tensor:
        """(batch, objects + 1): the objects that a caption may not name (again). The last column is a dummy."""
        return torch.zeros(len(images.features), self.count + 1, dtype=torch.bool, device=images.features.device)

    def after(self, closed: Tensor, words: Tensor) -> Tensor:
        return closed.scatter(1, self.object_of[words, None], True) if self.settings.name_once else closed

    def allowed(self, log_probabilities: Tensor, so_far: Tensor, closed: Tensor) -> Tensor:
        """`log_probabilities` (batch, vocabulary), changed in place so that banned words have minus infinity.

        `so_far` (batch, words) holds each caption up to here.
        """
        log_probabilities[:, START] = log_probabilities[:, UNKNOWN] = -torch.inf
        if not so_far.shape[1]:
            log_probabilities[:, END] = -torch.inf
        if self.settings.ban_previous:
            log_probabilities.scatter_(1, so_far[:, -1:], -torch.inf)
        size = self.settings.ban_repeats
        if size and so_far.shape[1] >= size:
            phrases = so_far.unfold(1, size, 1)
            begun_again = (phrases[:, :, :-1] == so_far[:, None, 1 - size :]).all(2)
            log_probabilities.scatter_(1, phrases[:, :, -1].where(begun_again, START), -torch.inf)
        if self.settings.ban_echo:
            log_probabilities.scatter_(1, self._echoes(so_far), -torch.inf)
        banned = closed[:, self.object_of[self.novel]] | self.is_unused[self.novel]
        log_probabilities[:, self.novel] = log_probabilities[:, self.novel].masked_fill(banned, -torch.inf)
        return log_probabilities

    def _echoes(self, so_far: Tensor) -> Tensor:
        """(batch, 1): X after "X and" or "X and a", and elsewhere the start token, which is banned anyway."""
        third, second, last = torch.nn.functional.pad(so_far, (3, 0), value=START)[:, -3:].unbind(1)
        echo = second.where(last == self.and_, third.where((second == self.and_) & (last == self.a), START))
        return echo[:, None]
