"""Shows the `tdcl` logger's progress and warnings on standard error."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("tdcl")


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up each time, since the progress bar swaps it to keep lines above itself.
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def showing_messages(*, unless_configured: bool = False) -> Iterator[None]:
    """With `unless_configured`, a program's own logging handlers, or its level for `tdcl`, are left in charge."""
    if unless_configured and (log.hasHandlers() or log.level):
        yield
        return
    handler, level = _Handler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO if is_main_process() else logging.ERROR)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
