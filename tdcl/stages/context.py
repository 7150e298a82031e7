"""What the stages of one command share: the other processes, the locks, and what has been loaded.

torch is imported only once a stage needs a model or another process.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tdcl.job import Job
from tdcl.runs.locking import locked

if TYPE_CHECKING:
    from tdcl.inference.predictor import Predictor
    from tdcl.models.distributed import Processes
    from tdcl.models.hardware import Hardware
    from tdcl.models.pretrained import Pretrained, Shelf

T = TypeVar("T")


class Context(ExitStack):
    def __init__(self, device: str) -> None:
        super().__init__()
        self.held_folders: list[Path] = []
        self._device = device
        self._done: set[object] = set()

    @cached_property
    def processes(self) -> "Processes":
        from tdcl.models.distributed import joined_processes
        from tdcl.models.hardware import choose_device

        return self.enter_context(joined_processes(choose_device(self._device)))

    def on_main(self, work: Callable[[], T]) -> T:
        """Runs `work` in the first process, and gives every process its result."""
        return work() if os.environ.get("WORLD_SIZE", "1") == "1" else self.processes.on_main(work)

    def hardware(self, job: Job) -> "Hardware":
        from tdcl.models.hardware import Hardware

        return Hardware.choose(self._device, job.training.precision)

    def pretrained(self, job: Job) -> "Pretrained":
        from tdcl.models.limits import length_for
        from tdcl.models.pretrained import Pretrained

        name, options = job.training.model, job.training
        return Pretrained(name, job.goal.objective, length_for(name, options.max_length), options.seed, self._shelf)

    def predictor(self, job: Job, model: str | Path) -> "Predictor":
        """A trained model, whose work the processes share."""
        from tdcl.inference.predictor import Predictor

        options = job.training
        predictor = Predictor.load(model, device=self._device, precision=options.precision, fast_path=options.fast_path)
        return replace(predictor, processes=self.processes)

    @cached_property
    def _shelf(self) -> "Shelf":
        from tdcl.models.pretrained import Shelf

        return Shelf()

    def is_first(self, *occasion: object) -> bool:
        """True once for each occasion, so that a study says and checks things once."""
        is_new = occasion not in self._done
        self._done.add(occasion)
        return is_new

    @contextmanager
    def holding(self, folder: Path, *, wait: bool = False) -> Iterator[None]:
        """The first process locks the folder on behalf of all, unless it already has."""
        with ExitStack() as stack:
            if folder not in self.held_folders:
                self.on_main(lambda: stack.enter_context(locked(folder, wait=wait)))
                self.held_folders.append(folder)
                stack.callback(self.held_folders.pop)
            yield
