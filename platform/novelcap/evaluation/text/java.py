"""The PTB tokenizer and METEOR 1.5, run from pycocoevalcap's jars with line counts checked and time-outs set."""

import os
import queue
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from functools import cache
from typing import IO

import numpy as np

from novelcap.errors import UserError
from novelcap.evaluation.text import jars

# METEOR prints and parses numbers in the JVM's locale.
LOCALE = ["-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"]
_OPTIONS = [*LOCALE, "-XX:+UseSerialGC"]
_ONE_AT_A_TIME = threading.Lock()  # two threads would read each other's answers


class JavaFailed(UserError):
    pass


@cache
def available() -> bool:
    # macOS has a `java` that only offers to install one.
    return (
        bool(shutil.which("java"))
        and subprocess.run(["java", "-version"], capture_output=True, timeout=_patience()).returncode == 0
    )


def _patience() -> float:
    return float(os.environ.get("NOVELCAP_JAVA_TIMEOUT", "180"))


def environment() -> dict[str, str]:
    # _JAVA_OPTIONS beats the command line, so ours must come last there too.
    users = os.environ.get("_JAVA_OPTIONS")
    return os.environ | ({"_JAVA_OPTIONS": " ".join([users, *LOCALE])} if users else {})


def ptb_lines(document: str) -> list[str]:
    command = ["java", *_OPTIONS, "-cp", str(jars.TOKENIZER), "edu.stanford.nlp.process.PTBTokenizer"]
    expected = document.count("\n")
    try:
        done = subprocess.run(
            [*command, "-preserveLines", "-lowerCase"],
            input=document.encode(),
            capture_output=True,
            timeout=_patience(),
            env=environment(),
        )
    except subprocess.TimeoutExpired as error:
        raise _hung("The PTB tokenizer") from error
    lines = done.stdout.decode(errors="replace").split("\n")[:-1]
    if done.returncode or len(lines) != expected:
        raise JavaFailed(
            f"The PTB tokenizer (Java) returned {len(lines)} of {expected} lines: {last_words(done.stderr)}"
        )
    return lines


def _hung(who: str) -> JavaFailed:
    return JavaFailed(
        f"{who} (Java) gave no answer in {_patience():g} s. On a slow machine, raise NOVELCAP_JAVA_TIMEOUT."
    )


def last_words(stderr: bytes) -> str:
    return " ".join(stderr.decode(errors="replace").split())[-300:] or "it printed no reason"


class Meteor:
    """One warm METEOR process. It takes seconds to start, and ends when its input closes."""

    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        command = ["java", *_OPTIONS, "-Xmx1G", "-jar", str(jars.METEOR), "-", "-", "-stdio", "-l", "en", "-norm"]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, env=environment()
        )
        self._answers: queue.Queue[str | None] = queue.Queue()
        self._known: dict[str, str] = {}
        threading.Thread(target=self._read, args=[self._process.stdout], daemon=True).start()

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> list[str]:
        """METEOR's sufficient statistics for each tokenized caption."""
        questions = [
            " ||| ".join(("SCORE", *(text.replace("|||", "") for text in (*truth, caption))))
            for caption, truth in zip(captions, references, strict=True)
        ]
        if len(self._known) > 500_000:
            self._known.clear()
        # Trials of a sweep often give an image the same caption.
        new = list(dict.fromkeys(question for question in questions if question not in self._known))
        self._known.update(zip(new, self._ask(new, len(new)), strict=True))
        return [self._known[question] for question in questions]

    def score(self, statistics: Sequence[str]) -> float:
        """The percentage for a corpus, which is not the mean of its captions' scores."""
        return 100 * float(self._ask([" ||| ".join(("EVAL", *statistics))], len(statistics) + 1)[-1])

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._errors.close()

    def _ask(self, lines: list[str], answers: int) -> list[str]:
        # Written from a thread, so that a process that has stopped reading cannot block past the time-out.
        threading.Thread(target=self._write, args=[self._process.stdin, lines], daemon=True).start()
        received = []
        for _ in range(answers):
            try:
                answer = self._answers.get(timeout=_patience())
            except queue.Empty:
                self._process.kill()
                raise _hung("METEOR") from None
            if answer is None or not answer[:1].isdigit():
                self._process.kill()
                self._errors.seek(0)
                raise JavaFailed(f"METEOR (Java) stopped: {answer or last_words(self._errors.read())}")
            received.append(answer)
        return received

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self._answers.put(line.decode(errors="replace").strip())
        self._answers.put(None)

    @staticmethod
    def _write(stream: IO[bytes], lines: list[str]) -> None:
        try:
            stream.write("".join(line + "\n" for line in lines).encode())
            stream.flush()
        except OSError:
            pass  # the reader sees the process end, and reports why


@cache
def warm_meteor() -> Meteor:
    return Meteor()


def meteor_statistics(captions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    with _ONE_AT_A_TIME:
        try:
            lines = warm_meteor().statistics(captions, references)
        except BaseException:
            # It has ended, or it holds answers that nobody will read. The next call starts another.
            stop_meteor()
            raise
    return np.array([line.split() for line in lines], dtype=np.float64)


def stop_meteor() -> None:
    if warm_meteor.cache_info().currsize:
        warm_meteor().close()
        warm_meteor.cache_clear()
