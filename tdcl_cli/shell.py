"""What every command does around its work: messages on standard error, and the exit status."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

from tdcl.errors import UserError

log = logging.getLogger("tdcl")


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def command(work: Callable[[list[str]], None]) -> Callable[..., int]:
    """Makes `main(argv=None)`, which returns 2 for a user's mistake and 128 + N after signal N."""

    @wraps(work)
    def main(argv: Sequence[str] | None = None) -> int:
        if argv is None:  # SIGUSR1 asks for a checkpoint, so outside training it must not kill us
            signal.signal(signal.SIGUSR1, lambda *_: None)
        try:
            with _messages():
                work(list(sys.argv[1:] if argv is None else argv))
        except UserError as error:
            # One message for each machine, since a file may be missing on only one.
            if os.environ.get("LOCAL_RANK", "0") == "0":
                print(f"error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt as stop:
            if is_main_process():
                print(str(stop) or "Interrupted.", file=sys.stderr)
            return 128 + getattr(stop, "signal_number", signal.SIGINT)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
            return 128 + signal.SIGPIPE
        return 0

    return main


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, since the progress bar swaps it to keep lines above itself.
        print(
            ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(),
            file=sys.stderr,
            flush=True,
        )


@contextmanager
def _messages() -> Iterator[None]:
    def show_warning(message: Any, *_: Any, **__: Any) -> None:
        log.warning("%s", message)

    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    handler, level = _Handler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO if is_main_process() else logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
