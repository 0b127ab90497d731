"""The words that no decoder may choose."""

import torch
from torch import Tensor

from novelcap.config.schema import Decode
from novelcap.data.vocabulary import START, UNKNOWN
from novelcap.models.contract import Images, Setup


class Rules:
    def __init__(self, settings: Decode, setup: Setup, device: torch.device) -> None:
        self.settings, vocabulary = settings, setup.vocabulary
        self.count = len(vocabulary.objects)
        # (vocabulary,) the novel object that a word is a form of. Other words get one past the last object.
        self.object_of = torch.full((len(vocabulary),), self.count, device=device)
        self.is_mention = torch.zeros(len(vocabulary), dtype=torch.bool, device=device)
        for number, (name, forms) in enumerate(vocabulary.objects.items()):
            self.object_of[forms] = number
            self.is_mention[vocabulary.mentions[name]] = True
        self.novel = torch.tensor(vocabulary.novel, dtype=torch.long, device=device)

    def nothing_closed(self, images: Images) -> Tensor:
        """(batch, objects + 1): the objects that a caption may not name (again). The last column is a dummy."""
        return torch.zeros(len(images.features), self.count + 1, dtype=torch.bool, device=images.features.device)

    def after(self, closed: Tensor, words: Tensor) -> Tensor:
        return closed.scatter(1, self.object_of[words, None], True) if self.settings.name_once else closed

    def allowed(self, log_probabilities: Tensor, previous: Tensor, closed: Tensor) -> Tensor:
        """`log_probabilities` (batch, vocabulary), changed in place so that banned words have minus infinity."""
        log_probabilities[:, START] = log_probabilities[:, UNKNOWN] = -torch.inf
        if self.settings.ban_previous:
            log_probabilities.scatter_(1, previous[:, None], -torch.inf)
        banned = closed[:, self.object_of[self.novel]]
        log_probabilities[:, self.novel] = log_probabilities[:, self.novel].masked_fill(banned, -torch.inf)
        return log_probabilities
