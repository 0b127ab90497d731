"""The prefix tree of a model's spellings, through which every search moves a token at a time.

A node is a word or the beginning of one. A word's node has the word's own number, and the other nodes follow. If each
word is one token, the nodes are just the words.

A word is known to be over only when the next token begins another, since "skate" may yet become "skateboard". A token
that can go on with the current word always does so: "hot" and "dog" are the name "hot dog", if there is one.
"""

from collections.abc import Iterable
from functools import lru_cache

import torch
from torch import Tensor

from novelcap.data.vocabulary import SPECIAL
from novelcap.models.spelling import Spelling


class WordTree:
    """Its tensors have a value for each node. A `parent` of -1 marks a word's first token."""

    def __init__(self, spelling: Spelling, device: torch.device) -> None:
        self.flat = spelling.by_word
        words = range(len(SPECIAL), len(spelling.tokens))
        paths = [tuple(tokens) for tokens in spelling.tokens]
        node_of = {paths[word]: word for word in reversed(words)}
        below = []  # pairs of a node and a word that it leads to
        for word in words:
            for length in range(1, len(paths[word])):
                beginning = paths[word][:length]
                if beginning not in node_of:
                    node_of[beginning] = len(paths)
                    paths.append(beginning)
                below.append((node_of[beginning], word))
        self._phrases = _phrases_within_names(spelling, node_of)
        below += [(node_of[paths[node][:end]], node) for node in self._phrases for end in range(1, len(paths[node]))]

        def tensor(values: Iterable[int]) -> Tensor:
            return torch.tensor(list(values), dtype=torch.long, device=device)

        self.depth = max(1, *(len(paths[word]) for word in words))
        parents = [node_of[path[:-1]] if len(path) > 1 else -1 for path in paths[len(SPECIAL) :]]
        self.parent = tensor([-1] * len(SPECIAL) + parents)
        self.token = tensor(path[-1] if path else 0 for path in paths)
        self.is_whole = torch.zeros(len(paths), dtype=torch.bool, device=device)
        self.is_whole[[*(word for word, tokens in enumerate(spelling.tokens) if tokens), *self._phrases]] = True
        self._above, self._below = tensor(node for node, _ in below), tensor(word for _, word in below)
        twins = [node for node in range(len(SPECIAL), len(paths)) if paths[node][1:] and paths[node][-1:] in node_of]
        self._twins, self._first_of_twins = tensor(twins), tensor(node_of[paths[node][-1:]] for node in twins)

    def __len__(self) -> int:
        return len(self.parent)

    def leading_to(self, words: Tensor) -> Tensor:
        """(..., nodes) marks of words, widened to the nodes on the way to them."""
        if self.flat:
            return words
        return words.float().index_add(-1, self._above, words[..., self._below].float()) > 0

    def steps_from(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """For (batch,) nodes, the (batch, nodes) that would go on with their words, and those that would begin one."""
        going_on = self.parent == nodes[:, None]
        taken = going_on.new_zeros(going_on.shape, dtype=torch.float)
        taken.index_add_(1, self._first_of_twins, going_on[:, self._twins].float())
        return going_on, (self.parent < 0) & (taken == 0)

    def words(self, captions: Tensor) -> list[list[int]]:
        """The words of finished captions (batch, places), which are padded at the left."""
        paddings = (captions < len(SPECIAL)).sum(1).tolist()
        nodes = [caption[padding:] for caption, padding in zip(captions.tolist(), paddings, strict=True)]
        if not self._phrases:
            return nodes
        return [[word for node in caption for word in self._phrases.get(node, [node])] for caption in nodes]


@lru_cache(maxsize=2)
def tree_of(spelling: Spelling, device: torch.device) -> WordTree:
    with torch.inference_mode(False):  # self-critical training may come to use it
        return WordTree(spelling, device)


def _phrases_within_names(spelling: Spelling, node_of: dict[tuple[int, ...], int]) -> dict[int, list[int]]:
    """The nodes that are no word but several, with those words: "ice cream" need not go on to "ice cream cone"."""
    vocabulary, phrases = spelling.vocabulary, {}
    for name in vocabulary.novel:
        parts = vocabulary.encode(vocabulary.words[name].split("_"))
        for count in range(2, len(parts)):
            node = node_of.get(tuple(token for word in parts[:count] for token in spelling.tokens[word]), -1)
            if node >= len(vocabulary) and set(parts[:count]).isdisjoint(vocabulary.novel):
                phrases[node] = parts[:count]
    return phrases
