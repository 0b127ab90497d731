"""What the user sees while a job runs: stages with their time left. The libraries' chatter goes to a log file."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from novelcap.cache.stage import Stage, upstream
from novelcap.progress.pace import Pace
from novelcap.storage.files import write_text
from novelcap.storage.workspace import Workspace

_LINE_EVERY = 60  # seconds between progress lines where there is no terminal
_MAX_WARNINGS = 5


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


@dataclass
class _Watched:
    stage: Stage
    label: str
    bar: TaskID | None = None
    pace: Pace = field(default_factory=lambda: Pace(time.monotonic()))
    printed: float = 0.0
    watchers: int = 0  # trials may share a stage


class Monitor:
    """Follows stages through their folders, so it works wherever they run."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.on_tick: Callable[[], None] = lambda: None
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]}"),
        )
        self._bars = Progress(
            *columns,
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=2,
        )
        self._watched: dict[str, _Watched] = {}
        self._transcript: Path | None = None
        self._warned: set[str] = set()
        self._lock, self._stop = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> "Monitor":
        if self.console.is_terminal:
            self._bars.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(5)
        self.refresh()
        if self.console.is_terminal:
            self._bars.stop()

    def say(self, text: str) -> None:
        self.refresh()
        self._print(text)

    @contextmanager
    def transcribed(self, workspace: Workspace, job: str) -> Iterator[None]:
        """Keeps the lines that are shown, for `novelcap logs`."""
        path = workspace.transcript(job)
        write_text(path, "")
        self._transcript = path
        try:
            yield
        finally:
            self.refresh()
            self._transcript = None
            with suppress(Exception):  # the job's own error matters more
                workspace.keep(path)

    def watch(self, stage: Stage, label: str | None = None) -> None:
        if not stage.shown:
            return
        with self._lock:
            first_line_in_15_s = time.monotonic() - _LINE_EVERY + 15
            new = _Watched(stage, label or stage.heading, printed=first_line_in_15_s)
            self._watched.setdefault(stage.key, new).watchers += 1

    def forget_unfinished(self, targets: Iterable[Stage]) -> None:
        """Stops following what only a failed or stopped run would have computed."""
        for stage in upstream(targets, only_missing=True):
            with self._lock:
                watched = self._watched.get(stage.key)
                if watched and watched.watchers > 1:
                    watched.watchers -= 1
                elif watched:
                    self._forget(stage)

    def _forget(self, stage: Stage) -> None:
        bar = self._watched.pop(stage.key).bar
        if bar is not None:
            self._bars.remove_task(bar)

    def warn_about(self, stage: Stage) -> None:
        if stage.key not in self._warned:
            self._warned.add(stage.key)
            warnings = stage.metadata.get("warnings", [])
            for warning in warnings[:_MAX_WARNINGS]:
                self._print(f"warning: {warning}")
            if len(warnings) > _MAX_WARNINGS:
                manifest = stage.entry.home / "manifest.json"
                self._print(f"warning: {len(warnings) - _MAX_WARNINGS:,} more are listed in {manifest}")

    def refresh(self) -> None:
        with self._lock:
            for watched in list(self._watched.values()):
                manifest = watched.stage.manifest()
                if manifest:
                    self._forget(watched.stage)
                    self._print(f"  {watched.label}: done in {duration(manifest.seconds)}, by {manifest.ran_on}")
                    self.warn_about(watched.stage)
                elif progress := watched.stage.progress():
                    self._show(watched, *progress)

    def _print(self, text: str) -> None:
        self.console.print(text)
        if transcript := self._transcript:
            with suppress(OSError), transcript.open("a", encoding="utf-8") as file:
                file.write(f"{text}\n")

    def _show(self, watched: _Watched, done: int, total: int) -> None:
        now = time.monotonic()
        seconds = watched.pace.seconds_left(now, done, total)
        left = f"about {duration(seconds)} left" if seconds else ""
        if self.console.is_terminal:
            if watched.bar is None:
                watched.bar = self._bars.add_task(f"  {watched.label}", total=total, left="")
            self._bars.update(watched.bar, completed=done, left=left)
        elif left and now - watched.printed > _LINE_EVERY:
            watched.printed = now
            self._print(f"  {watched.label}: {done / total:.0%}, {left}")

    def _follow(self) -> None:
        while not self._stop.wait(1):
            try:
                self.refresh()
                self.on_tick()
            except Exception:
                logging.getLogger(__name__).exception("Could not follow the job's progress")
