"""How the threads of the stages and of Ray Tune talk to the one thread that owns the schedule and the studies."""

import queue
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

Answer = TypeVar("Answer")


class Events:
    def __init__(self) -> None:
        self._queue: queue.Queue[tuple[Callable[[], Any], Future[Any]]] = queue.Queue()
        self.closed = False

    def ask(self, action: Callable[[], Answer]) -> Answer | None:
        """Has the owner call `action`, and waits until it has also acted on that. None once the owner has gone."""
        answer: Future[Answer] = Future()
        self._queue.put((action, answer))
        while not self.closed:
            with suppress(TimeoutError):
                return answer.result(timeout=0.2)
        return None

    def fail(self, error: BaseException) -> None:
        """Raises it in the owner's thread."""

        def raise_it() -> None:
            raise error

        self.ask(raise_it)

    def turns(self) -> Generator[None, None, None]:
        """For the owner's loop: a turn at first, and one after each action. Its asker waits until that turn is over."""
        yield
        while True:
            action, answer = self._queue.get()
            result = action()
            try:
                yield
            finally:
                answer.set_result(result)
