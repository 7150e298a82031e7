"""Turns signals into requests that the loop answers between steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

CARRY_ON, SAVE = 0, 1  # any larger request is to save and stop, and is that signal's number


class Stopped(KeyboardInterrupt):
    """Training was stopped by a signal, after a checkpoint."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


class Requests:
    def __init__(self) -> None:
        self._pending = CARRY_ON

    def take(self) -> int:
        request = self._pending
        if request == SAVE:
            self._pending = CARRY_ON
        return request

    def _handle(self, number: int, _frame: Any) -> None:
        self._pending = max(self._pending, SAVE if number == signal.SIGUSR1 else number)


@contextmanager
def catching_signals() -> Iterator[Requests]:
    """SIGUSR1 asks for a checkpoint; SIGINT and SIGTERM ask for one and then a stop."""
    requests = Requests()
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1) if on_main_thread else ()
    previous = {number: signal.signal(number, requests._handle) for number in numbers}
    try:
        yield requests
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
