"""What no search may say, and the unfinished captions that it applies that to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from novelcap.config.schema import Decode
from novelcap.data.vocabulary import END, START, UNKNOWN
from novelcap.decoding.word_tree import tree_of
from novelcap.models.contract import Captioner
from novelcap.models.spelling import spelling_of

# A form counts as used if the text has it this often, as a share of the object's commonest form.
_USED_SHARE = 0.02


class Rules:
    """The bans of a job's `decode` section, for one model. They are about whole words, however those are spelt."""

    def __init__(self, settings: Decode, model: Captioner, device: torch.device) -> None:
        self.settings, self.device, vocabulary = settings, device, model.setup.vocabulary
        self.tree = tree_of(spelling_of(model), device)
        self.steps = settings.max_words * self.tree.depth  # the most tokens of a caption
        self.count = len(vocabulary.objects)
        # (nodes,) the novel object that a word is a form of. Other words get one past the last object.
        self.object_of = torch.full((len(self.tree),), self.count, device=device)
        # (nodes,) the forms that constrained search may force.
        self.is_mention = torch.zeros(len(self.tree), dtype=torch.bool, device=device)
        self.never = ~self.tree.is_whole
        self.never[[START, UNKNOWN]] = True
        counts = np.maximum(vocabulary.text_counts, vocabulary.paired_counts)
        for number, (name, forms) in enumerate(vocabulary.objects.items()):
            self.object_of[forms] = number
            mentions = vocabulary.mentions[name]
            floor = max(1, _USED_SHARE * counts[mentions].max())
            used = [form for form in mentions if counts[form] >= floor] or mentions[:1]
            self.is_mention[used] = True
            if settings.method == "constrained":
                self.never[[form for form in mentions if form not in used]] = True
        self.novel = torch.tensor(vocabulary.novel, dtype=torch.long, device=device)
        self.and_, self.a = (vocabulary.index.get(word, -1) for word in ("and", "a"))

    def empty_drafts(self, count: int, forbidden: Tensor | None = None) -> "Drafts":
        """`forbidden` (count, objects + 1) marks the objects that each may not name. The last column is a dummy."""
        if forbidden is None:
            forbidden = torch.zeros(count, self.count + 1, dtype=torch.bool, device=self.device)
        words = torch.full((count, self.settings.max_words), START, device=self.device)
        nothing = None if self.tree.flat else forbidden.new_zeros(count, len(self.tree))
        return Drafts(self, words, forbidden, nothing)

    def banned_after(self, words: Tensor, forbidden: Tensor) -> Tensor:
        """(batch, nodes) the words that may not follow `words` (batch, places), which are padded at the left."""
        settings, banned = self.settings, self.never.repeat(len(words), 1)
        banned[:, END] = words[:, -1] == START
        if settings.ban_previous:
            banned.scatter_(1, words[:, -1:], True)
        size = settings.ban_repeats
        if size and words.shape[1] >= size:
            phrases = words.unfold(1, size, 1)
            begun_again = (phrases[:, :, :-1] == words[:, None, 1 - size :]).all(2)
            banned.scatter_(1, phrases[:, :, -1].where(begun_again, START), True)
        if settings.ban_echo:
            banned.scatter_(1, self._echoes(words), True)
        if settings.name_once:
            forbidden = forbidden.scatter(1, self.object_of[words], True)
        banned[:, self.novel] |= forbidden[:, self.object_of[self.novel]]
        return banned

    def _echoes(self, words: Tensor) -> Tensor:
        """(batch, 1): X after "X and" or "X and a", and elsewhere the start token, which is banned anyway."""
        third, second, last = torch.nn.functional.pad(words, (3, 0), value=START)[:, -3:].unbind(1)
        echo = second.where(last == self.and_, third.where((second == self.and_) & (last == self.a), START))
        return echo[:, None]


@dataclass
class Drafts:
    """A batch of unfinished captions."""

    rules: Rules
    words: Tensor  # (batch, max_words), padded at the left with the start token. The last may be a word's beginning
    forbidden: Tensor  # (batch, objects + 1)
    banned_now: Tensor | None  # (batch, nodes) what the last word may not turn out as. None if words are tokens

    @property
    def last_tokens(self) -> Tensor:
        return self.rules.tree.token[self.words[:, -1]]

    @property
    def lengths(self) -> Tensor:
        return (self.words != START).sum(1)

    @cached_property
    def banned_next(self) -> Tensor:
        """(batch, nodes) the words that may not come next, if the last word ends here."""
        return self.rules.banned_after(self.words, self.forbidden)

    def allowed(self, log_probabilities: Tensor) -> Tensor:
        """From the model's (batch, tokens) to (batch, nodes), with minus infinity for each step that is not allowed."""
        tree = self.rules.tree
        if self.banned_now is None:
            return log_probabilities.float().masked_fill_(self.banned_next, -torch.inf)
        going_on, beginning = tree.steps_from(self.words[:, -1])
        may_end, is_full = ~self.banned_now.gather(1, self.words[:, -1:]), self.words[:, :1] != START
        going_on &= tree.leading_to(~self.banned_now)
        beginning &= tree.leading_to(~self.banned_next) & may_end & ~is_full
        scores = log_probabilities[:, tree.token].float().masked_fill_(~(going_on | beginning), -torch.inf)
        # The longest caption is cut off, at no cost.
        scores[:, END].masked_fill_((may_end & is_full)[:, 0], 0)
        return scores

    def select(self, rows: Tensor) -> "Drafts":
        banned_now = None if self.banned_now is None else self.banned_now[rows]
        return Drafts(self.rules, self.words[rows], self.forbidden[rows], banned_now)

    def after(self, rows: Tensor, nodes: Tensor) -> "Drafts":
        """The drafts in `rows`, which may repeat, each moved on to its node."""
        moved, begins_word = self.select(rows), self.rules.tree.parent[nodes, None] < 0
        earlier = moved.words[:, 1:].where(begins_word, moved.words[:, :-1])
        moved.words = torch.cat([earlier, nodes[:, None]], dim=1)
        if moved.banned_now is not None:
            moved.banned_now = self.banned_next[rows].where(begins_word, moved.banned_now)
        return moved
