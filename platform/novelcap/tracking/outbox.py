"""Delivers records in order, in the background, and tries again for as long as the server is away.

A record that the server refuses is set aside, so that it holds up no other.
"""

import logging
import re
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from novelcap.errors import cause_of, is_disk_full

_RETRY_SECONDS = 2
_TRY_LATER = (408, 429, 502, 503, 504)
_ATTEMPTS_WHILE_UP = 3


def _http_status(error: Exception) -> int | None:
    """What the server answered, where the error tells. MLflow calls a status that it does not know internal, 500."""
    response = getattr(error, "response", None)
    if response is not None and hasattr(response, "status_code"):
        return int(response.status_code)
    quoted = re.search(r"(?:failed with error code|too many) (\d{3})\b", str(error))
    if quoted:
        return int(quoted[1])
    return int(error.get_http_status_code()) if hasattr(error, "get_http_status_code") else None


def _is_refusal(error: Exception) -> bool:
    """Whether the error shows that another attempt would end the same way."""
    status = _http_status(error)
    return is_disk_full(error) or (status is not None and status < 500 and status not in _TRY_LATER)


class Outbox:
    """`ping` asks the server something small, and raises if it is away. Without it, no failure is waited out.

    `say` tells the user when the server goes and comes back. `failures` are the errors of the records set aside.
    """

    def __init__(self, ping: Callable[[], object] | None, say: Callable[[str], None]) -> None:
        self.ping, self.say, self.away = ping, say, False
        self.failures: list[Exception] = []
        self._waiting: deque[Callable[[], object]] = deque()
        self._changed, self._closed = threading.Condition(), threading.Event()
        threading.Thread(target=self._deliver, daemon=True).start()

    def send(self, delivery: Callable[[], object]) -> None:
        """A delivery may be made twice, so it must be harmless to repeat."""
        with self._changed:
            if delivery not in self._waiting:
                self._waiting.append(delivery)
                self._changed.notify_all()

    def drain(self, seconds: float) -> bool:
        """Waits for all records so far. False once the server has been away for `seconds`."""
        with self._changed:
            while self._changed.wait_for(lambda: self.away or not self._waiting) and self._waiting:
                if not self._changed.wait_for(lambda: not self.away, seconds):
                    return False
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
        """False if the server is away."""
        for attempt in range(1, _ATTEMPTS_WHILE_UP + 1):
            try:
                delivery()
                break
            except Exception as error:
                logging.getLogger(__name__).warning("A record was not delivered: %s", cause_of(error))
                unclear = self.ping and not _is_refusal(error)
                if unclear and (_http_status(error) in _TRY_LATER or not self._server_answers()):
                    return False
                # A proxy may refuse an upload by hanging up. So a server that answers all else has refused this.
                if not unclear or attempt == _ATTEMPTS_WHILE_UP:
                    logging.getLogger(__name__).exception("The record is set aside")
                    self.failures.append(error)
                    break
            self._closed.wait(_RETRY_SECONDS)
        return True

    def _server_answers(self) -> bool:
        assert self.ping
        try:
            self.ping()
        except Exception as error:
            return _is_refusal(error)
        return True
