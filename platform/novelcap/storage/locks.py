"""Locks that end with their holder: the system's in a folder, and a lease in a bucket."""

import email.utils
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from novelcap.errors import InfrastructureError
from novelcap.storage.places import InBucket, is_remote

LEASE_SECONDS = 40
_RENEWALS = 8


class Busy(Exception):
    """Another process holds the lock."""


@contextmanager
def held(path: Path, wait: bool = True) -> Iterator[Callable[[], None]]:
    """Yields a check to call before a write that only the holder may make."""
    if is_remote(path):
        with _Lease(path).held(wait) as check:
            yield check
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path, thread_local=False).acquire(blocking=wait)
    except Timeout:
        raise Busy from None
    with lock:
        yield lambda: None


class _Lease:
    """An object that its holder keeps rewriting. Conditional writes let only one process create it or take it over."""

    def __init__(self, path: Path) -> None:
        self.path, self.object = path, InBucket(path)
        self.owner = uuid.uuid4().hex
        self.version = ""  # the ETag of this holder's last write
        self.lost = False

    @contextmanager
    def held(self, wait: bool) -> Iterator[Callable[[], None]]:
        while not self._take():
            if not wait:
                raise Busy
            time.sleep(1)
        released = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=[released], daemon=True)
        renewer.start()
        try:
            yield self._check
        finally:
            released.set()
            renewer.join()
            with suppress(Exception):  # it expires by itself
                if self._is_mine():
                    self._call("delete_object")

    def _call(self, method: str, **arguments: Any) -> Any:
        bucket, _, key = self.object.key.partition("/")
        return self.object.client.call_s3(method, Bucket=bucket, Key=key, **arguments)

    def _take(self) -> bool:
        try:
            head = self._call("head_object")
        except FileNotFoundError:
            return self._write(IfNoneMatch="*")
        # Both times are the server's, so the nodes' clocks need not agree.
        now = email.utils.parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"])
        return (now - head["LastModified"]).total_seconds() > LEASE_SECONDS and self._write(IfMatch=head["ETag"])

    def _write(self, **condition: Any) -> bool:
        body = f"{self.owner} {uuid.uuid4().hex}".encode()
        try:
            self.version = self._call("put_object", Body=body, **condition)["ETag"]
        except OSError as error:
            answer = getattr(error.__cause__, "response", {}).get("ResponseMetadata", {})
            if answer.get("HTTPStatusCode") not in (404, 409, 412):
                raise
            # The client repeats a request whose answer was lost, and the repeat fails on its own first write.
            if not self._is_mine():
                return False
            self.version = self._call("head_object")["ETag"]
        return True

    def _is_mine(self) -> bool:
        try:
            return self.object.read().startswith(self.owner.encode())
        except FileNotFoundError:
            return False

    def _renew_until(self, released: threading.Event) -> None:
        while not self.lost and not released.wait(LEASE_SECONDS / _RENEWALS):
            try:
                self.lost = not self._write(IfMatch=self.version)
            except Exception:
                logging.getLogger(__name__).exception("Could not renew %s", self.path)

    def _check(self) -> None:
        if not self._is_mine():
            raise InfrastructureError(
                f"Another process took over {self.path} while this one could not reach the bucket."
            )


def refuse_unlockable(path: Path) -> None:
    """Some S3 servers ignore the conditions of a write."""
    first, second = _Lease(path), _Lease(path)
    try:
        exclusive = first._write(IfNoneMatch="*") and not second._write(IfNoneMatch="*")
    finally:
        first._call("delete_object")
    if not exclusive:
        raise OSError("the server ignores conditional writes, which locks need")
