"""The errors that users see, and help in wording them."""

import difflib
import re
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice

DISK_FULL = "The disk is full. Free some space in the workspace (see `novelcap cache prune`) and on the nodes."
_DISK_FULL = r"No space left on device|Disk quota exceeded|[Dd]isk is full|\d+ requested and \d+ written"


class UserError(Exception):
    """A mistake that the user can mend. The message names the file, the line and the mend."""


class InfrastructureError(Exception):
    """The machines failed the job: a disk, a node or a server. The same command goes on once that is mended."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that suggests the valid name closest to `name`, or lists the valid ones."""
    names = sorted(valid)
    close = difflib.get_close_matches(name, names, n=1, cutoff=0.6)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Valid names: {examples(names, 20)}." if names else "None is defined."


def examples(items: Iterable[object], limit: int = 3) -> str:
    first = [str(item) for item in islice(items, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "")


def cause_of(error: BaseException) -> str:
    """One line on why something failed. Ray puts a remote traceback before the line that matters."""
    if isinstance(error, UserError | InfrastructureError):
        return redact(str(error))
    database = database_error(error)
    if database:
        return redact(" ".join(str(database).split()))
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return redact(lines[-1] if len(lines) > 1 else f"{type(error).__name__}: {error}")


def database_error(error: BaseException) -> BaseException | None:
    """The database's own error. SQLAlchemy wraps it, and ends its message with a link to its manual."""
    for cause in _chain(error):
        if isinstance(cause, sqlite3.Error):
            return cause
        original = getattr(cause, "orig", None)
        if isinstance(original, BaseException):
            return original
    return None


def database_mend(error: BaseException) -> str:
    """A sentence to add to the cause, with its leading space, for the two ways in which an SQLite file fails."""
    code = getattr(database_error(error), "sqlite_errorname", "")
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return " End the program that holds it, and try again."
    if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return " Restore the file from a copy, or move it aside: running a job again records it anew from the cache."
    return ""


def is_disk_full(error: BaseException) -> bool:
    """By its words, since Ray, NumPy, safetensors and SQLite each wrap the system's error in their own."""
    return any(re.search(_DISK_FULL, str(cause)) for cause in _chain(error))


def is_infrastructure_error(error: BaseException) -> bool:
    return isinstance(error, InfrastructureError) or is_disk_full(error)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def redact(text: str) -> str:
    """Hides the passwords and tokens in any URLs."""
    text = re.sub(r"(://[^/\s:@]*:)[^\s/]*@", r"\1***@", text)
    return re.sub(r"(?i)([?&](?:password|pwd|token)=)[^&\s\"']*", r"\1***", text)
