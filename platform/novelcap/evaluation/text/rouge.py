"""ROUGE-L with pycocoevalcap's definition, several times faster."""

from collections.abc import Sequence

_BETA_SQUARED = 1.2**2


def rouge_l(caption: str, references: Sequence[str]) -> float:
    """An F-score of the longest common subsequence, from the best precision and the best recall of any reference."""
    words = caption.split(" ")
    places: dict[str, int] = {}
    for at, word in enumerate(words):
        places[word] = places.get(word, 0) | 1 << at
    precision = recall = 0.0
    for reference in references:
        others = reference.split(" ")
        # The bit-parallel longest common subsequence (Hyyrö, 2004): its length is the number of cleared bits.
        row = everything = (1 << len(words)) - 1
        for word in others:
            matches = row & places.get(word, 0)
            row = ((row + matches) | (row - matches)) & everything
        common = len(words) - row.bit_count()
        precision, recall = max(precision, common / len(words)), max(recall, common / len(others))
    return (1 + _BETA_SQUARED) * precision * recall / (recall + _BETA_SQUARED * precision) if precision else 0.0
