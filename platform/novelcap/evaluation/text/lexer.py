"""The state machine of Stanford's PTB tokenizer, read from its jar.

The tokenizer's patterns for words, numbers, abbreviations, addresses and so on were compiled by JFlex into one finite
state machine, whose tables are string constants of a class file. Walking those same tables finds the same tokens in
any script, which rewritten patterns could only approach. `tokenizer.py` says what becomes of each match.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from novelcap.evaluation.text import jars

_START = 2  # the state for traditional Treebank 3 tokens, which is the jar's default
_STUCK = -1


class Lexer:
    """Finds the longest match at a position of a text, which it takes as the result of `classify`."""

    def __init__(self, class_file: bytes) -> None:
        tables = [np.array(list(map(ord, text))) for text in _constants(class_file) if len(text) > 1000]
        actions, offsets, *transitions, attributes, classes = tables
        self._classes = _run_lengths(classes).astype(np.uint8)
        self._actions = _run_lengths(actions).tolist()
        self._offsets = (offsets[::2] << 16 | offsets[1::2]).tolist()
        self._transitions = memoryview((_run_lengths(np.concatenate(transitions)) - 1).astype(np.int16))
        self._accepts = (_run_lengths(attributes) & 1).tolist()

    def classify(self, units: np.ndarray) -> bytes:
        """The character class of each UTF-16 code unit."""
        return self._classes[units].tobytes()

    def match(self, classes: bytes, start: int) -> tuple[int, int, int]:
        """The number of the match's action, the match's end, and the last position that had to be read."""
        state, action, end = _START, 0, start
        for at in range(start, len(classes)):
            state = self._transitions[self._offsets[state] + classes[at]]
            if state == _STUCK:
                return action, end, at
            if self._accepts[state]:
                action, end = self._actions[state], at + 1
        return action, end, len(classes)

    def before_context(self, match: bytes, forward: int, backward: int) -> int:
        """The length of the token in a match of 'token, then context'. Each of the two has its own start state."""
        contexts = {len(match) - length for length in self._accepted(match[::-1], backward)}
        return max(contexts.intersection(self._accepted(match, forward)))

    def _accepted(self, classes: bytes, state: int) -> Iterator[int]:
        """The lengths of the prefixes that lead from `state` to an accepting one."""
        if self._accepts[state]:
            yield 0
        for length, each in enumerate(classes, 1):
            state = self._transitions[self._offsets[state] + each]
            if state == _STUCK:
                return
            if self._accepts[state]:
                yield length


@cache
def lexer() -> Lexer:
    return Lexer(jars.read(jars.TOKENIZER, "edu/stanford/nlp/process/PTBLexer.class"))


def _run_lengths(packed: np.ndarray) -> np.ndarray:
    return np.repeat(packed[1::2], packed[::2])


def _constants(class_file: bytes) -> Iterator[str]:
    """The texts in a class file's constant pool (The Java Virtual Machine Specification, 4.4)."""
    text_tag, sizes = 1, {3: 4, 7: 2, 8: 2, 9: 4, 10: 4, 11: 4, 12: 4}  # by tag, of the kinds that this class has
    at = 10
    for _ in range(int.from_bytes(class_file[8:10]) - 1):
        if class_file[at] == text_tag:
            size = 2 + int.from_bytes(class_file[at + 1 : at + 3])
            # Java writes U+0000 as two bytes.
            yield class_file[at + 3 : at + 1 + size].replace(b"\xc0\x80", b"\0").decode(errors="surrogatepass")
        else:
            size = sizes[class_file[at]]
        at += 1 + size
