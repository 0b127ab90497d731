"""Clears up after an embedded Ray whose driver was killed outright.

Ray's two agents would live on, trying to report the death to a server that died too. So a small process waits on a pipe
from the driver. If the pipe closes without a word, it ends Ray's processes and deletes their folder.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def reaping(processes: Iterable[psutil.Process], folder: str) -> Iterator[None]:
    """If this process is killed within the block, `processes` are killed too and `folder` is deleted."""
    reaper = subprocess.Popen(
        # -P keeps this package's folder off the module path.
        [sys.executable, "-P", __file__, folder, *(str(process.pid) for process in processes)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that a signal to the driver's group spares it
    )
    try:
        yield
    finally:
        reaper.communicate(b"ended")


def _reap(folder: str, numbers: list[str]) -> None:
    # Looked up now, since a psutil.Process refuses to signal a stranger that has since been given its number.
    processes = []
    for number in numbers:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(number)))
    if sys.stdin.read():
        return
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(sys.argv[1], sys.argv[2:])
