"""Word vectors from GloVe's text or word2vec's binary form, packed or not, keeping only the words asked for."""

import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from novelcap.errors import UserError, examples
from novelcap.storage.text_files import is_system_file, open_bytes, stream_lines

Row = tuple[int, str, str | bytes]  # its number, its word, and its values as the file has them
_PROGRAMS_OWN = (".bin", ".kv", ".model", ".npy", ".npz", ".pt", ".pkl", ".safetensors")
_SPELLINGS_SHOWN = 4


def glove_file(path: Path) -> Path:
    """The file on disk: `path` itself, or the archive in `glove.6B.zip/glove.6B.300d.txt`."""
    file = path.parent if path.parent.suffix.lower() == ".zip" else path
    if not file.is_file():
        raise UserError(
            f"Cannot find the word vectors {file}. Run `novelcap fetch glove`, or check --data and data.glove."
        )
    return file


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    file = glove_file(path)
    with open_bytes(file) as stored:
        if file.suffix.lower() != ".zip":
            yield stored
            return
        try:
            with zipfile.ZipFile(stored) as archive:
                names = (name for name in archive.namelist() if not name.endswith("/"))
                members = [name for name in names if not is_system_file(Path(name).name)]
                wanted = [name for name in members if file == path or Path(name).name == path.name]
                if len(wanted) != 1:
                    raise UserError(
                        f"{file} holds {examples(members, 6)}. Name one, as in data.glove: {file.name}/NAME."
                    )
                with archive.open(wanted[0]) as stream:
                    yield stream
        except zipfile.BadZipFile as error:
            raise UserError(f"Cannot read {file}: {error}.") from error


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _is_fraction(text: str) -> bool:
    return _is_number(text) and not text.isdigit()


@contextmanager
def _rows(path: Path) -> Iterator[tuple[int, Iterator[Row]]]:
    """The vectors' width, and the rows."""
    with _opened(path) as stream:
        start = stream.read(4096)
        stream.seek(0)
        header = re.match(rb"(\d+) (\d+) ?\n", start)
        if header and re.search(rb"[\0-\x08\x0e-\x1f]", start):
            yield int(header[2]), _binary_rows(stream, int(header[1]), int(header[2]), path)
        elif path.suffix.lower() in _PROGRAMS_OWN and b"\0" in start:
            raise UserError(
                f"{path} is neither text nor binary word2vec. Export the vectors as text: fastText's .vec file, "
                "or gensim's save_word2vec_format."
            )
        else:
            yield _text_rows(stream, path)


def read_glove(path: Path, words: Collection[str], max_rows: int | None = None) -> tuple[dict[str, np.ndarray], int]:
    """The vectors of those `words` that the file has, and their width."""
    vectors: dict[str, np.ndarray] = {}
    with _rows(path) as (width, rows):
        for where, word, numbers in islice(rows, max_rows):
            key = _as_key(word)
            # In a cased file the lower-case spelling wins, and else the first, which is the commonest.
            if key in words and (key not in vectors or word.islower()):
                vectors[key] = _vector(numbers, f"{path}, {'line' if isinstance(numbers, str) else 'word'} {where}")
    return vectors, width


def refuse_foreign_words(path: Path, words: Collection[str]) -> None:
    """Refuses a file that has none of the `words`, as one does that writes `/c/en/dog` or `dog_NOUN`."""
    with _rows(path) as (_, rows):
        spelt = (word for _, word, _ in rows)
        spellings = list(islice(spelt, _SPELLINGS_SHOWN))
        if any(_as_key(word) in words for word in chain(spellings, spelt)):
            return
    raise UserError(
        f"{path} has a vector for none of the captions' words. It writes its words as {examples(spellings)}. "
        "Give data.glove a file of plain words in the captions' language, or take the prefixes and tags off these."
    )


def _as_key(word: str) -> str:
    return word.lower().replace(" ", "_")


def _binary_rows(stream: IO[bytes], count: int, width: int, path: Path) -> Iterator[Row]:
    """After its header, each row is a word, a space and the float32 values, and perhaps a line break."""
    stream.readline()
    data, at, size = b"", 0, 4 * width
    for number in range(1, count + 1):
        while data.find(b" ", at, max(0, len(data) - size)) < 0:  # until it holds the whole row
            more = stream.read(1 << 20)
            if not more:
                raise UserError(f"{path} ends at word {number:,} of {count:,}. Download it again.")
            data, at = data[at:] + more, 0
        space = data.index(b" ", at)
        yield number, data[at:space].lstrip(b"\n").decode(errors="replace"), data[space + 1 : space + 1 + size]
        at = space + 1 + size


def _text_rows(stream: IO[bytes], path: Path) -> tuple[int, Iterator[Row]]:
    """The width, which the first lines settle, and the rows."""
    lines = ((at, line.replace("\t", " ").rstrip(" ")) for at, line in stream_lines(stream, path))
    head = list(islice(lines, 20))
    if head and re.fullmatch(r" *\d+ +\d+", head[0][1]):
        head.pop(0)  # word2vec's count and width
    widths = [line.count(" ") for _, line in head]
    width = max(widths, key=widths.count, default=0)
    numeric = [line for _, line in head if all(map(_is_number, line.split(" ")[-width:]))]
    # A list of words with their counts has the shape of vectors one wide.
    if width < 2 or len(numeric) <= len(head) / 2:
        raise UserError(f"{path} holds no word vectors. Each line must be a word and its numbers, with spaces between.")
    if all(_is_fraction(line.partition(" ")[0]) for _, line in head):
        raise UserError(f"{path} holds numbers without their words. Start each line with its word.")

    def rows() -> Iterator[Row]:
        for number, line in chain(head, lines):
            word, spaces = line[: line.find(" ")], line.count(" ")
            if spaces != width:
                word = line.rsplit(" ", width)[0]
                # A token may hold spaces, as ". . ." does in glove.840B, but it does not end in a fraction.
                if spaces < width or _is_fraction(word.rsplit(" ", 1)[-1]):
                    raise UserError(f"{path}, line {number} has {spaces} numbers where the other rows have {width}.")
            yield number, word, line[len(word) + 1 :]

    return width, rows()


def _vector(numbers: str | bytes, where: str) -> np.ndarray:
    with suppress(ValueError):
        vector = np.array(numbers.split(" ") if isinstance(numbers, str) else np.frombuffer(numbers, "<f4"), np.float32)
        if np.isfinite(vector).all():
            return vector
    raise UserError(f"{where} has a value that is not a finite number with a decimal point.")


def vectors_for(tokens: list[str], path: Path) -> tuple[np.ndarray, np.ndarray]:
    """(tokens, width) vectors, and which were found. A compound that the file lacks gets the mean of its parts."""
    parts = {token: token.replace("-", "_").split("_") for token in tokens}
    known, width = read_glove(path, set(tokens).union(*parts.values()))
    # Words without a vector must still differ from each other.
    vectors = np.random.default_rng(0).normal(0, 0.3, (len(tokens), width)).astype(np.float32)
    has_vector = np.zeros(len(tokens), dtype=bool)
    for index, token in enumerate(tokens):
        pieces = [token] if token in known else parts[token]
        if all(piece in known for piece in pieces):
            vectors[index], has_vector[index] = np.mean([known[piece] for piece in pieces], axis=0), True
    return vectors, has_vector
