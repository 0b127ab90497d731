"""Delivers records in order, in the background, and tries again for as long as the server is away."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from novelcap.errors import cause_of, is_disk_full

_RETRY_SECONDS = 2


def is_outage(error: Exception) -> bool:
    """MLflow reports a server that it cannot reach as an internal error, and requests as an OSError."""
    status = getattr(error, "get_http_status_code", lambda: 0)()
    away = status >= 500 or status == 429 or isinstance(error, OSError) or type(error).__name__ == "OperationalError"
    return away and not is_disk_full(error) and not isinstance(error, FileNotFoundError | PermissionError)


class Outbox:
    def __init__(self, patient: bool, say: Callable[[str], None]) -> None:
        """A delivery may be made twice, so it must be harmless to repeat. Only a `patient` outbox waits out outages."""
        self.patient, self.say, self.away = patient, say, False
        self._waiting: deque[Callable[[], object]] = deque()
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._failure: Exception | None = None
        threading.Thread(target=self._deliver, daemon=True).start()

    def send(self, delivery: Callable[[], object]) -> None:
        with self._changed:
            if delivery not in self._waiting:
                self._waiting.append(delivery)
                self._changed.notify_all()

    def drain(self, seconds: float) -> bool:
        """False once the server has been away for `seconds`. Raises what it refused."""
        with self._changed:
            while self._changed.wait_for(lambda: self.away or not self._waiting) and self._waiting:
                if not self._changed.wait_for(lambda: not self.away, seconds):
                    return False
        failure, self._failure = self._failure, None
        if failure:
            raise failure
        return True

    def close(self) -> None:
        self._closed.set()
        with self._changed:
            self._changed.notify_all()

    def _deliver(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed.is_set())
                if self._closed.is_set():
                    return
                delivery = self._waiting[0]
            away = not self._attempt(delivery)
            with self._changed:
                if not away:
                    self._waiting.popleft()
                changed, self.away = away != self.away, away
                self._changed.notify_all()
            if changed:
                with suppress(Exception):  # whoever waits in `drain` needs this thread alive
                    self.say("MLflow is away; the job goes on and its records wait" if away else "MLflow is back")
            if away:
                self._closed.wait(_RETRY_SECONDS)

    def _attempt(self, delivery: Callable[[], object]) -> bool:
        try:
            delivery()
        except Exception as error:
            logging.getLogger(__name__).warning("A record was not delivered: %s", cause_of(error))
            if self.patient and is_outage(error):
                return False
            self._failure = self._failure or error
        return True
