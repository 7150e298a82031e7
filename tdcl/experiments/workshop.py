"""What the runs of one command share: the hardware, the other processes, and tokens made once."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

from tdcl.data.examples import Examples
from tdcl.data.tokens import tokenize
from tdcl.job import Job
from tdcl.models.loading import load_tokenizer
from tdcl.training.hardware import choose_device
from tdcl.training.updater import Encoded
from tdcl.training.world import World, joined_world


class Workshop:
    def __init__(self, world: World) -> None:
        self.world = world
        self.tokenizer = cache(load_tokenizer)
        self.summarised: set[tuple[str, str, int]] = set()
        self._encoded: dict[tuple[Examples, str, int], Encoded] = {}

    def encode(self, examples: Examples, model: str, max_length: int) -> Encoded:
        key = (examples, model, max_length)
        if key not in self._encoded:
            self._encoded[key] = Encoded(examples, tokenize(examples, self.tokenizer(model), max_length))
        return self._encoded[key]

    @contextmanager
    def holding(self, lock: AbstractContextManager[None]) -> Iterator[None]:
        """The first process takes the lock on behalf of all."""
        with ExitStack() as stack:
            self.world.on_main(lambda: stack.enter_context(lock))
            yield


@contextmanager
def open_workshop(job: Job) -> Iterator[Workshop]:
    with joined_world(choose_device(job.runtime.device)) as world:
        yield Workshop(world)
