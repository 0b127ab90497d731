"""GloVe vectors from text, gzip or Stanford's zip, keeping only the words asked for."""

import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import numpy as np

from novelcap.errors import UserError, examples
from novelcap.storage.text_files import is_system_file, open_bytes, stream_lines


def glove_file(path: Path) -> Path:
    """The file on disk: `path` itself, or the archive in `glove.6B.zip/glove.6B.300d.txt`."""
    file = path.parent if path.parent.suffix.lower() == ".zip" else path
    if not file.is_file():
        raise UserError(
            f"Cannot find the word vectors {file}. Run `novelcap fetch glove`, or check --data and data.glove."
        )
    return file


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    file = glove_file(path)
    if file.suffix.lower() != ".zip":
        with open_bytes(file) as stream:
            yield from stream_lines(stream, path)
        return
    try:
        with file.open("rb") as stored, zipfile.ZipFile(stored) as archive:
            members = [
                name for name in archive.namelist() if not name.endswith("/") and not is_system_file(Path(name).name)
            ]
            wanted = [name for name in members if file == path or Path(name).name == path.name]
            if len(wanted) != 1:
                raise UserError(f"{file} holds {examples(members, 6)}. Name one, as in data.glove: {file.name}/NAME.")
            with archive.open(wanted[0]) as stream:
                yield from stream_lines(stream, path)
    except zipfile.BadZipFile as error:
        raise UserError(f"Cannot read {file}: {error}.") from error


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def read_glove(path: Path, words: Collection[str], max_rows: int | None = None) -> tuple[dict[str, np.ndarray], int]:
    """The vectors of those `words` that the file has, and their width."""
    vectors: dict[str, np.ndarray] = {}
    with closing(_lines(path)) as source:  # type: ignore[type-var]
        lines = (
            (number, line.replace("\t", " ").rstrip(" ")) for number, line in islice(source, max_rows) if line.strip()
        )
        head = list(islice(lines, 20))
        if head and len(first := head[0][1].split()) == 2 and all(part.isdigit() for part in first):
            head.pop(0)  # word2vec's count and width
        widths = [line.count(" ") for _, line in head]
        width = max(widths, key=widths.count, default=0)
        if not width:
            raise UserError(
                f"{path} holds no word vectors. Each line must be a word and its numbers, with spaces between."
            )
        for number, line in chain(head, lines):
            word = line[: line.find(" ")]
            if (spaces := line.count(" ")) != width:
                word = line.rsplit(" ", width)[0]
                # A token may hold spaces, as ". . ." does in glove.840B, but it does not end in a fraction.
                if spaces < width or (_is_number(last := word.rsplit(" ", 1)[-1]) and not last.isdigit()):
                    raise UserError(f"{path}, line {number} has {spaces} numbers where the other rows have {width}.")
            key = word.lower().replace(" ", "_")
            # In a cased file the lower-case spelling wins, and else the first, which is the commonest.
            if key in words and (key not in vectors or word.islower()):
                vectors[key] = _vector(line[len(word) + 1 :], path, number)
    return vectors, width


def _vector(numbers: str, path: Path, line: int) -> np.ndarray:
    try:
        vector = np.array(numbers.split(" "), dtype=np.float32)
        if np.isfinite(vector).all():
            return vector
    except ValueError:
        pass
    raise UserError(f"{path}, line {line} has a value that is not a finite number with a decimal point.")


def vectors_for(tokens: list[str], path: Path) -> tuple[np.ndarray, np.ndarray]:
    """(tokens, width) vectors, and which were found. A compound that the file lacks gets the mean of its parts."""
    parts = {token: token.replace("-", "_").split("_") for token in tokens}
    known, width = read_glove(path, set(tokens).union(*parts.values()))
    # Words without a vector must still differ from each other.
    vectors = np.random.default_rng(0).normal(0, 0.3, (len(tokens), width)).astype(np.float32)
    found = np.zeros(len(tokens), dtype=bool)
    for index, token in enumerate(tokens):
        pieces = [token] if token in known else parts[token]
        if all(piece in known for piece in pieces):
            vectors[index], found[index] = np.mean([known[piece] for piece in pieces], axis=0), True
    return vectors, found
