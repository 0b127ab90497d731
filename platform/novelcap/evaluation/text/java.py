"""The PTB tokenizer and METEOR 1.5, run from pycocoevalcap's jars with line counts checked and time-outs set."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache

from novelcap.errors import UserError
from novelcap.evaluation.text import jars

# METEOR prints and parses numbers in the JVM's locale.
LOCALE = ["-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"]
_LINES_A_TIMEOUT = 10_000


class JavaFailed(UserError):
    pass


@cache
def available() -> bool:
    # macOS has a `java` that only offers to install one.
    return bool(shutil.which("java")) and run(["-version"], timeout=180).returncode == 0


def run(arguments: Sequence[str], text: str = "", timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    """Runs Java to its end, with `text` as its input."""
    environment = dict(os.environ)
    if "_JAVA_OPTIONS" in environment:  # it beats the command line, so ours must come last there too
        environment["_JAVA_OPTIONS"] = " ".join([environment["_JAVA_OPTIONS"], *LOCALE])
    return subprocess.run(
        ["java", *LOCALE, *arguments],
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        env=environment,
    )


def last_words(done: subprocess.CompletedProcess[str]) -> str:
    """Why Java stopped, without the frames of a stack trace."""
    lines = [line for line in (done.stderr or done.stdout).splitlines() if not line.startswith("\t")]
    return " ".join(lines)[-300:] or "it printed no reason"


def ptb_lines(document: str) -> list[str]:
    program = ["-cp", str(jars.TOKENIZER), "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    return _answers("The PTB tokenizer", program, document, document.count("\n"))


def meteor_lines(questions: Sequence[Sequence[str]], expected: int) -> list[str]:
    """METEOR's answers. A question is `SCORE` with the references and a caption, or `EVAL` with statistics."""
    program = ["-Xmx1G", "-jar", str(jars.METEOR), "-", "-", "-stdio", "-l", "en", "-norm"]
    lines = [" ||| ".join(field.replace("|||", "") for field in question) + "\n" for question in questions]
    return _answers("METEOR", program, "".join(lines), expected)


def _answers(who: str, program: Sequence[str], text: str, expected: int) -> list[str]:
    timeout = float(os.environ.get("NOVELCAP_JAVA_TIMEOUT", "180")) * (1 + expected // _LINES_A_TIMEOUT)
    try:
        done = run(["-XX:+UseSerialGC", *program], text, timeout)
    except subprocess.TimeoutExpired as error:
        raise JavaFailed(
            f"{who} (Java) gave no answer in {timeout:g} s. On a slow machine, raise NOVELCAP_JAVA_TIMEOUT."
        ) from error
    lines = done.stdout.split("\n")[:-1]
    if done.returncode or len(lines) != expected:
        raise JavaFailed(f"{who} (Java) returned {len(lines)} of {expected} lines: {last_words(done)}")
    return lines
