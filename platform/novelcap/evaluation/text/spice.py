"""Runs pycocoevalcap's SPICE jar, without the ways in which pycocoevalcap's own call of it fails.

It writes only to a temporary folder, and sizes Java's memory by the machine. It leaves off the jar's cache of parses,
which fails on long captions, on Apple Silicon, on Java 16 and later, and when two runs share it.
"""

import json
import os
import re
import signal
import tempfile
import zipfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from novelcap.errors import UserError
from novelcap.evaluation.text import jars, java
from novelcap.storage.digests import content_digest
from novelcap.storage.paths import node_folder, within
from novelcap.storage.places import is_remote
from novelcap.storage.transfer import copy

FOLDER = "spice/stanford-corenlp-full-2015-12-09"  # under --data
CORENLP = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
MAX_WORDS = 200
_LONG = 60  # words. The parser's memory grows with the square of a caption's length, in each thread.
_MAX_THREADS = 8
_WITHOUT_JAVASCRIPT = 15  # from this Java on, the jar cannot write its scores without the driver
_LEAST_MEMORY = 2 * 10**9
# Java knows a container's limit. CoreNLP would catch a lack of memory, and go on without that caption's parse.
_OPTIONS = ["-XX:MaxRAMPercentage=60.0", "-XX:+ExitOnOutOfMemoryError"]
_MORE_MEMORY = "Use a machine with more, or set Java's share, as in _JAVA_OPTIONS=-Xmx8G."
_INSTALL = "Install one (apt install default-jdk-headless, or conda install openjdk)."
_DRIVER = Path(__file__).with_name("SpiceImages.java")


def corenlp_jars(data_root: Path) -> list[Path]:
    """From `novelcap fetch spice`, or else where pycocoevalcap has downloaded them."""
    fetched = within(data_root, FOLDER)
    for folder in (fetched, jars.SPICE.with_name("lib")):
        paths = [folder / name for name in CORENLP]
        if all(path.is_file() for path in paths):
            break
    else:
        raise UserError(f"SPICE needs Stanford CoreNLP 3.6 in {fetched}. Run `novelcap fetch spice`, or check --data.")
    for path in paths:
        if not zipfile.is_zipfile(_on_this_disk(path)):
            raise UserError(f"{path} is damaged. Delete it and {fetched.parent}, and run `novelcap fetch spice`.")
    return paths


def _on_this_disk(path: Path) -> Path:
    if not is_remote(path):
        return path
    local = node_folder() / f"{content_digest(path)[:20]}.jar"
    if not local.is_file():
        copy(path, local)
    return local


@cache
def checked_java() -> int:
    """Its version. Refuses a Java that SPICE would fail on, perhaps only after parsing every caption."""
    if not java.available():
        raise UserError(f"SPICE needs Java, and there is none. {_INSTALL}")
    done = java.run([*_OPTIONS, "-XX:+PrintFlagsFinal", "-version"])
    version = re.search(r'version "(?:1\.)?(\d+)', done.stderr)
    memory = re.search(r"\bMaxHeapSize\s+:?= (\d+)", done.stdout)
    if not (version and memory):
        raise UserError(f"SPICE needs Java 8u191 or later, and this one says: {java.last_words(done)}. {_INSTALL}")
    if int(version[1]) >= _WITHOUT_JAVASCRIPT and "jdk.compiler" not in java.run(["--list-modules"]).stdout:
        raise UserError(f"On Java {version[1]}, SPICE needs a JDK, and this is only a runtime. {_INSTALL}")
    if int(memory[1]) < _LEAST_MEMORY:
        raise UserError(f"SPICE needs 2 GB of memory, and Java may use {int(memory[1]) / 1e9:.1f}. {_MORE_MEMORY}")
    return int(version[1])


def f_scores(captions: Sequence[str], references: Sequence[Sequence[str]], corenlp: Sequence[Path]) -> np.ndarray:
    """Each image's SPICE in percent, from tokenized texts."""
    images = [
        {"image_id": number, "test": caption, "refs": list(texts)}
        for number, (caption, texts) in enumerate(zip(captions, references, strict=True))
    ]
    longest = max(len(text.split()) for texts in (captions, *references) for text in texts)
    threads = 1 if longest > _LONG else min(_MAX_THREADS, os.cpu_count() or 1)
    class_path = os.pathsep.join(str(path) for path in [*map(_on_this_disk, corenlp), jars.SPICE])
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "captions.json"), Path(folder, "scores.json")
        asked.write_text(json.dumps(images), encoding="ascii")
        if checked_java() >= _WITHOUT_JAVASCRIPT:
            program = [str(_DRIVER), str(asked), str(answered)]
        else:
            program = ["edu.anu.spice.SpiceScorer", str(asked), "-out", str(answered)]
        done = java.run([*_OPTIONS, "-cp", class_path, *program, "-threads", str(threads), "-silent"])
        if done.returncode == -signal.SIGKILL or "OutOfMemoryError" in done.stdout + done.stderr:
            raise java.JavaFailed(f"SPICE ran out of memory, on captions of up to {longest} words. {_MORE_MEMORY}")
        if done.returncode:
            raise java.JavaFailed(f"SPICE (Java) stopped: {java.last_words(done)}")
        scores = {image["image_id"]: image["scores"]["All"]["f"] for image in json.loads(answered.read_bytes())}
    return 100 * np.array([scores[number] for number in range(len(images))], dtype=np.float64)
