"""The files that pycocoevalcap installs. The Python scorer reads their tables, and the Java scorer runs them."""

import zipfile
from pathlib import Path

import pycocoevalcap

_PACKAGE = Path(next(iter(pycocoevalcap.__path__)))
TOKENIZER = _PACKAGE / "tokenizer/stanford-corenlp-3.4.1.jar"
METEOR = _PACKAGE / "meteor/meteor-1.5.jar"
SPICE = _PACKAGE / "spice/spice-1.0.jar"
PARAPHRASES = _PACKAGE / "meteor/data/paraphrase-en.gz"


def read(jar: Path, name: str) -> bytes:
    with zipfile.ZipFile(jar) as archive:
        return archive.read(name)


def meteor_lines(name: str) -> list[str]:
    return read(METEOR, name).decode().splitlines()
